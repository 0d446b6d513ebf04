package arcimport

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// The extremes that the API takes as a scalingConfig's values.
const (
	leastFactor = "0.000001"
	mostStep    = "999999"
)

func (c *conversion) readMetrics(spec *fields, webhook bool) {
	pool := &c.pool.Spec
	metrics := spec.objects("metrics")
	for _, metric := range metrics {
		switch take[v1alpha1.MetricType](metric, "type") {
		case v1alpha1.MetricBusyPercentage:
			pool.Metrics = append(pool.Metrics, busyMetrics(metric)...)
		case v1alpha1.MetricQueue:
			pool.Metrics = append(pool.Metrics, c.queueMetric(metric))
		default:
			metric.note(Missing, "type", "must be %s or %s", v1alpha1.MetricBusyPercentage, v1alpha1.MetricQueue)
		}
	}
	switch {
	case len(metrics) == 0 && !webhook:
		spec.note(Changed, "metrics", "with no metric or trigger ARC stays at its minimum, but the pool grows with the queue; lower maxRunners to prevent that")
	case len(metrics) > 0 && webhook:
		wholeQueue := func(m v1alpha1.Metric) bool { return m.Type == v1alpha1.MetricQueue && len(m.RepositoryNames) == 0 }
		if !slices.ContainsFunc(pool.Metrics, wholeQueue) {
			pool.Metrics = append(pool.Metrics, v1alpha1.Metric{Type: v1alpha1.MetricQueue})
		}
		spec.note(Changed, "scaleUpTriggers", "becomes the queue metric; the largest wish wins, where ARC adds reservations to a metric's. For spare runners, set minRunners")
	case len(metrics) > 1:
		spec.note(Changed, "metrics", "the largest wish wins, where ARC asks the second metric only if the first wants no runner; remove one for slower growth")
	}
}

var busyKeys = []string{"scaleUpThreshold", "scaleDownThreshold", "scaleUpFactor", "scaleDownFactor", "scaleUpAdjustment", "scaleDownAdjustment"}

func (c *conversion) queueMetric(f *fields) v1alpha1.Metric {
	f.drop("ARC reads it only for PercentageRunnersBusy; to grow by steps, set scalingConfig", busyKeys...)
	if c.scope.Repository != "" {
		f.drop("a repository's pool counts its own jobs, as in ARC; nothing to do", "repositoryNames")
	}
	return v1alpha1.Metric{Type: v1alpha1.MetricQueue, RepositoryNames: take[[]string](f, "repositoryNames"), ScalingConfig: readScalingConfig(f)}
}

func busyMetrics(f *fields) []v1alpha1.Metric {
	f.drop("ARC ignores it for this metric; to confine the pool, set repositories", "repositoryNames")
	if config := readScalingConfig(f); config != nil {
		if config.ScaleUpThreshold == nil {
			config.ScaleUpThreshold = amount(number(f, "scaleUpThreshold"))
		}
		if config.ScaleDownThreshold == nil {
			config.ScaleDownThreshold = amount(number(f, "scaleDownThreshold"))
		}
		f.drop("scalingConfig wins; move the value there if it was meant", busyKeys...)
		return []v1alpha1.Metric{{Type: v1alpha1.MetricBusyPercentage, ScalingConfig: config}}
	}

	upThreshold, downThreshold := number(f, "scaleUpThreshold"), number(f, "scaleDownThreshold")
	metric := func(kind v1alpha1.ScalingType, up, down string) v1alpha1.Metric {
		return v1alpha1.Metric{Type: v1alpha1.MetricBusyPercentage, ScalingConfig: &v1alpha1.ScalingConfig{
			Type: kind, ScaleUpThreshold: amount(upThreshold), ScaleDownThreshold: amount(downThreshold), ScaleUpValue: amount(up), ScaleDownValue: amount(down),
		}}
	}
	upStep, upFactor := direction(f, "scaleUp")
	downStep, downFactor := direction(f, "scaleDown")
	if factor, _ := strconv.ParseFloat(downFactor, 64); factor > 1 {
		f.note(Changed, "scaleDownFactor", "above 1 it divides, where ARC would grow an idle pool; check that this is what you mean")
	} else if downFactor == "0" {
		downFactor = leastFactor
	}
	switch {
	case upStep == "" && downStep == "":
		return []v1alpha1.Metric{metric(v1alpha1.ScalingPercentage, upFactor, downFactor)}
	case upStep != "" && downStep != "":
		return []v1alpha1.Metric{metric(v1alpha1.ScalingStep, upStep, downStep)}
	}
	f.notes.add(Changed, f.self(), "a step one way and a factor the other become two metrics; the largest wish wins, so each has an extreme value in the direction that it leaves to the other")
	if upStep != "" {
		return []v1alpha1.Metric{metric(v1alpha1.ScalingStep, upStep, mostStep), metric(v1alpha1.ScalingPercentage, "1", downFactor)}
	}
	return []v1alpha1.Metric{metric(v1alpha1.ScalingPercentage, upFactor, leastFactor), metric(v1alpha1.ScalingStep, "1", downStep)}
}

// direction reads the adjustment and the factor that start with a prefix. To ARC, an adjustment of 0 is none.
func direction(f *fields, prefix string) (step, factor string) {
	step, factor = number(f, prefix+"Adjustment"), number(f, prefix+"Factor")
	if step == "0" {
		step = ""
	}
	if step != "" && factor != "" {
		f.note(Missing, prefix+"Adjustment", "cannot be set together with %sFactor, in ARC either; remove one", prefix)
	}
	return step, factor
}

func readScalingConfig(metric *fields) *v1alpha1.ScalingConfig {
	if !metric.has("scalingConfig") {
		metric.ignore("scalingConfig")
		return nil
	}
	f := metric.object("scalingConfig")
	return &v1alpha1.ScalingConfig{
		Type:             take[v1alpha1.ScalingType](f, "type"),
		ScaleUpThreshold: amount(number(f, "scaleUpThreshold")), ScaleDownThreshold: amount(number(f, "scaleDownThreshold")),
		ScaleUpValue: amount(number(f, "scaleUpValue")), ScaleDownValue: amount(number(f, "scaleDownValue")),
	}
}

// number reads a number, quoted or not, and spells it as the API wants it. It is empty if there is none.
func number(f *fields, key string) string {
	written := strings.TrimSpace(strings.Trim(string(f.raw(key)), `"`))
	if written == "" {
		return ""
	}
	digits := strings.TrimSuffix(written, "%")
	value, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.IsNaN(value) || value < 0 || value >= mostRunners {
		f.note(Missing, key, "must be a number from 0 to %s", mostStep)
		return ""
	}
	const precision = 1e6
	return strconv.FormatFloat(math.Round(value*precision)/precision, 'f', -1, 64) + written[len(digits):]
}

func amount(number string) *intstr.IntOrString {
	if number == "" {
		return nil
	}
	return new(intstr.FromString(number))
}
