package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/core/text"
)

const (
	reapply = "Deploy again, as the install was made: for example with `startline manifests`, its flags, and `kubectl apply`."
	// sweepOverdue allows for two lost pings.
	sweepOverdue = 3*time.Minute + 30*time.Second

	asyncHandler = "messaging.knative.dev/async-handler"
	brokerClass  = "eventing.knative.dev/broker.class"
	visibility   = "networking.knative.dev/visibility"
)

func (f *Facts) checkCRDs() []Finding {
	found := findings{check: CRDs}
	if found.unread("", "CustomResourceDefinitions", f.CRDs.Err) {
		return found.list
	}
	for _, wanted := range f.expected("CustomResourceDefinition") {
		live := f.CRDs.named(wanted.Name)
		if live == nil {
			found.add(Failure, wanted.Name, "The CRD is not installed.", reapply)
			continue
		}
		for _, version := range wanted.Spec.Versions {
			i := slices.IndexFunc(live.Spec.Versions, func(v crdVersion) bool { return v.Name == version.Name && v.Served })
			if i < 0 {
				found.add(Failure, wanted.Name, "The CRD does not serve "+version.Name+".", reapply)
			} else if missing := missingFields(version.Schema.Root, live.Spec.Versions[i].Schema.Root, ""); len(missing) > 0 {
				found.add(Failure, wanted.Name, "The CRD is older than this program, and drops "+some(missing)+".", reapply)
			}
		}
	}
	return found.orOK("All are installed, with every field that this version uses.")
}

func missingFields(wanted, live schema, path string) (missing []string) {
	if wanted.Items != nil && live.Items != nil {
		return missingFields(*wanted.Items, *live.Items, path)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Properties)) {
		if field, ok := live.Properties[name]; ok {
			missing = append(missing, missingFields(wanted.Properties[name], field, path+name+".")...)
		} else {
			missing = append(missing, path+name)
		}
	}
	return missing
}

func (f *Facts) checkServices() []Finding {
	found := findings{check: Services}
	switch f.Shape {
	case Standalone:
		if why := f.Deployments.named(installName).unmet("Available"); why != "" {
			found.add(Failure, installName, "The Deployment is not available: "+text.Sentence(why),
				fmt.Sprintf("See `kubectl describe -n %s pods`. They need their image.", f.SystemNamespace))
		}
		return found.orOK("The standalone Deployment is available. It needs no Knative.")
	case Elsewhere:
		return f.checkAbsentServices()
	}
	for _, name := range f.serviceNames() {
		if service := f.Services.named(name); f.present(&found, "ksvc", name, service) {
			f.checkService(&found, service)
		}
	}
	return found.orOK("Ready: " + strings.Join(f.serviceNames(), ", ") + ".")
}

// checkAbsentServices allows for services that run outside the cluster, as in development.
func (f *Facts) checkAbsentServices() []Finding {
	found := findings{check: Services}
	counted := slices.ContainsFunc(f.Pools, func(pool *v1alpha1.RunnerPool) bool {
		return pool.Status.ObservedGeneration > 0 && f.Now.Sub(pool.CreationTimestamp.Time) < sweepOverdue
	})
	absent := "No service is deployed in namespace " + f.SystemNamespace
	switch {
	case found.unread("", "the workloads in namespace "+f.SystemNamespace, cmp.Or(f.Deployments.Err, f.Services.Err)):
	case counted || f.Now.Sub(f.sweptAt()) < sweepOverdue:
		found.add(Skipped, "", absent+", but the pools are being served from elsewhere. Knative is not checked.", "")
	default:
		found.add(Failure, "", absent+".", "Install startline with `startline manifests`, or name its namespace with --system-namespace.")
	}
	return found.list
}

func (f *Facts) serviceNames() (names []string) {
	if f.Shape == OneFunction {
		names = []string{"source", installName}
		if slices.ContainsFunc(f.Pools, func(pool *v1alpha1.RunnerPool) bool { return pool.ScaleSetName() != "" }) {
			names = append(names, "listen")
		}
		return names
	}
	for _, service := range f.expected("Service") {
		names = append(names, service.Name)
	}
	return names
}

