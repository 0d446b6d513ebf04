package manifests_test

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The policy is evaluated, not enforced: no connection is made.
func TestRunnersReachOnlyDNSAndTheInternet(t *testing.T) {
	policy := only(t, ofKind[networkingv1.NetworkPolicy](t, load(t, "config/network/*.yaml"), "networking.k8s.io/v1 NetworkPolicy")).Spec
	if !selects(t, &policy.PodSelector, nil) || len(policy.PolicyTypes) != 2 || len(policy.Ingress) > 0 {
		t.Fatalf("the policy must cover every pod, both ways, and admit nothing: %+v", policy)
	}
	type target struct {
		address, namespace, app string
		port                    int
	}
	matches := func(peer networkingv1.NetworkPolicyPeer, to target) bool {
		if block := peer.IPBlock; block != nil {
			contains := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(to.address)) }
			return contains(block.CIDR) && !slices.ContainsFunc(block.Except, contains)
		}
		return to.namespace != "" && selects(t, peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: to.namespace}) &&
			(peer.PodSelector == nil || selects(t, peer.PodSelector, labels.Set{"k8s-app": to.app}))
	}
	for to, want := range map[target]bool{
		{"203.0.113.7", "", "", 443}:                           true,
		{"2001:db8::7", "", "", 22}:                            true,
		{"10.244.0.2", "kube-system", "kube-dns", 53}:          true,
		{"10.244.0.2", "kube-system", "kube-dns", 9153}:        false,
		{"10.244.0.3", "knative-eventing", "ingress", 8080}:    false,
		{"100.64.0.3", "knative-serving", "activator", 8012}:   false,
		{"172.20.0.3", "startline", "score", 8012}:             false,
		{"192.168.0.3", "startline-runners", "kube-dns", 53}:   false,
		{"fd00:10:244::3", "knative-eventing", "filter", 8080}: false,
		{"169.254.7.7", "", "", 80}:                            false,
		{"fe80::7", "", "", 80}:                                false,
	} {
		got := slices.ContainsFunc(policy.Egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
			peer := len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(p networkingv1.NetworkPolicyPeer) bool { return matches(p, to) })
			port := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntValue() == to.port })
			return peer && port
		})
		if got != want {
			t.Errorf("%+v: allowed is %t", to, got)
		}
	}
}
