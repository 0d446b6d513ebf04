package quota

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Bounds that keep sums within 64 bits. No node has as much of anything as maxCost.
const (
	maxCost  = 1 << 44
	maxLimit = 1 << 54
)

// Amounts are whole numbers of each resource, as the scheduler counts them: CPU is in thousandths.
type Amounts map[corev1.ResourceName]int64

// RunnerCost is what one runner uses, from the requests of all its pods and their number.
func RunnerCost(requests corev1.ResourceList, pods int) Amounts {
	cost := costOf(requests)
	cost[v1alpha1.ResourceRunners], cost[corev1.ResourcePods] = 1, int64(pods)
	return cost
}

func costOf(list corev1.ResourceList) Amounts { return amountsOf(list, maxCost) }

func amountsOf(list corev1.ResourceList, most int64) Amounts {
	amounts := make(Amounts, len(list))
	for name, quantity := range list {
		scale, unit := resource.Scale(0), 1.0
		if name == corev1.ResourceCPU {
			scale, unit = resource.Milli, 1000
		}
		if amounts[name] = most; quantity.AsApproximateFloat64()*unit < float64(most) {
			amounts[name] = max(quantity.ScaledValue(scale), 0)
		}
	}
	return amounts
}

// Pods is the number of pods among the amounts.
func (a Amounts) Pods() int { return int(a[corev1.ResourcePods]) }

// Add adds other to the amounts.
func (a Amounts) Add(other Amounts) {
	for name, n := range other {
		a[name] += n
	}
}

// covers tells whether there is at least as much of everything as in other.
func (a Amounts) covers(other Amounts) bool {
	for name, n := range other {
		if a[name] < n {
			return false
		}
	}
	return true
}

// largest takes the greater amount of each resource.
func largest(a, b Amounts) Amounts {
	result := Amounts{}
	maps.Copy(result, a)
	for name, n := range b {
		result[name] = max(result[name], n)
	}
	return result
}

// list is nil for no amounts, as it is once stored.
func (a Amounts) list() corev1.ResourceList {
	if len(a) == 0 {
		return nil
	}
	list := make(corev1.ResourceList, len(a))
	for name, n := range a {
		list[name] = *quantity(name, n)
	}
	return list
}

func quantity(name corev1.ResourceName, n int64) *resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(n, resource.DecimalSI)
	case inBytes(name) && n%1024 == 0:
		return resource.NewQuantity(n, resource.BinarySI)
	}
	return resource.NewQuantity(n, resource.DecimalSI)
}

func inBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
