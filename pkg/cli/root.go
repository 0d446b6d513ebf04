// Package cli holds the operator's commands.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"knative.dev/pkg/signals"
)

// Exit codes, which scripts may rely on.
const (
	// exitProblem means that the command worked, and found something wrong.
	exitProblem = 1
	// exitFailure means that the command could not do its work.
	exitFailure = 2
)

// errProblem ends a command that has printed what is wrong.
var errProblem = errors.New("a problem was found")

// Main runs the command line with the operator's commands and any others, and gives the exit code.
func Main(others ...*cobra.Command) int {
	root := newRootCommand()
	root.AddCommand(others...)
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl startline"}
	}
	// kubectl completes a plugin's arguments by running a program of this name.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	switch err := root.ExecuteContext(signals.NewContext()); {
	case err == nil:
		return 0
	case errors.Is(err, errProblem):
		return exitProblem
	default:
		fmt.Fprintln(os.Stderr, "error:", err)
		return exitFailure
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "startline",
		Short:         "Autoscale self-hosted GitHub Actions runners on Kubernetes",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	cluster := newClusterFlags(root)
	root.AddCommand(newValidateCommand(cluster), newRenderCommand(cluster))
	root.AddCommand(newImportCommand(cluster), newManifestsCommand(cluster), newVersionCommand())
	root.AddCommand(newSimulateCommand(cluster), newTraceCommand(), newHelmHookCommand(cluster))
	root.AddCommand(newWhyCommand(cluster), newStatusCommand(cluster), newDoctorCommand(cluster))
	root.AddCommand(newPauseCommand(cluster), newResumeCommand(cluster), newDrainCommand(cluster))
	root.AddCommand(newUsageCommand(cluster))
	return root
}
