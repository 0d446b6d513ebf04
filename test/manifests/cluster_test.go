package manifests_test

import (
	"bytes"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"startline.dev/startline/test/controlplane"
)

// withoutCRDs saves applying them once more; a test compares them with the files that the control plane has applied.
func withoutCRDs(objects []object) []object {
	return slices.DeleteFunc(objects, func(o object) bool { return o.GetKind() == "CustomResourceDefinition" })
}

func TestKnativeInstallsFitTheSchemas(t *testing.T) {
	needSchemas(t)
	cp := cluster(t)
	for _, name := range []string{"service", "broker", "trigger", "apiserversource", "pingsource"} {
		crds, err := controlplane.Decode(readFile(t, schemas, name+".yaml"))
		must(t, err)
		unstructured.RemoveNestedField(only(t, crds).Object, "spec", "conversion") // It names a webhook.
		must(t, cp.ApplyObjects(t.Context(), crds...))
	}
	must(t, cp.ApplyObjects(t.Context(), withoutCRDs(render(t, "--exporter"))...))
	must(t, cp.ApplyObjects(t.Context(), load(t, "eventing/single/*.yaml")...))
	must(t, cp.ApplyObjects(t.Context(), withoutCRDs(render(t, "--variant kafka --system-namespace kafka -n kafka-a,kafka-b"))...))
}

func TestServicesPassRestrictedPodSecurity(t *testing.T) {
	cp, namespace := cluster(t), "restricted"
	must(t, cp.ApplyObjects(t.Context(), withoutCRDs(render(t, "--variant standalone --exporter --system-namespace restricted"))...))
	must(t, cp.Apply(t.Context(), []byte("apiVersion: v1\nkind: Namespace\nmetadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}")))
	dryRun := func(pod *corev1.Pod) error {
		_, err := cp.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	pods := podsOf(t, load(t, "config/knative/*.yaml", "config/standalone/*.yaml", "config/exporter/*.yaml"))
	lax := pods[0].DeepCopy()
	lax.Spec.Containers[0].SecurityContext.SeccompProfile = nil
	refused := func() bool {
		err := dryRun(lax)
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "PodSecurity")
	}
	if !eventually(t, refused) {
		t.Fatalf("a lax pod got %v", dryRun(lax))
	}
	for _, pod := range pods {
		if err := dryRun(pod); err != nil {
			t.Errorf("%s: %v", pod.Name, err)
		}
	}
}

// eventually waits for the API server's authorizer and admission, which read from caches.
func eventually(t *testing.T, done func() bool) bool {
	t.Helper()
	return wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}

// documentedRights reads the table of permissions as account, then column, then "RESOURCE VERB".
func documentedRights(t *testing.T) map[string][3]sets.Set[string] {
	t.Helper()
	rights := map[string][3]sets.Set[string]{}
	rows := regexp.MustCompile("(?m)^\\| `startline-(\\w+)` \\|(.*)\\|(.*)\\|(.*)\\|$")
	grants := regexp.MustCompile("`([a-z/]+)`: ([a-z, ]+)")
	for _, row := range rows.FindAllStringSubmatch(string(readFile(t, root, "docs/security.md")), -1) {
		columns := [3]sets.Set[string]{{}, {}, {}}
		for i, cell := range row[2:] {
			for _, grant := range grants.FindAllStringSubmatch(cell, -1) {
				for verb := range strings.SplitSeq(grant[2], ",") {
					columns[i].Insert(grant[1] + " " + strings.TrimSpace(verb))
				}
			}
		}
		rights[row[1]] = columns
	}
	return rights
}

func clientOf(t *testing.T, namespace, account string) kubernetes.Interface {
	t.Helper()
	config, err := cluster(t).ServiceAccountConfig(t.Context(), namespace, account)
	must(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func grantedRights(t *testing.T, client kubernetes.Interface, namespace string) sets.Set[string] {
	t.Helper()
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	review, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(t.Context(), review, metav1.CreateOptions{})
	must(t, err)
	granted := sets.Set[string]{}
	for _, rule := range review.Status.ResourceRules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				if !strings.HasPrefix(resource, "selfsubject") { // Every user has these.
					granted.Insert(resource + " " + verb)
				}
			}
		}
	}
	return granted
}

func TestAccountsHaveExactlyTheDocumentedRights(t *testing.T) {
	cp := cluster(t)
	must(t, cp.ApplyObjects(t.Context(), withoutCRDs(render(t, "--variant standalone --system-namespace rights -n rights-a,rights-b"))...))
	// A second install must take nothing from the first.
	must(t, cp.ApplyObjects(t.Context(), load(t, "config/rbac/*.yaml")...))

	documented := documentedRights(t)
	roles := map[string][]string{
		"all":        {"score", "provision", "reap", "sweep"},
		"standalone": {"listen", "score", "provision", "reap", "sweep", "exporter", "watcher"},
	}
	for role := range documented {
		roles[role] = []string{role}
	}
	if accounts := load(t, "config/rbac/accounts.yaml"); len(accounts) != len(roles) {
		t.Fatalf("%d accounts, but the documented ones are %v", len(accounts), slices.Sorted(maps.Keys(roles)))
	}
	for account, parts := range roles {
		client := clientOf(t, "rights", "startline-"+account)
		for namespace, column := range map[string]int{"startline": 0, "startline-runners": 0, "rights-a": 1, "rights-b": 1, "rights": 2} {
			want := sets.Set[string]{}
			for _, part := range parts {
				want = want.Union(documented[part][0]).Union(documented[part][column])
			}
			var granted sets.Set[string]
			if !eventually(t, func() bool { granted = grantedRights(t, client, namespace); return granted.Equal(want) }) {
				t.Fatalf("%s in %s (-documented +granted):\n%s", account, namespace, cmp.Diff(sets.List(want), sets.List(granted)))
			}
		}
	}
}

func TestHooksAccountStaysInItsNamespace(t *testing.T) {
	cp := cluster(t)
	must(t, cp.ApplyObjects(t.Context(), withoutCRDs(render(t, "--variant standalone -n plain,hooked --hooks-namespace hooked"))...))
	client := clientOf(t, "hooked", "startline-hooks")
	allowed := func() bool {
		return grantedRights(t, client, "hooked").HasAll("pods create", "pods/exec create", "pods/log watch", "secrets delete", "jobs create")
	}
	if !eventually(t, allowed) {
		t.Errorf("the hooks may only %v", sets.List(grantedRights(t, client, "hooked")))
	}
	for _, namespace := range []string{"plain", "startline"} {
		if granted := grantedRights(t, client, namespace); granted.Len() > 0 {
			t.Errorf("in %s the hooks may %v", namespace, sets.List(granted))
		}
	}
}

func TestDocumentedManifestsApply(t *testing.T) {
	cp := cluster(t)
	must(t, cp.ApplyObjects(t.Context(), load(t, "config/rbac/00-namespaces.yaml")...))
	for _, page := range []string{"README.md", "docs/security.md"} {
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(readFile(t, root, page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no manifest", page)
		}
		for _, block := range blocks {
			if bytes.Contains(block[1], []byte("knative.dev")) {
				continue // This cluster may have no Knative.
			}
			if err := cp.Apply(t.Context(), block[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
