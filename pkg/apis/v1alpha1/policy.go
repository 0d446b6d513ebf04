package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MetricType is what a metric looks at.
//
// +kubebuilder:validation:Enum=PercentageRunnersBusy;TotalNumberOfQueuedAndInProgressWorkflowRuns;Forecast
type MetricType string

// The metric types. The first two are named as in ARC.
const (
	MetricBusyPercentage MetricType = "PercentageRunnersBusy"
	MetricQueue          MetricType = "TotalNumberOfQueuedAndInProgressWorkflowRuns"
	MetricForecast       MetricType = "Forecast"
)

// ScalingType is how a metric turns what it sees into a number of runners.
//
// +kubebuilder:validation:Enum=queueDepth;step;percentage;forecast
type ScalingType string

// The scaling types.
const (
	ScalingQueueDepth ScalingType = "queueDepth"
	ScalingStep       ScalingType = "step"
	ScalingPercentage ScalingType = "percentage"
	ScalingForecast   ScalingType = "forecast"
)

// Metric says when and by how much to scale. The pool's limits always win.
//
// +kubebuilder:validation:XValidation:rule=`self.type != 'PercentageRunnersBusy' || !has(self.scalingConfig) || !has(self.scalingConfig.type) || self.scalingConfig.type in ['step', 'percentage']`,message="must be step or percentage for PercentageRunnersBusy",fieldPath=".scalingConfig.type"
// +kubebuilder:validation:XValidation:rule=`self.type != 'TotalNumberOfQueuedAndInProgressWorkflowRuns' || !has(self.scalingConfig) || !has(self.scalingConfig.type) || self.scalingConfig.type in ['queueDepth', 'step']`,message="must be queueDepth or step for TotalNumberOfQueuedAndInProgressWorkflowRuns",fieldPath=".scalingConfig.type"
// +kubebuilder:validation:XValidation:rule=`self.type != 'Forecast' || !has(self.scalingConfig) || !has(self.scalingConfig.type) || self.scalingConfig.type == 'forecast'`,message="must be forecast for Forecast",fieldPath=".scalingConfig.type"
// +kubebuilder:validation:XValidation:rule=`self.type == 'Forecast' || !has(self.scalingConfig) || !has(self.scalingConfig.price)`,message="is only for Forecast",fieldPath=".scalingConfig.price",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`self.type == 'TotalNumberOfQueuedAndInProgressWorkflowRuns' || !has(self.repositoryNames) || size(self.repositoryNames) == 0`,message="is only for TotalNumberOfQueuedAndInProgressWorkflowRuns; spec.repositories narrows the whole pool",fieldPath=".repositoryNames",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`self.type == 'PercentageRunnersBusy' || !has(self.scalingConfig) || !has(self.scalingConfig.scaleUpThreshold)`,message="is only for PercentageRunnersBusy",fieldPath=".scalingConfig.scaleUpThreshold",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`self.type == 'PercentageRunnersBusy' || !has(self.scalingConfig) || !has(self.scalingConfig.scaleDownThreshold)`,message="is only for PercentageRunnersBusy",fieldPath=".scalingConfig.scaleDownThreshold",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`self.type == 'PercentageRunnersBusy' || !has(self.scalingConfig) || !has(self.scalingConfig.scaleUpValue) || has(self.scalingConfig.type) && !(self.scalingConfig.type in ['queueDepth', 'forecast'])`,message="needs type: step, since queueDepth always gives one runner per job",fieldPath=".scalingConfig.scaleUpValue",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`self.type == 'PercentageRunnersBusy' || !has(self.scalingConfig) || !has(self.scalingConfig.scaleDownValue) || has(self.scalingConfig.type) && !(self.scalingConfig.type in ['queueDepth', 'forecast'])`,message="needs type: step, since queueDepth always gives one runner per job",fieldPath=".scalingConfig.scaleDownValue",reason=FieldValueForbidden
type Metric struct {
	// Type is PercentageRunnersBusy, TotalNumberOfQueuedAndInProgressWorkflowRuns or Forecast.
	Type MetricType `json:"type"`
	// RepositoryNames narrows the queue metric to these repositories, as NAME or OWNER/NAME.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=200
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9_.-]+/)?[A-Za-z0-9_.-]+$`
	RepositoryNames []string `json:"repositoryNames,omitempty"`
	// ScalingConfig says how to scale. Default: percentage for the busy metric, queueDepth for the queue metric,
	// forecast for Forecast.
	ScalingConfig *ScalingConfig `json:"scalingConfig,omitempty"`
}

// ScalingConfig holds a metric's thresholds and amounts. Each is an integer or a string: 2, '2', '0.75', '75%'.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.type) || self.type != 'step' || !has(self.scaleUpValue) || !(type(self.scaleUpValue) == string && (self.scaleUpValue.contains('.') || self.scaleUpValue.endsWith('%'))) && double(self.scaleUpValue) >= 1.0`,message="must be a whole number of runners, at least 1, for type step",fieldPath=".scaleUpValue"
// +kubebuilder:validation:XValidation:rule=`!has(self.type) || self.type != 'step' || !has(self.scaleDownValue) || !(type(self.scaleDownValue) == string && (self.scaleDownValue.contains('.') || self.scaleDownValue.endsWith('%'))) && double(self.scaleDownValue) >= 1.0`,message="must be a whole number of runners, at least 1, for type step",fieldPath=".scaleDownValue"
// +kubebuilder:validation:XValidation:rule=`has(self.type) && self.type == 'step' || !has(self.scaleUpValue) || (type(self.scaleUpValue) == string && self.scaleUpValue.endsWith('%') ? double(self.scaleUpValue.substring(0, size(self.scaleUpValue) - 1)) / 100.0 : double(self.scaleUpValue)) >= 1.0`,message="must be a factor of at least 1, such as '1.5' or '150%', for type percentage",fieldPath=".scaleUpValue"
// +kubebuilder:validation:XValidation:rule=`(has(self.scaleDownThreshold) ? (type(self.scaleDownThreshold) == string && self.scaleDownThreshold.endsWith('%') ? double(self.scaleDownThreshold.substring(0, size(self.scaleDownThreshold) - 1)) / 100.0 : double(self.scaleDownThreshold)) : 0.3) <= (has(self.scaleUpThreshold) ? (type(self.scaleUpThreshold) == string && self.scaleUpThreshold.endsWith('%') ? double(self.scaleUpThreshold.substring(0, size(self.scaleUpThreshold) - 1)) / 100.0 : double(self.scaleUpThreshold)) : 0.8) + 1e-12`,message="must not be above scaleUpThreshold; their defaults are 0.3 and 0.8",fieldPath=".scaleDownThreshold"
type ScalingConfig struct {
	// Type is step or percentage for the busy metric, queueDepth or step for the queue metric, and forecast
	// for Forecast.
	Type ScalingType `json:"type,omitempty"`
	// ScaleUpThreshold is the busy share at or above which the pool grows. Default: 0.8.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}|[0-9]{0,6}[.][0-9]{1,6})%?$`
	// +kubebuilder:validation:XValidation:rule=`(type(self) == string && self.endsWith('%') ? double(self.substring(0, size(self) - 1)) / 100.0 : double(self)) <= 1.0 && (type(self) == string || self >= 0)`,message="must be a share from 0 to 1, such as '0.75' or '75%'"
	ScaleUpThreshold *intstr.IntOrString `json:"scaleUpThreshold,omitempty"`
	// ScaleDownThreshold is the busy share below which the pool shrinks. Default: 0.3.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}|[0-9]{0,6}[.][0-9]{1,6})%?$`
	// +kubebuilder:validation:XValidation:rule=`(type(self) == string && self.endsWith('%') ? double(self.substring(0, size(self) - 1)) / 100.0 : double(self)) <= 1.0 && (type(self) == string || self >= 0)`,message="must be a share from 0 to 1, such as '0.75' or '75%'"
	ScaleDownThreshold *intstr.IntOrString `json:"scaleDownThreshold,omitempty"`
	// ScaleUpValue is the runners to add (step, default 1) or the factor to multiply by (percentage, default 1.3).
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}|[0-9]{0,6}[.][0-9]{1,6})%?$`
	// +kubebuilder:validation:XValidation:rule=`(type(self) == string && self.endsWith('%') ? double(self.substring(0, size(self) - 1)) / 100.0 : double(self)) > 0.0 && (type(self) == string || self < 1000000)`,message="must be a number above 0 and below a million, such as 2, '1.5' or '150%'"
	ScaleUpValue *intstr.IntOrString `json:"scaleUpValue,omitempty"`
	// ScaleDownValue is the runners to remove (step, default 1) or the factor to multiply by (percentage,
	// default 0.7). A factor above 1 divides.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}|[0-9]{0,6}[.][0-9]{1,6})%?$`
	// +kubebuilder:validation:XValidation:rule=`(type(self) == string && self.endsWith('%') ? double(self.substring(0, size(self) - 1)) / 100.0 : double(self)) > 0.0 && (type(self) == string || self < 1000000)`,message="must be a number above 0 and below a million, such as 2, '1.5' or '150%'"
	ScaleDownValue *intstr.IntOrString `json:"scaleDownValue,omitempty"`
	// Price is the idle runner-seconds that a forecast may spend to save one second of waiting. Default: 25.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`type(self) == string ? self.matches('^([0-9]{1,6}|[0-9]{0,6}[.][0-9]{1,6})$') : self >= 0 && self < 1000000`,message="must be a number from 0 to below a million, such as 25 or '2.5'"
	Price *intstr.IntOrString `json:"price,omitempty"`
}

