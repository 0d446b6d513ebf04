package cli

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"startline.dev/startline/pkg/cli/arcimport"
	"startline.dev/startline/pkg/cli/manifests"
)

// importSource says where ARC's objects come from.
type importSource struct {
	paths        []string
	fromCluster  bool
	arcNamespace string
}

func newImportCommand(cluster *clusterFlags) *cobra.Command {
	var (
		source  importSource
		options arcimport.Options
	)
	command := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Print RunnerPools for the runners of actions-runner-controller",
		Long: `Print a RunnerPool for each of ARC's RunnerDeployments and RunnerSets with its
HorizontalRunnerAutoscaler, each AutoscalingRunnerSet, and the values of each
gha-runner-scale-set chart: in a file, a wrapper chart, a Flux HelmRelease or an
Argo CD Application. It changes nothing.

What is not converted, and what is left to do, goes to standard error and into
comments. The exit code is 1 if anything does not become a working pool.`,
		Example: `  startline import --from-cluster > pools.yaml
  startline import runners.yaml autoscaler.yaml
  helm get values linux -n arc-runners | startline import --name linux`,
		RunE: func(command *cobra.Command, args []string) error {
			source.paths = append(source.paths, args...)
			input, err := source.read(command, cluster)
			if err != nil {
				return err
			}
			options.Namespace, options.SystemNamespace = cmp.Or(cluster.namespace, manifests.DefaultRunnerNamespace), cluster.systemNamespace
			options.ARCNamespace = source.arcNamespace
			result, err := arcimport.Convert(input, options)
			if err != nil {
				return err
			}
			if _, err := io.WriteString(command.OutOrStdout(), result.Manifests()); err != nil {
				return err
			}
			if _, err := io.WriteString(command.ErrOrStderr(), result.Report()); err != nil || result.Complete() {
				return err
			}
			return errProblem
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&source.paths, "filename", "f", nil, "a file, a directory, or - for standard input,\nwhich is the default")
	flags.BoolVar(&source.fromCluster, "from-cluster", false, "read ARC's objects from the cluster")
	flags.StringVar(&source.arcNamespace, "arc-namespace", "", "where ARC's runners are: the namespace to read\nin the cluster, or that of input that names none")
	flags.StringVar(&options.Name, "name", "", "the pool's name; for chart values, the Helm\nrelease's")
	flags.StringVar(&options.GitHubURL, "github-url", "", "GitHub's host, or the whole URL of an\norganisation, repository or enterprise")
	flags.StringVar(&options.Credential, "credential", "", "a Secret in the system namespace, in place of a\ncopy of ARC's")
	flags.StringVar(&options.RunnerImage, "runner-image", "", "the image in place of a legacy one, which takes\nno just-in-time config")
	flags.StringSliceVar(&options.Labels, "label", nil, "further runner labels, such as the controller's\n--common-runner-labels")
	flags.Int32Var(&options.MaxRunners, "max-runners", 1000, "the maximum of a pool with none")
	return command
}

func (s importSource) read(command *cobra.Command, cluster *clusterFlags) (*arcimport.Input, error) {
	input, stdin := &arcimport.Input{}, command.InOrStdin()
	file, isFile := stdin.(*os.File)
	switch {
	case s.fromCluster, s.arcNamespace != "" && len(s.paths) == 0 && isFile && isDevice(file):
		client, err := cluster.connect()
		if err != nil {
			return nil, err
		}
		if err := input.ReadCluster(command.Context(), client, s.arcNamespace); err != nil {
			return nil, err
		}
	case len(s.paths) > 0:
	case isFile && term.IsTerminal(int(file.Fd())):
		return nil, errors.New("name a file, pipe one in, or pass --from-cluster")
	default:
		s.paths = []string{"-"}
	}
	return input, eachManifest(s.paths, stdin, input.Read)
}

// isDevice is true of a terminal and of /dev/null: nothing is piped in.
func isDevice(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
