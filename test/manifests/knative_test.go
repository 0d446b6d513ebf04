package manifests_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-cmp/cmp"
	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// Knative checks most values in admission webhooks, which a bare API server lacks. So these types hold
// only fields that Knative accepts with no feature flag, and the tests check the values.

const (
	kindService = "serving.knative.dev/v1 Service"
	kindBroker  = "eventing.knative.dev/v1 Broker"
	kindTrigger = "eventing.knative.dev/v1 Trigger"
	kindPing    = "sources.knative.dev/v1 PingSource"
	kindWatcher = "sources.knative.dev/v1 ApiServerSource"
	visibility  = "networking.knative.dev/visibility"
)

type manifest[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta
	Spec            Spec
}

type reference struct{ APIVersion, Kind, Name, Namespace string }

type destination struct{ Ref reference }

func toService(name string) destination {
	return destination{reference{APIVersion: "serving.knative.dev/v1", Kind: "Service", Name: name}}
}

var toBroker = destination{reference{APIVersion: "eventing.knative.dev/v1", Kind: "Broker", Name: "startline"}}

type service = manifest[struct {
	Template struct {
		Metadata struct{ Labels, Annotations map[string]string }
		Spec     struct {
			ServiceAccountName string
			Containers         []corev1.Container
		}
	}
}]

type broker = manifest[struct {
	Config   reference
	Delivery struct {
		Retry                       int
		BackoffPolicy, BackoffDelay string
		DeadLetterSink              destination
	}
}]

type trigger = manifest[struct {
	Broker  string
	Filters []struct {
		Any []struct{ Exact struct{ Type string } }
	}
	Subscriber destination
}]

type pingSource = manifest[struct {
	Schedule, ContentType, Data string
	Sink                        destination
}]

type watcher = manifest[struct {
	ServiceAccountName, Mode string
	NamespaceSelector        *metav1.LabelSelector
	Sink                     destination
	Resources                []struct {
		APIVersion, Kind string
		Selector         *metav1.LabelSelector
	}
}]

var subscribers = map[string]string{
	events.JobQueued: "score", events.JobInProgress: "score", events.JobCompleted: "score",
	events.ResourceAdded: "score", events.ResourceUpdated: "score", events.ResourceDeleted: "score",
	events.JobUpdated: "score", events.ScaleSetMessage: "score", events.PoolDue: "score", events.PoolTimer: "score",
	events.RunnerRequested: "provision", events.RegistrationDue: "provision", events.AccessDue: "provision",
	events.RunnerRetired: "reap",
	events.Ping:          "sweep",
}

func requireEveryTypeOnce(t *testing.T, types []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(maps.Keys(subscribers)), slices.Sorted(slices.Values(types))); diff != "" {
		t.Errorf("event types (-want +got):\n%s", diff)
	}
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	must(t, err)
	return parsed.Matches(set)
}

func TestEveryServiceHasOneTriggerForAllItsTypes(t *testing.T) {
	var types []string
	seen := map[destination]bool{}
	for _, trigger := range ofKind[trigger](t, load(t, "eventing/*.yaml"), kindTrigger) {
		name, spec := trigger.Metadata.Name, trigger.Spec
		if seen[spec.Subscriber] {
			t.Errorf("%s is a second Trigger for %s", name, spec.Subscriber.Ref.Name)
		}
		seen[spec.Subscriber] = true
		for _, filter := range only(t, spec.Filters).Any {
			types = append(types, filter.Exact.Type)
			if spec.Broker != toBroker.Ref.Name || spec.Subscriber != toService(subscribers[filter.Exact.Type]) {
				t.Errorf("%s: got %+v", name, spec)
			}
		}
	}
	requireEveryTypeOnce(t, types)
}

func TestEveryEventTypeHasOneSample(t *testing.T) {
	var types []string
	for _, file := range glob(t, "eventing/samples/*.json") {
		var sample event.Event
		must(t, json.Unmarshal(readFile(t, file), &sample))
		must(t, sample.Validate())
		types = append(types, sample.Type())
	}
	requireEveryTypeOnce(t, types)
}

