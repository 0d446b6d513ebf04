package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MetricType is what a metric looks at.
type MetricType string

// The metric types, named as in ARC.
const (
	MetricBusyPercentage MetricType = "PercentageRunnersBusy"
	MetricQueue          MetricType = "TotalNumberOfQueuedAndInProgressWorkflowRuns"
)

// ScalingType is how a metric turns what it sees into a number of runners.
type ScalingType string

// The scaling types.
const (
	ScalingQueueDepth ScalingType = "queueDepth"
	ScalingStep       ScalingType = "step"
	ScalingPercentage ScalingType = "percentage"
)

// Metric says when and by how much to scale. The pool's limits always win.
type Metric struct {
	// Type is PercentageRunnersBusy or TotalNumberOfQueuedAndInProgressWorkflowRuns.
	Type MetricType `json:"type"`
	// RepositoryNames narrows the queue metric to these repositories, as NAME or OWNER/NAME.
	RepositoryNames []string `json:"repositoryNames,omitempty"`
	// ScalingConfig says how to scale. Default: percentage for the busy metric, queueDepth for the queue metric.
	ScalingConfig *ScalingConfig `json:"scalingConfig,omitempty"`
}

// ScalingConfig holds a metric's thresholds and amounts. Each is an integer or a string: 2, '2', '0.75', '75%'.
type ScalingConfig struct {
	// Type is step or percentage for the busy metric, and queueDepth or step for the queue metric.
	Type ScalingType `json:"type,omitempty"`
	// ScaleUpThreshold is the busy share at or above which the pool grows. Default: 0.8.
	ScaleUpThreshold *intstr.IntOrString `json:"scaleUpThreshold,omitempty"`
	// ScaleDownThreshold is the busy share below which the pool shrinks. Default: 0.3.
	ScaleDownThreshold *intstr.IntOrString `json:"scaleDownThreshold,omitempty"`
	// ScaleUpValue is the runners to add (step, default 1) or the factor to multiply by (percentage, default 1.3).
	ScaleUpValue *intstr.IntOrString `json:"scaleUpValue,omitempty"`
	// ScaleDownValue is the runners to remove (step, default 1) or the factor to multiply by (percentage,
	// default 0.7). A factor above 1 divides.
	ScaleDownValue *intstr.IntOrString `json:"scaleDownValue,omitempty"`
}

// Schedule overrides a pool's limits during a window: recurring, with cron and duration, or fixed, with start and end.
type Schedule struct {
	// Name appears in the pool's status while the window is open.
	Name string `json:"name"`
	// Cron has five fields, and says when a recurring window opens.
	Cron string `json:"cron,omitempty"`
	// Duration is how long a recurring window stays open.
	Duration *metav1.Duration `json:"duration,omitempty"`
	// TimeZone is the IANA zone in which cron is read. Default: UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Start is when a fixed window opens, in RFC 3339. With cron, no window opens before it.
	Start string `json:"start,omitempty"`
	// End is when a fixed window closes, in RFC 3339. With cron, no window opens after it.
	End string `json:"end,omitempty"`
	// MinRunners replaces the pool's minRunners.
	MinRunners *int32 `json:"minRunners,omitempty"`
	// MinTotalRunners replaces the pool's minTotalRunners.
	MinTotalRunners *int32 `json:"minTotalRunners,omitempty"`
	// MaxRunners replaces the pool's maxRunners.
	MaxRunners *int32 `json:"maxRunners,omitempty"`
}
