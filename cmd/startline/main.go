// Command startline runs the services, and holds the operator's commands.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	function "startline.dev/startline"
	"startline.dev/startline/pkg/cli"
)

func main() { os.Exit(cli.Main(newServeCommand())) }

func newServeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve ROLE",
		Short: "Run one of the services",
		Long: `Run one of the services, with its settings in environment variables.

  source      checks webhooks' signatures, and emits events
  listen      polls GitHub for the jobs of scale sets, and emits events
  score       records jobs, and creates and retires runners
  provision   gives runners their pods and registrations
  reap        removes runners
  sweep       finds what events have missed
  all         score, provision, reap and sweep behind one address
  standalone  all six, for a cluster without Knative
  exporter    serves Prometheus metrics`,
		Example:   "  GITHUB_WEBHOOK_SECRET=... KUBECONFIG=~/.kube/config startline serve standalone",
		ValidArgs: function.Roles(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("serve needs one role: %s", strings.Join(function.Roles(), ", "))
			}
			for flag, variable := range map[string]string{
				"kubeconfig": "KUBECONFIG", "context": "KUBECONFIG", "namespace": "RUNNER_NAMESPACE", "system-namespace": "SYSTEM_NAMESPACE",
			} {
				if cmd.Flags().Changed(flag) {
					return fmt.Errorf("serve does not read --%s; set %s", flag, variable)
				}
			}
			f, err := function.ForRole(args[0])
			if err != nil {
				return err
			}
			return f.Serve(cmd.Context())
		},
	}
}
