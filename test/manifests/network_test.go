package manifests_test

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

const kindPolicy = "networking.k8s.io/v1 NetworkPolicy"

// target is where a connection goes once its Service has been resolved. Only a pod has a namespace.
type target struct {
	address, namespace, app string
	port                    int
}

// requireReach evaluates the policies for a runner in startline-runners. It makes no connection.
func requireReach(t *testing.T, objects []object, allowed map[target]bool) {
	t.Helper()
	var rules []networkingv1.NetworkPolicyEgressRule
	for _, policy := range ofKind[networkingv1.NetworkPolicy](t, objects, kindPolicy) {
		if policy.Namespace == "startline-runners" && selects(t, &policy.Spec.PodSelector, labels.Set{v1alpha1.LabelPool: "linux"}) {
			rules = append(rules, policy.Spec.Egress...)
		}
	}
	matches := func(peer networkingv1.NetworkPolicyPeer, to target) bool {
		if block := peer.IPBlock; block != nil {
			contains := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(to.address)) }
			return contains(block.CIDR) && !slices.ContainsFunc(block.Except, contains)
		}
		return to.namespace != "" && selects(t, peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: to.namespace}) &&
			(peer.PodSelector == nil || selects(t, peer.PodSelector, labels.Set{"k8s-app": to.app}))
	}
	for to, want := range allowed {
		got := slices.ContainsFunc(rules, func(rule networkingv1.NetworkPolicyEgressRule) bool {
			peer := len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(p networkingv1.NetworkPolicyPeer) bool { return matches(p, to) })
			port := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntValue() == to.port })
			return peer && port
		})
		if got != want {
			t.Errorf("%+v: allowed is %t", to, got)
		}
	}
}

var everyRunnersReach = map[target]bool{
	{"203.0.113.7", "", "", 443}:                           true,
	{"2001:db8::7", "", "", 22}:                            true,
	{"10.244.0.2", "kube-system", "kube-dns", 53}:          true,
	{"169.254.20.10", "", "", 53}:                          true, // NodeLocal DNSCache
	{"10.96.0.10", "", "", 53}:                             true, // the same, at kube-dns's own address
	{"10.0.0.2", "", "", 53}:                               true, // a cloud's resolver
	{"fd00:10:96::a", "", "", 53}:                          true,
	{"10.128.0.2", "openshift-dns", "", 5353}:              true,
	{"10.244.0.2", "kube-system", "kube-dns", 9153}:        false,
	{"10.244.0.3", "knative-eventing", "ingress", 8080}:    false,
	{"10.244.0.3", "knative-eventing", "ingress", 8443}:    false,
	{"100.64.0.3", "knative-serving", "activator", 8012}:   false,
	{"172.20.0.3", "startline", "score", 8012}:             false,
	{"192.168.0.3", "startline-runners", "", 5353}:         false,
	{"fd00:10:244::3", "knative-eventing", "filter", 8080}: false,
	{"169.254.7.7", "", "", 80}:                            false,
	{"fe80::7", "", "", 80}:                                false,
}

func TestRunnersReachOnlyDNSAndTheInternet(t *testing.T) {
	objects := render(t, "-n startline-runners,hooked --hooks-namespace hooked")
	policy := ofKind[networkingv1.NetworkPolicy](t, objects, kindPolicy)[0].Spec
	if !selects(t, &policy.PodSelector, nil) || len(policy.PolicyTypes) != 2 || len(policy.Ingress) > 0 {
		t.Fatalf("the policy must cover every pod, both ways, and admit nothing: %+v", policy)
	}
	requireReach(t, objects, everyRunnersReach)
	requireReach(t, objects, map[target]bool{{"10.0.0.7", "", "", 443}: false, {"172.18.0.2", "", "", 6443}: false})
}

func TestHooksReachTheAPIServerAsInstalled(t *testing.T) {
	objects := render(t, "--hooks-namespace startline-runners")
	requireReach(t, objects, everyRunnersReach)
	requireReach(t, objects, map[target]bool{
		{"10.0.0.7", "", "", 443}: true, {"172.18.0.2", "", "", 6443}: true, {"fd00::2", "", "", 16443}: true, {"172.18.0.2", "", "", 10250}: false,
	})
}
