package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	// answerTimeout bounds a command that asks once.
	answerTimeout     = 2 * time.Minute
	completionTimeout = 5 * time.Second
)

func (f *clusterFlags) cluster(notes io.Writer) (*overview.Cluster, error) {
	client, err := f.connect()
	narrowed := func(namespace string) {
		out := newPage(notes)
		out.paragraph(plain, "note: ", plain, "you may not list pools in all namespaces, so only "+namespace+" is read; choose another with -n")
		_ = out.flush() // The answer matters more than the note.
	}
	return &overview.Cluster{Kube: client, SystemNamespace: f.systemNamespace, Namespace: f.namespace, Narrowed: narrowed}, err
}

// githubClients reaches GitHub with the credentials that the operator may read.
func githubClients(cluster *overview.Cluster) *rest.Clients {
	return rest.New(github.New(github.Options{Kube: cluster.Kube, Namespace: cluster.SystemNamespace}))
}

// answerContext also keeps the services' log lines out of the answer.
func answerContext(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeout(logging.WithLogger(cmd.Context(), zap.NewNop().Sugar()), answerTimeout)
}

// completePools offers the pools that have not been named yet.
func (f *clusterFlags) completePools(cmd *cobra.Command, named []string, begun string) ([]string, cobra.ShellCompDirective) {
	cluster, err := f.cluster(io.Discard)
	if err != nil || cmd.ValidateArgs(append(slices.Clone(named), begun)) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	// A shell has no place for an error.
	pools, _ := cluster.Pools(ctx)
	var names []string
	for _, pool := range pools {
		if strings.HasPrefix(pool.Name, begun) && !slices.Contains(named, pool.Name) && !slices.Contains(names, pool.Name) {
			names = append(names, pool.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
