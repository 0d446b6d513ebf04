package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"startline.dev/startline/pkg/kube"
)

// clusterFlags are kubectl's flags for choosing a cluster and a namespace.
type clusterFlags struct {
	kubeconfig string
	context    string
	// namespace is empty unless -n was given.
	namespace       string
	systemNamespace string
}

func newClusterFlags(root *cobra.Command) *clusterFlags {
	f := &clusterFlags{}
	flags := root.PersistentFlags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file to use")
	flags.StringVar(&f.context, "context", "", "the kubeconfig context to use")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace of the pools")
	flags.StringVar(&f.systemNamespace, "system-namespace", cmp.Or(os.Getenv("SYSTEM_NAMESPACE"), "startline"), "where the services run")
	return f
}

func (f *clusterFlags) connect() (*kube.Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("choosing a cluster (see --kubeconfig and --context): %w", err)
	}
	return kube.New(config)
}
