package scaling

import (
	"cmp"
	"math/big"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
)

// policy is a pool's metrics and schedules, ready to use. A typing mistake must not strand jobs, so a
// metric that cannot be read falls back to queue depth, and such a schedule is left out.
type policy struct {
	metrics   []*metric
	windows   []*window
	policyErr error
}

// Check reports the first of a pool's metrics and schedules that cannot be used, and names the field.
func Check(pool *v1alpha1.RunnerPool) error { return readPolicy(pool).policyErr }

func readPolicy(pool *v1alpha1.RunnerPool) policy {
	var p policy
	for i, spec := range pool.Spec.Metrics {
		spec.RepositoryNames = placement.WithRenames(pool, spec.RepositoryNames)
		m, err := readMetric(spec, field.NewPath("spec", "metrics").Index(i))
		if err != nil {
			m, p.policyErr = &metric{style: styles[0], repositories: spec.RepositoryNames}, cmp.Or(p.policyErr, err)
		}
		p.metrics = append(p.metrics, m)
	}
	if len(p.metrics) == 0 {
		p.metrics = []*metric{{style: styles[0]}}
	}
	for i := range pool.Spec.Schedules {
		w, err := readWindow(&pool.Spec.Schedules[i], field.NewPath("spec", "schedules").Index(i))
		if err != nil {
			p.policyErr = cmp.Or(p.policyErr, err)
			continue
		}
		p.windows = append(p.windows, w)
	}
	return p
}

// stepped tells whether the next target depends on the last one.
func (p policy) stepped() bool {
	return slices.ContainsFunc(p.metrics, func(m *metric) bool { return m.stepped })
}

func readMetric(spec v1alpha1.Metric, path *field.Path) (*metric, error) {
	config := cmp.Or(spec.ScalingConfig, &v1alpha1.ScalingConfig{})
	style, err := findStyle(spec.Type, config.Type, path)
	if err != nil {
		return nil, err
	}
	m := &metric{style: style, repositories: spec.RepositoryNames}
	path = path.Child("scalingConfig")
	var errs [5]error
	m.upThreshold, errs[0] = shares.read(config.ScaleUpThreshold, defaultUpThreshold, path.Child("scaleUpThreshold"))
	m.downThreshold, errs[1] = shares.read(config.ScaleDownThreshold, defaultDownThreshold, path.Child("scaleDownThreshold"))
	m.up, errs[2] = style.amounts.read(config.ScaleUpValue, style.amounts.up, path.Child("scaleUpValue"))
	m.down, errs[3] = style.amounts.read(config.ScaleDownValue, style.amounts.down, path.Child("scaleDownValue"))
	m.price, errs[4] = prices.read(config.Price, big.NewRat(DefaultPrice, 1), path.Child("price"))
	return m, cmp.Or(errs[:]...)
}

func findStyle(metric v1alpha1.MetricType, scaling v1alpha1.ScalingType, path *field.Path) (style, error) {
	var allowed []v1alpha1.ScalingType
	for _, s := range styles {
		if s.metric != metric {
			continue
		}
		if scaling == "" || scaling == s.scaling {
			return s, nil
		}
		allowed = append(allowed, s.scaling)
	}
	if allowed == nil {
		return style{}, field.NotSupported(path.Child("type"), metric, []v1alpha1.MetricType{v1alpha1.MetricBusyPercentage, v1alpha1.MetricQueue, v1alpha1.MetricForecast})
	}
	return style{}, field.NotSupported(path.Child("scalingConfig", "type"), scaling, allowed)
}
