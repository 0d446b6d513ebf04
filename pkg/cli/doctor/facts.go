package doctor

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	kuberest "k8s.io/client-go/rest"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// inFlight bounds the calls that run at once.
const inFlight = 8

// Shape is the way in which the services are deployed.
type Shape int

// The shapes.
const (
	// Elsewhere means that no service was found in the cluster.
	Elsewhere Shape = iota
	FiveServices
	OneFunction
	Standalone
)

// installName names the Broker, the standalone Deployment, and the Service of the role all.
const installName = "startline"

// Facts is all that was read.
type Facts struct {
	*overview.Records
	// RecordsErr is why the pools could not be read.
	RecordsErr      error
	SystemNamespace string
	// RunnerNamespaces are those that the services are told to serve.
	RunnerNamespaces []string
	Shape            Shape
	// WebhookURL is the operator's word on where GitHub reaches startline, or nil. Nothing is sent to it.
	WebhookURL *url.URL
	// Shipped is what this build would install.
	Shipped []*Object

	CRDs, Accounts, Namespaces                                              Listing
	Deployments, Services, Brokers, Triggers, APIServerSources, PingSources Listing

	Rights    []Right
	RightsErr error
	Leases    []github.LeaseState
	LeasesErr error

	CredentialChecks []*CredentialCheck
	PoolChecks       []*PoolCheck
	// PoolsOf is the namespace whose pools were read, or empty for all.
	PoolsOf   string
	QuotasErr error
}

type gatherer struct {
	*Facts
	cluster *overview.Cluster
	clients *rest.Clients
	api     kuberest.Interface
}

// Gather fails only if the cluster cannot be reached. Any other fault is a fact.
func Gather(ctx context.Context, cluster *overview.Cluster, clients *rest.Clients, now time.Time) (*Facts, error) {
	api, err := kuberest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(cluster.Kube.Config), cluster.Kube.HTTP)
	if err != nil {
		return nil, err
	}
	if err := api.Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return nil, err
	}
	g := &gatherer{cluster: cluster, clients: clients, api: api, Facts: &Facts{SystemNamespace: cluster.SystemNamespace}}
	if g.Records, g.RecordsErr = cluster.Read(ctx, now); g.RecordsErr != nil {
		g.Records = &overview.Records{Now: now}
	}
	g.Leases, g.LeasesErr = clients.Leases(ctx)
	for _, lease := range g.Leases {
		g.NoEarlierThan(lease.SweptAt)
	}
	g.readWorkloads(ctx)
	if g.Shipped, err = shipped(g.SystemNamespace, g.RunnerNamespaces); err != nil {
		return nil, err
	}
	var crds []string
	for _, crd := range g.expected("CustomResourceDefinition") {
		crds = append(crds, crd.Name)
	}
	g.CRDs = g.each(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crds)
	g.Namespaces = g.each(ctx, "/api/v1/namespaces", g.RunnerNamespaces)
	g.reviewRights(ctx)
	g.tryCredentials(ctx)
	g.tryPools(ctx)
	g.readQuotas(ctx)
	return g.Facts, ctx.Err()
}

func (g *gatherer) readWorkloads(ctx context.Context) {
	list := func(api, plural string) (listing Listing) {
		listing.Err = answer(g.api.Get().AbsPath(api, "namespaces", g.SystemNamespace, plural).Do(ctx), &listing)
		if apierrors.IsNotFound(listing.Err) {
			// The cluster has no such kind, and so none of it.
			listing.Err = nil
		}
		return listing
	}
	g.Accounts, g.Deployments = list("/api/v1", "serviceaccounts"), list("/apis/apps/v1", "deployments")
	g.Services = list("/apis/serving.knative.dev/v1", "services")
	g.Brokers, g.Triggers = list("/apis/eventing.knative.dev/v1", "brokers"), list("/apis/eventing.knative.dev/v1", "triggers")
	g.APIServerSources, g.PingSources = list("/apis/sources.knative.dev/v1", "apiserversources"), list("/apis/sources.knative.dev/v1", "pingsources")

	var scorer *Object
	switch {
	case g.Deployments.named(installName) != nil:
		g.Shape, scorer = Standalone, g.Deployments.named(installName)
	case g.Services.named(installName) != nil:
		g.Shape, scorer = OneFunction, g.Services.named(installName)
	case len(g.Services.Items) > 0 || g.Brokers.named(installName) != nil:
		g.Shape, scorer = FiveServices, g.Services.named("score")
	}
	g.RunnerNamespaces = runnerNamespaces(scorer, g.Pools)
}

// runnerNamespaces go by the pools where no workload says.
func runnerNamespaces(scorer *Object, pools []*v1alpha1.RunnerPool) []string {
	var namespaces []string
	if scorer != nil {
		namespaces = strings.Fields(strings.ReplaceAll(scorer.env("RUNNER_NAMESPACE"), ",", " "))
	} else {
		for _, pool := range pools {
			namespaces = append(namespaces, pool.Namespace)
		}
	}
	if len(namespaces) == 0 {
		return []string{manifests.DefaultRunnerNamespace}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// each reads the named objects that exist.
func (g *gatherer) each(ctx context.Context, path string, names []string) (listing Listing) {
	for _, name := range names {
		object := &Object{}
		if err := answer(g.api.Get().AbsPath(path, name).Do(ctx), object); err == nil {
			listing.Items = append(listing.Items, object)
		} else if !apierrors.IsNotFound(err) {
			return Listing{Err: err}
		}
	}
	return listing
}

func answer(result kuberest.Result, into any) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}