// Schedule overrides a pool's limits during a window: recurring, with cron and duration, or fixed, with start and end.
//
// +kubebuilder:validation:XValidation:rule=`has(self.cron) ? has(self.duration) : has(self.start) && has(self.end) && !has(self.duration)`,message="needs either cron and duration, or start and end"
// +kubebuilder:validation:XValidation:rule=`has(self.cron) || !has(self.timeZone)`,message="is only for cron; start and end carry their own offset",fieldPath=".timeZone",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`!has(self.start) || !has(self.end) || timestamp(self.start) < timestamp(self.end)`,message="must be after start",fieldPath=".end"
// +kubebuilder:validation:XValidation:rule=`has(self.minRunners) || has(self.minTotalRunners) || has(self.maxRunners)`,message="must set minRunners, minTotalRunners or maxRunners"
// +kubebuilder:validation:XValidation:rule=`!has(self.minRunners) || !has(self.maxRunners) || self.minRunners <= self.maxRunners`,message="must not be above maxRunners",fieldPath=".minRunners"
// +kubebuilder:validation:XValidation:rule=`!has(self.minTotalRunners) || !has(self.maxRunners) || self.minTotalRunners <= self.maxRunners`,message="must not be above maxRunners",fieldPath=".minTotalRunners"
type Schedule struct {
	// Name appears in the pool's status while the window is open.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Cron has five fields, and says when a recurring window opens.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches('^ *[0-9*?/,-]+( +[0-9*?/,-]+){2}( +[0-9A-Za-z*?/,-]+){2} *$')`,message="must have five fields (minute, hour, day, month, weekday), such as '0 8 * * MON-FRI'"
	Cron string `json:"cron,omitempty"`
	// Duration is how long a recurring window stays open.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) > duration('0s')`,message="must be a duration above zero, such as 90s or 1h30m"
	Duration *metav1.Duration `json:"duration,omitempty"`
	// TimeZone is the IANA zone in which cron is read. Default: UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z][A-Za-z0-9_+/-]*$`
	TimeZone string `json:"timeZone,omitempty"`
	// Start is when a fixed window opens, in RFC 3339. With cron, no window opens before it.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$') && timestamp(self) >= timestamp('1970-01-01T00:00:00Z')`,message="must be a time in RFC 3339, such as 2030-01-31T08:00:00Z or 2030-01-31T09:00:00+01:00"
	Start string `json:"start,omitempty"`
	// End is when a fixed window closes, in RFC 3339. With cron, no window opens after it.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$') && timestamp(self) >= timestamp('1970-01-01T00:00:00Z')`,message="must be a time in RFC 3339, such as 2030-01-31T08:00:00Z or 2030-01-31T09:00:00+01:00"
	End string `json:"end,omitempty"`
	// MinRunners replaces the pool's minRunners.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MinRunners *int32 `json:"minRunners,omitempty"`
	// MinTotalRunners replaces the pool's minTotalRunners.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MinTotalRunners *int32 `json:"minTotalRunners,omitempty"`
	// MaxRunners replaces the pool's maxRunners.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MaxRunners *int32 `json:"maxRunners,omitempty"`
}
