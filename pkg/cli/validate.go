package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/text"
)

// validation is what validate prints.
type validation struct {
	Valid    bool              `json:"valid"`
	Pools    []validObject     `json:"pools"`
	Quotas   []validObject     `json:"quotas,omitempty"`
	Problems poolfile.Problems `json:"problems"`
}

type validObject struct {
	File      string `json:"file"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Warning   string `json:"warning,omitempty"`
}

func newValidateCommand(cluster *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check pool files offline, by the API server's rules",
		Long: `Check RunnerPools and RunnerQuotas with no cluster, by the API server's rules
and the services' own. Folders are read to the bottom, and other kinds are
skipped. The exit code is 1 if one is wrong or there is none, and 2 if a file
cannot be opened.`,
		Example: `  startline validate pool.yaml pools/
  kustomize build . | startline validate -f - -o json`,
	}
	paths, format := addPoolFilesFlag(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found, problems, err := readPoolFiles(append(*paths, args...), cmd.InOrStdin(), true)
		if err != nil {
			return err
		}
		problems = append(problems, poolfile.Duplicates(found.Pools, cmp.Or(cluster.namespace, manifests.DefaultRunnerNamespace))...)
		result := validation{Valid: len(problems) == 0, Pools: []validObject{}, Problems: append(poolfile.Problems{}, problems...)}
		for _, pool := range found.Pools {
			valid := validObject{File: pool.File, Namespace: pool.Namespace, Name: pool.Name}
			if warning := runnerpod.Warning(pool.RunnerPool); warning != nil {
				valid.Warning = warning.Message()
			}
			result.Pools = append(result.Pools, valid)
		}
		for _, object := range found.Quotas {
			warnings := quota.Prepare(object.RunnerQuota).Warnings()
			if object.Namespace != "" && object.Namespace != cluster.systemNamespace {
				warnings = append(warnings, "it counts only in the system namespace, which is "+cluster.systemNamespace)
			}
			result.Quotas = append(result.Quotas, validObject{object.File, object.Namespace, object.Name, strings.Join(warnings, "; ")})
		}
		return format.answer(cmd, result, result.Valid, func(p *page) { p.WriteString(result.String()) })
	}
	return cmd
}

func (v validation) String() string {
	var out strings.Builder
	list := func(kind string, objects []validObject) {
		for _, object := range objects {
			fmt.Fprintf(&out, "%s: %s %s is valid\n", text.Line(object.File), kind, object.Name)
			if object.Warning != "" {
				fmt.Fprintf(&out, "  warning: %s\n", text.Line(object.Warning))
			}
		}
	}
	list("pool", v.Pools)
	list("quota", v.Quotas)
	for _, problem := range v.Problems {
		fmt.Fprintln(&out, problem)
	}
	return out.String()
}