// present reports a Knative object that is missing or not ready, and whether it exists.
func (f *Facts) present(found *findings, kind, name string, object *Object) bool {
	if object == nil {
		found.add(Failure, name, fmt.Sprintf("The %s does not exist in namespace %s.", kind, f.SystemNamespace), reapply)
	} else if why := object.unmet("Ready"); why != "" {
		found.add(Failure, name, fmt.Sprintf("The %s is not ready: %s", kind, text.Sentence(why)),
			fmt.Sprintf("See `kubectl describe -n %s %s %s`, and check that Knative's controllers run.", f.SystemNamespace, kind, name))
	}
	return object != nil
}

func (f *Facts) checkService(found *findings, service *Object) {
	address, _ := url.Parse(service.Status.URL)
	if service.Name == "source" && address != nil && clusterLocal(address) && !f.onlyScaleSets() {
		found.add(Warning, service.Name, "Its address is cluster-local, so GitHub reaches it only through a route of your own.",
			"Name a domain in Knative's ConfigMap config-domain.")
	}
	if service.Name != "source" && service.Labels[visibility] != "cluster-local" {
		found.add(Failure, service.Name, "It is not private, so anyone who reaches it can send it events.", "Give it the label "+visibility+"=cluster-local.")
	}
	if broker, sink := f.Brokers.named(f.brokerName()), service.env("K_SINK"); broker != nil && sink != "" {
		if want := broker.Status.Address.URL; want != "" && strings.TrimSuffix(sink, "/") != want {
			found.add(Failure, service.Name, "Its K_SINK is not the Broker's address, so its events are lost.", "Set K_SINK to "+want)
		}
	}
}

func clusterLocal(address *url.URL) bool { return strings.Contains(address.Hostname()+".", ".svc.") }

func (f *Facts) checkEventing() []Finding {
	if f.Shape != FiveServices && f.Shape != OneFunction {
		return nil
	}
	return slices.Concat(f.checkBroker(), f.checkTriggers(), f.checkSources())
}

// brokerName goes by the sources, since the Broker of an earlier variant may still exist.
func (f *Facts) brokerName() string {
	toKafka := func(source *Object) bool { return source.Spec.Sink.Ref.Name == manifests.KafkaBroker }
	if slices.ContainsFunc(slices.Concat(f.PingSources.Items, f.APIServerSources.Items), toKafka) {
		return manifests.KafkaBroker
	}
	return manifests.Broker
}

func (f *Facts) checkBroker() []Finding {
	found := findings{check: Broker}
	broker := f.Brokers.named(f.brokerName())
	if !found.unread("", "Brokers", f.Brokers.Err) && f.present(&found, "broker", f.brokerName(), broker) {
		channelBased := cmp.Or(broker.Annotations[brokerClass], "MTChannelBasedBroker") == "MTChannelBasedBroker"
		if channelBased && broker.Annotations[asyncHandler] != "true" {
			found.add(Failure, broker.Name, "It makes a sender wait for every subscriber, and GitHub hangs up after 10 s.", "Give it the annotation "+asyncHandler+"=true.")
		}
	}
	return found.orOK("It is ready.")
}

// checkTriggers goes by type and subscriber, since `kn func` names Triggers in its own way.
func (f *Facts) checkTriggers() []Finding {
	found := findings{check: Triggers}
	if found.unread("", "Triggers", f.Triggers.Err) {
		return found.list
	}
	var unrouted, repeated []string
	types, used := 0, sets.Set[string]{}
	for _, wanted := range f.expected("Trigger") {
		subscriber := wanted.Spec.Subscriber.Ref.Name
		if f.Shape == OneFunction {
			subscriber = installName
		}
		for _, kind := range wanted.eventTypes() {
			types++
			routes := 0
			for _, live := range f.Triggers.Items {
				if live.Spec.Broker == f.brokerName() && live.Spec.Subscriber.Ref.Name == subscriber && live.passes(kind) {
					routes++
					used.Insert(live.Name)
				}
			}
			if routes == 0 {
				unrouted = append(unrouted, kind+" to "+subscriber)
			} else if routes > 1 {
				repeated = append(repeated, kind)
			}
		}
	}
	for _, name := range sets.List(used) {
		f.present(&found, "trigger", name, f.Triggers.named(name))
	}
	if len(unrouted) > 0 {
		found.add(Failure, "", "No Trigger sends "+some(unrouted)+".", reapply)
	}
	if len(repeated) > 0 {
		found.add(Warning, "", "Several Triggers send "+some(repeated)+", which slows the Broker.",
			"Keep one Trigger for each service, and delete the others one at a time.")
	}
	return found.orOK(fmt.Sprintf("All %d event types reach their services.", types))
}

