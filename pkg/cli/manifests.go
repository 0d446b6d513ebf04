package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/cli/manifests"
)

func newManifestsCommand(cluster *clusterFlags) *cobra.Command {
	var (
		options    manifests.Options
		variant    string
		namespaces []string
		funcFiles  []string
	)
	command := &cobra.Command{
		Use:   "manifests",
		Short: "Print a complete install, for kubectl apply or GitOps",
		Long: `Print a complete install: CRDs, namespaces, RBAC, network policy and the
services. It holds no Secret: create a GitHub credential in the system
namespace and, unless all pools are scale sets, startline-webhook.`,
		Example: `  startline manifests --image IMAGE | kubectl apply -f -
  startline manifests --variant standalone --image IMAGE -n team-a,team-b`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Variant = manifests.Variant(strings.ToLower(variant))
			options.SystemNamespace = cmp.Or(cluster.systemNamespace, manifests.DefaultSystemNamespace)
			for _, namespace := range namespaces {
				options.RunnerNamespaces = append(options.RunnerNamespaces, strings.TrimSpace(namespace))
			}
			options.KnFunc = len(funcFiles) > 0
			install, err := manifests.Render(options)
			if err != nil {
				return err
			}
			for _, path := range funcFiles {
				if err := rewriteFuncFile(path, options); err != nil {
					return fmt.Errorf("rewriting %s: %w", path, err)
				}
			}
			if options.Image == manifests.DefaultImage {
				_, _ = fmt.Fprintln(command.ErrOrStderr(), "note: with no --image, pipe this through `ko resolve -f -` in a checkout")
			}
			_, err = command.OutOrStdout().Write(install)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&variant, "variant", string(manifests.Knative), "knative, kafka (Knative with a Kafka-backed\nBroker) or standalone (one plain\nDeployment)")
	flags.StringVar(&options.Image, "image", manifests.DefaultImage, "the image whose entry point is startline; by\ndefault a ko:// reference")
	flags.Lookup("image").DefValue = "" // It is too long for the help.
	flags.BoolVar(&options.Exporter, "exporter", false, "serve Prometheus metrics")
	flags.StringSliceVar(&options.HooksNamespaces, "hooks-namespace", nil, "the runner namespaces whose pools use\ncontainerMode: kubernetes")
	flags.StringArrayVar(&options.Env, "env", nil, "NAME=VALUE for every service; may be repeated")
	// This hides the root's flag, with which a second -n would silently replace the first.
	flags.StringSliceVarP(&namespaces, "namespace", "n", []string{manifests.DefaultRunnerNamespace}, "the namespaces of the pools, comma-separated\nor repeated")
	flags.StringArrayVar(&funcFiles, "func-file", nil, "for hack/deploy.sh: rewrite this func.yaml, and print no Knative Service")
	cobra.CheckErr(flags.MarkHidden("func-file"))
	return command
}

func rewriteFuncFile(path string, options manifests.Options) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if content, err = manifests.FuncFile(options, content); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
