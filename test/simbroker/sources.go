package simbroker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simclock"
)

const reconnectDelay = 200 * time.Millisecond

var resourceEventTypes = map[watch.EventType]string{
	watch.Added:    "dev.knative.apiserver.resource.add",
	watch.Modified: "dev.knative.apiserver.resource.update",
	watch.Deleted:  "dev.knative.apiserver.resource.delete",
}

// Ping sends one tick of each PingSource, free of faults, and waits for each subscriber's first
// answer. A failed tick is retried in the background like any other event.
func (b *Broker) Ping(ctx context.Context) error {
	if len(b.topology.pingSources) == 0 {
		return errors.New("the manifests have no PingSource")
	}
	var errs []error
	for _, source := range b.topology.pingSources {
		tick := newEvent("dev.knative.sources.ping", path.Join("/apis/v1/namespaces", source.Metadata.Namespace, "pingsources", source.Metadata.Name))
		tick.SetDataContentType(source.Spec.ContentType)
		tick.DataEncoded = []byte(source.Spec.Data)
		answered := make(chan error, len(b.topology.triggers))
		b.dispatch(tick, initialTTL, Faults{}, answered)
		for _, trigger := range b.topology.triggers {
			if !trigger.Spec.matches(tick) {
				continue
			}
			select {
			case err := <-answered:
				errs = append(errs, err)
			case <-ctx.Done():
				return ctx.Err()
			case <-b.alive.Done():
				return b.alive.Err()
			}
		}
	}
	return errors.Join(errs...)
}

// StartSources starts the ApiServerSources, each under its own service account. They see only the
// given namespaces, whatever else their selectors would match, and report nothing that exists already.
func (b *Broker) StartSources(ctx context.Context, cluster *controlplane.ControlPlane, namespaces []corev1.Namespace) error {
	for _, source := range b.topology.apiServerSources {
		config, err := cluster.ServiceAccountConfig(ctx, source.Metadata.Namespace, source.Spec.ServiceAccountName)
		if err != nil {
			return err
		}
		selector, err := metav1.LabelSelectorAsSelector(source.Spec.NamespaceSelector)
		if err != nil {
			return err
		}
		for _, namespace := range namespaces {
			own := source.Spec.NamespaceSelector == nil && namespace.Name == source.Metadata.Namespace
			if !own && !selector.Matches(labels.Set(namespace.Labels)) {
				continue
			}
			for _, resource := range source.Spec.Resources {
				if err := b.startWatch(ctx, config, namespace.Name, resource); err != nil {
					return fmt.Errorf("ApiServerSource %s: %w", source.Metadata.Name, err)
				}
			}
		}
	}
	return nil
}

// resourceWatch reports the changes to one resource in one namespace, one at a time.
type resourceWatch struct {
	broker    *Broker
	client    rest.Interface
	host      string
	namespace string
	resource  watchedResource
	selector  string
	plural    string
	version   string // empty when a new list is needed
}

func (b *Broker) startWatch(ctx context.Context, config *rest.Config, namespace string, resource watchedResource) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(resource.Selector)
	if err != nil {
		return err
	}
	plural, _ := meta.UnsafeGuessKindToResource(resource.GroupVersionKind())
	w := &resourceWatch{
		broker: b, client: client.RESTClient(), host: config.Host,
		namespace: namespace, resource: resource, selector: selector.String(), plural: plural.Resource,
	}
	if err := w.list(ctx); err != nil {
		return err
	}
	b.work.Go(func() {
		for {
			_ = w.follow(b.alive) // The API server may be restarting.
			if !simclock.Wait(b.alive, clock.RealClock{}, reconnectDelay) {
				return
			}
		}
	})
	return nil
}

func (w *resourceWatch) request() *rest.Request {
	prefix := "/apis"
	if w.resource.GroupVersionKind().Group == "" {
		prefix = "/api"
	}
	return w.client.Get().AbsPath(prefix, w.resource.APIVersion, "namespaces", w.namespace, w.plural).Param("labelSelector", w.selector)
}

func (w *resourceWatch) list(ctx context.Context) error {
	body, err := w.request().Param("limit", "1").DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("list %s in %s: %w", w.plural, w.namespace, err)
	}
	var list metav1.PartialObjectMetadataList
	if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	w.version = list.ResourceVersion
	return nil
}

// follow passes objects on as raw JSON, so that it takes little CPU from a benchmark.
func (w *resourceWatch) follow(ctx context.Context) error {
	if w.version == "" {
		if err := w.list(ctx); err != nil {
			return err
		}
	}
	stream, err := w.request().Param("watch", "true").Param("resourceVersion", w.version).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for decoder := json.NewDecoder(stream); ; {
		var change struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		var object struct {
			Metadata struct{ Name, ResourceVersion string }
		}
		if err := decoder.Decode(&change); err != nil {
			return err
		}
		if change.Type == watch.Error {
			w.version = ""
			return errors.New(string(change.Object))
		}
		if err := json.Unmarshal(change.Object, &object); err != nil {
			return err
		}
		w.version = object.Metadata.ResourceVersion
		w.report(resourceEventTypes[change.Type], object.Metadata.Name, change.Object)
	}
}

func (w *resourceWatch) report(eventType, name string, object []byte) {
	w.broker.mu.Lock()
	down := w.broker.sourcesDown
	w.broker.mu.Unlock()
	if down {
		return
	}
	e := newEvent(eventType, w.host)
	e.SetSubject(strings.Join([]string{"/apis", w.resource.APIVersion, "namespaces", w.namespace, w.plural, name}, "/"))
	e.SetExtension("kind", w.resource.Kind)
	e.SetExtension("apiversion", w.resource.APIVersion)
	e.SetExtension("name", name)
	e.SetExtension("namespace", w.namespace)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = object
	w.broker.accept(e, initialTTL) // The real source gives up on 500, the Broker's only failure.
}

func newEvent(eventType, source string) *event.Event {
	e := event.New()
	e.SetID(rand.Text())
	e.SetType(eventType)
	e.SetSource(source)
	return &e
}
