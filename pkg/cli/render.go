package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
)

func newRenderCommand(cluster *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render FILE...",
		Short: "Print the pod that a pool would start",
		Long: `Print the pod of a pool's first runner, with no cluster; several pools give a
List. Zeros stand for the UIDs that a cluster would choose. A pool with no proxy
of its own also gets that of the services, which is not shown.`,
		Example: `  startline render pool.yaml
  kubectl get runnerpool linux -o yaml | startline render -f - -o json`,
	}
	paths, format := addPoolFilesFlag(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found, problems, err := readPoolFiles(append(*paths, args...), cmd.InOrStdin(), false)
		if err != nil {
			return err
		}
		if len(problems) > 0 {
			_, _ = fmt.Fprintln(cmd.ErrOrStderr(), problems)
			return errProblem
		}
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
		for _, pool := range found.Pools {
			pod, err := renderFirstPod(pool.RunnerPool, cluster.namespace)
			if err != nil {
				return err
			}
			list.Items = append(list.Items, *pod)
		}
		if len(list.Items) == 1 {
			return format.print(cmd.OutOrStdout(), list.Items[0])
		}
		return format.print(cmd.OutOrStdout(), list)
	}
	return cmd
}

func renderFirstPod(pool *v1alpha1.RunnerPool, namespace string) (*corev1.Pod, error) {
	const unknownUID = "00000000-0000-0000-0000-000000000000"
	pool.Namespace, pool.UID, pool.Status.Anchor = cmp.Or(pool.Namespace, namespace), cmp.Or(pool.UID, unknownUID), unknownUID
	pod, err := runnerpod.Build(pool, record.TicketName(record.Prefix(pool), 1), nil)
	if err != nil {
		return nil, err
	}
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	return pod, nil
}