func TestBrokersRetryQuicklyAndLong(t *testing.T) {
	for file, sink := range map[string]string{"broker.yaml": "sweep", "kafka/broker.yaml": "sweep", "single/broker.yaml": readFunc(t, ".").Name} {
		broker := only(t, ofKind[broker](t, load(t, "eventing/"+file), kindBroker))
		delivery := broker.Spec.Delivery
		seconds, isISO := strings.CutPrefix(delivery.BackoffDelay, "PT")
		first, err := time.ParseDuration(strings.ToLower(seconds))
		must(t, err)
		total := first * (1<<delivery.Retry - 1)
		if !isISO || delivery.BackoffPolicy != "exponential" || first > time.Second/2 || total < 40*time.Second {
			t.Errorf("%s: %+v first retries after %s, and last after %s", file, delivery, first, total)
		}
		if delivery.DeadLetterSink != toService(sink) {
			t.Errorf("%s: Broker %s sends dead letters to %+v", file, broker.Metadata.Name, delivery.DeadLetterSink)
		}
		name, config := toBroker.Ref.Name, "config-br-default-channel"
		want := map[string]string{"eventing.knative.dev/broker.class": "MTChannelBasedBroker", "messaging.knative.dev/async-handler": "true"}
		if file == "kafka/broker.yaml" {
			name, config, want = "startline-kafka", "kafka-broker-config", map[string]string{"eventing.knative.dev/broker.class": "Kafka"}
		}
		if broker.Metadata.Name != name || !maps.Equal(broker.Metadata.Annotations, want) || broker.Spec.Config.Name != config {
			t.Errorf("%s: got %+v, want %s with %v and %s", file, broker, name, want, config)
		}
	}
}

func TestPingComesEveryMinute(t *testing.T) {
	ping := only(t, ofKind[pingSource](t, load(t, "eventing/*.yaml"), kindPing)).Spec
	schedule, err := cron.ParseStandard(ping.Schedule)
	must(t, err)
	tick := schedule.Next(time.Unix(0, 0))
	if schedule.Next(tick).Sub(tick) != time.Minute || strings.HasPrefix(ping.Schedule, "@") || ping.Sink != toBroker || ping.Data != "{}" {
		t.Errorf("got %+v", ping)
	}
}

func TestWatchersSendRunnerPodsPoolsAndQuotas(t *testing.T) {
	watchers := ofKind[watcher](t, load(t, "eventing/*.yaml"), kindWatcher)
	spec, quotas := watchers[0].Spec, only(t, watchers[1:]).Spec
	if quotas.Mode != spec.Mode || quotas.Sink != toBroker || quotas.ServiceAccountName != spec.ServiceAccountName || only(t, quotas.Resources).Kind != "RunnerQuota" {
		t.Errorf("quotas: got %+v", quotas)
	}
	if spec.Mode != "Resource" || spec.Sink != toBroker || spec.ServiceAccountName != "startline-watcher" || len(spec.Resources) != 2 {
		t.Fatalf("got %+v", spec)
	}
	pods, pools := spec.Resources[0], spec.Resources[1]
	if pods.APIVersion != "v1" || pods.Kind != "Pod" || !selects(t, pods.Selector, labels.Set{v1alpha1.LabelPool: "any"}) || selects(t, pods.Selector, nil) {
		t.Errorf("pods: got %+v", pods)
	}
	if pools.APIVersion != v1alpha1.GroupVersion.String() || pools.Kind != "RunnerPool" || pools.Selector != nil {
		t.Errorf("pools: got %+v", pools)
	}
}

func TestServicesKeepServingsRules(t *testing.T) {
	var names []string
	for _, service := range ofKind[service](t, load(t, "config/knative/*.yaml"), kindService) {
		name, template := service.Metadata.Name, service.Spec.Template
		names = append(names, name)
		if private := service.Metadata.Labels[visibility] == "cluster-local"; private == (name == "source") {
			t.Errorf("%s: private is %t", name, private)
		}
		if len(service.Metadata.Annotations) > 0 {
			t.Errorf("%s: Serving refuses autoscaling annotations on a Service itself", name)
		}
		for key, value := range template.Metadata.Annotations {
			setting, _ := strings.CutPrefix(key, "autoscaling.knative.dev/")
			if _, err := strconv.Atoi(value); err != nil || setting == key || !slices.Contains([]string{"min-scale", "max-scale", "target"}, setting) {
				t.Errorf("%s: annotation %s: %s", name, key, value)
			}
		}
		for _, variable := range only(t, template.Spec.Containers).Env {
			reserved := slices.Contains([]string{"PORT", "K_SERVICE", "K_CONFIGURATION", "K_REVISION"}, variable.Name)
			if reserved || variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef == nil {
				t.Errorf("%s: Serving refuses the variable %+v", name, variable)
			}
		}
	}
	if want := []string{"listen", "provision", "reap", "score", "source", "sweep"}; !slices.Equal(names, want) {
		t.Errorf("Services %v, want %v", names, want)
	}
}
