package runnerpod

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Reasons of a Warning.
const (
	ReasonSlowNodeScaling = "SlowNodeScaling"
	ReasonSettingsClash   = "SettingsClash"
)

// Warning gives the first of a pool's settings that will probably not do what its owner expects, or nil.
func Warning(pool *v1alpha1.RunnerPool) *v1alpha1.Problem {
	spec := templateOf(pool)
	runner := cmp.Or(find(spec.Containers, Container), &corev1.Container{})
	user := ptr.Deref(security(spec, runner).RunAsUser, runnerID)
	noProxy := cmp.Or(pool.Spec.Proxy, &v1alpha1.Proxy{}).NoProxy
	switch address := slices.IndexFunc(noProxy, isAddress); {
	case user != runnerID && user != 0 && isGitHubsImage(runner.Image) && !mountsHome(runner):
		return &v1alpha1.Problem{
			Reason: ReasonSettingsClash, Cause: fmt.Sprintf("in GitHub's image, user %d may not write to %s", user, runnerHome),
			Fix: "Run as user 1001, or use an image that is made for your user.",
		}
	case pool.Spec.CABundle != nil && !canUpdateCertificates(spec, runner):
		return &v1alpha1.Problem{
			Reason: ReasonSettingsClash, Cause: "only actions trust caBundle, since this runner cannot add to the system's certificates with sudo",
			Fix: "If git or the runner itself needs them, build the certificates into the image.",
		}
	case requiresPodAffinity(spec) != "":
		return &v1alpha1.Problem{
			Reason: ReasonSlowNodeScaling, Cause: "the template has required pod " + requiresPodAffinity(spec) + ", which makes node autoscalers far slower in a burst",
			Fix: "Use a node selector or node affinity instead.",
		}
	case address >= 0:
		return &v1alpha1.Problem{
			Reason: ReasonSettingsClash, Cause: fmt.Sprintf("the runner ignores addresses and ranges in proxy.noProxy, such as %q, although some of a job's programs honour them", noProxy[address]),
			Fix: "List by name each host that the runner itself must reach directly.",
		}
	}
	return nil
}

// isAddress leaves out loopback, for which the runner never uses a proxy.
func isAddress(entry string) bool {
	host, _, _ := strings.Cut(entry, "/")
	address, err := netip.ParseAddr(host)
	if withPort, portErr := netip.ParseAddrPort(host); portErr == nil {
		address, err = withPort.Addr(), nil
	}
	return err == nil && !address.IsLoopback()
}

func requiresPodAffinity(spec *corev1.PodSpec) (kind string) {
	switch affinity := cmp.Or(spec.Affinity, &corev1.Affinity{}); {
	case affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "affinity"
	case affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "anti-affinity"
	}
	return ""
}
