package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/text"
)

// validation is what validate prints.
type validation struct {
	Valid    bool              `json:"valid"`
	Pools    []validPool       `json:"pools"`
	Problems poolfile.Problems `json:"problems"`
}

type validPool struct {
	File      string `json:"file"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Warning   string `json:"warning,omitempty"`
}

func newValidateCommand(cluster *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check pool files offline, by the API server's rules",
		Long: `Check RunnerPools with no cluster, by the API server's rules and the services'
own. Folders are read to the bottom, and other kinds are skipped. The exit code
is 1 if a pool is wrong or there is none, and 2 if a file cannot be opened.`,
		Example: `  startline validate pool.yaml pools/
  kustomize build . | startline validate -f - -o json`,
	}
	paths, format := addPoolFilesFlag(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pools, problems, err := readPoolFiles(append(*paths, args...), cmd.InOrStdin())
		if err != nil {
			return err
		}
		problems = append(problems, poolfile.Duplicates(pools, cmp.Or(cluster.namespace, manifests.DefaultRunnerNamespace))...)
		result := validation{Valid: len(problems) == 0, Pools: []validPool{}, Problems: append(poolfile.Problems{}, problems...)}
		for _, pool := range pools {
			valid := validPool{File: pool.File, Namespace: pool.Namespace, Name: pool.Name}
			if warning := runnerpod.Warning(pool.RunnerPool); warning != nil {
				valid.Warning = warning.Message()
			}
			result.Pools = append(result.Pools, valid)
		}
		return format.answer(cmd, result, result.Valid, func(p *page) { p.WriteString(result.String()) })
	}
	return cmd
}

func (v validation) String() string {
	var out strings.Builder
	for _, pool := range v.Pools {
		fmt.Fprintf(&out, "%s: pool %s is valid\n", text.Line(pool.File), pool.Name)
		if pool.Warning != "" {
			fmt.Fprintf(&out, "  warning: %s\n", pool.Warning)
		}
	}
	for _, problem := range v.Problems {
		fmt.Fprintln(&out, problem)
	}
	return out.String()
}