func (f *Facts) checkSources() []Finding {
	found := findings{check: Sources}
	if found.unread("", "Knative's sources", cmp.Or(f.APIServerSources.Err, f.PingSources.Err)) {
		return found.list
	}
	for _, wanted := range slices.Concat(f.expected("ApiServerSource"), f.expected("PingSource")) {
		live := f.PingSources.named(wanted.Name)
		if wanted.Kind == "ApiServerSource" {
			live = f.APIServerSources.named(wanted.Name)
		}
		if !f.present(&found, strings.ToLower(wanted.Kind), wanted.Name, live) {
			continue
		}
		if live.Spec.Sink.Ref.Name != f.brokerName() || live.Spec.Mode != wanted.Spec.Mode {
			found.add(Failure, wanted.Name, "Its sink or its mode is not the one that startline needs.", reapply)
		}
		if unwatched := f.unwatched(live); wanted.Spec.NamespaceSelector != nil && len(unwatched) > 0 {
			found.add(Failure, wanted.Name, "It does not watch "+some(unwatched)+", so changes there wait for sweep.", "Add that to its namespaceSelector.")
		}
	}
	return found.orOK("Pods and pools are watched, and sweep is pinged.")
}

func (f *Facts) unwatched(source *Object) (namespaces []string) {
	selector, err := metav1.LabelSelectorAsSelector(source.Spec.NamespaceSelector)
	for _, namespace := range f.Namespaces.Items {
		if err != nil || !selector.Matches(labels.Set(namespace.Labels)) {
			namespaces = append(namespaces, namespace.Name)
		}
	}
	return namespaces
}

func (f *Facts) sweptAt() (last time.Time) {
	for _, lease := range f.Leases {
		if lease.SweptAt.After(last) {
			last = lease.SweptAt
		}
	}
	return last
}

// sweepBehind is the longest that a lost job should take to find.
const sweepBehind = 5 * time.Minute

// checkSweep expects a sweep only where one leaves a trace: in the Lease of a credential that works.
func (f *Facts) checkSweep() []Finding {
	found := findings{check: Sweep}
	due := slices.ContainsFunc(f.Pools, func(pool *v1alpha1.RunnerPool) bool {
		access := pool.Status.Access
		return f.Now.Sub(pool.CreationTimestamp.Time) > sweepOverdue && (access == nil || access.Reason == "")
	})
	const fix = "Check sweep's log, and the PingSource if there is Knative. Until then a job whose webhook is lost stays queued."
	switch last := f.sweptAt(); {
	case found.unread("", "the credentials' Leases", f.LeasesErr):
	case f.Now.Sub(last) < sweepOverdue:
		found.add(OK, "", "It last ran "+duration.HumanDuration(f.Now.Sub(last))+" ago.", "")
		for _, lease := range f.Leases {
			if lease.Behind > sweepBehind && f.Now.Sub(lease.SweptAt) < sweepOverdue {
				found.add(Warning, lease.Credential, "It is "+duration.HumanDuration(lease.Behind)+" behind, so a job whose webhook is lost waits longer.",
					"Check sweep's log and GitHub's status. If GitHub is well, keep one replica of sweep running, or use an App with a larger quota.")
			}
		}
	case !due:
		found.add(Skipped, "", "No working pool is old enough to have been swept.", "")
	case last.IsZero():
		found.add(Failure, "", "It has never run.", fix)
	default:
		found.add(Failure, "", "It has not run for "+duration.HumanDuration(f.Now.Sub(last))+".", fix)
	}
	return found.list
}
