package manifests_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"startline.dev/startline/test/controlplane"
)

const webhookURL = "https://source.startline.example.com"

var knativeGroups = map[string]string{
	"Service": "serving", "Broker": "eventing", "Trigger": "eventing", "Subscription": "messaging", "ApiServerSource": "sources", "PingSource": "sources",
}

// immutableFields refuses what Eventing's admission webhook refuses.
const immutableFields = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: eventing}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [eventing.knative.dev], apiVersions: [v1], operations: [UPDATE], resources: [brokers, triggers]}]
  validations:
    - message: Immutable fields changed
      expression: >-
        object.spec.?broker == oldObject.spec.?broker && object.spec.?config == oldObject.spec.?config &&
        object.metadata.?annotations[?'eventing.knative.dev/broker.class'] == oldObject.metadata.?annotations[?'eventing.knative.dev/broker.class']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: eventing}
spec: {policyName: eventing, validationActions: [Deny]}
`

// knativeCluster is a control plane of its own that serves Knative's kinds, and reports their objects ready.
type knativeCluster struct {
	*controlplane.ControlPlane
	t *testing.T
	// env points the real kubectl at it.
	env []string
}

func startKnativeCluster(t *testing.T) knativeCluster {
	t.Helper()
	controlplane.SkipIfShort(t)
	cp, err := controlplane.Start(controlplane.Options{})
	must(t, err)
	t.Cleanup(cp.Stop)
	k := knativeCluster{cp, t, clientEnv(t, cp)}
	for kind := range knativeGroups {
		k.serve(kind, "1.22.0")
	}
	must(t, cp.Apply(t.Context(), []byte(immutableFields)))
	var controller sync.WaitGroup
	controller.Go(func() { wait.UntilWithContext(t.Context(), k.markReady, 200*time.Millisecond) })
	t.Cleanup(controller.Wait)
	return k
}

// clientEnv puts the test programs and the stand-in for kn on the PATH, and keeps them away from any other cluster.
func clientEnv(t *testing.T, cp *controlplane.ControlPlane) []string {
	t.Helper()
	assets, err := controlplane.Assets()
	must(t, err)
	standIns, err := filepath.Abs("testdata")
	must(t, err)
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, controlplane.WriteKubeconfig(kubeconfig, cp.Config, ""))
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ARGS=") })
	path := strings.Join([]string{standIns, assets, os.Getenv("PATH")}, string(os.PathListSeparator))
	return append(inherited, "PATH="+path, "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+dir)
}

func (k knativeCluster) serve(kind, version string) {
	k.t.Helper()
	must(k.t, k.Apply(k.t.Context(), fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s.knative.dev, labels: {app.kubernetes.io/version: %[4]q}}
spec:
  group: %[2]s.knative.dev
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[3]s}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, strings.ToLower(kind), knativeGroups[kind], kind, version)))
}

func (k knativeCluster) resource(kind string) dynamic.ResourceInterface {
	return k.Dynamic.Resource(schema.GroupVersionResource{
		Group: knativeGroups[kind] + ".knative.dev", Version: "v1", Resource: strings.ToLower(kind) + "s",
	}).Namespace("startline")
}

// markReady ignores errors, since it runs again.
func (k knativeCluster) markReady(ctx context.Context) {
	status := fmt.Appendf(nil, `{"status": {"url": %q, "conditions": [{"type": "Ready", "status": "True"}]}}`, webhookURL)
	for kind := range knativeGroups {
		list, err := k.resource(kind).List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, item := range list.Items {
			if item.Object["status"] == nil {
				_, _ = k.resource(kind).Patch(ctx, item.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
			}
		}
	}
}

// routes lists the Brokers with their classes, and the Triggers and sources with their Brokers.
func (k knativeCluster) routes() (routes []string) {
	k.t.Helper()
	for kind, path := range map[string][]string{
		"Broker":          {"metadata", "annotations", "eventing.knative.dev/broker.class"},
		"Trigger":         {"spec", "broker"},
		"PingSource":      {"spec", "sink", "ref", "name"},
		"ApiServerSource": {"spec", "sink", "ref", "name"},
	} {
		list, err := k.resource(kind).List(k.t.Context(), metav1.ListOptions{})
		must(k.t, err)
		for _, item := range list.Items {
			value, _, err := unstructured.NestedString(item.Object, path...)
			must(k.t, err)
			routes = append(routes, kind+" "+item.GetName()+" "+value)
		}
	}
	slices.Sort(routes)
	return routes
}

func (k knativeCluster) requireRoutes(class, suffix string, others ...string) {
	k.t.Helper()
	broker := "startline" + suffix
	want := append(others, "Broker "+broker+" "+class, "ApiServerSource quotas "+broker, "ApiServerSource runners "+broker, "PingSource sweep "+broker)
	for _, role := range []string{"score", "provision", "reap", "sweep"} {
		want = append(want, "Trigger "+role+suffix+" "+broker)
	}
	slices.Sort(want)
	if got := k.routes(); !slices.Equal(got, want) {
		k.t.Errorf("the cluster has\n%q, want\n%q", got, want)
	}
}
