package kube

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/core/forecast"
	"startline.dev/startline/pkg/events"
)

const (
	// LabelForecast selects the ConfigMaps that hold the pools' forecast histories.
	LabelForecast  = "startline.dev/forecast"
	forecastPrefix = "startline-forecast."
	forecastKey    = "history.json"
)

// Forecast is a pool's history, with the ConfigMap that holds it.
type Forecast struct {
	metav1.ObjectMeta
	*forecast.History
	Pool events.Ref
}

// ForecastName names a pool's ConfigMap. A namespace has no dot in its name, so the pool can be read back.
func ForecastName(pool events.Ref) string { return forecastPrefix + pool.Namespace + "." + pool.Name }

// ParseForecast gives an empty history for one that cannot be read, which the pool then learns anew.
func ParseForecast(object *corev1.ConfigMap) *Forecast {
	f := &Forecast{ObjectMeta: object.ObjectMeta}
	f.Pool.Namespace, f.Pool.Name, _ = strings.Cut(strings.TrimPrefix(object.Name, forecastPrefix), ".")
	var err error
	if f.History, err = forecast.Decode([]byte(object.Data[forecastKey])); err != nil {
		f.History = &forecast.History{}
	}
	return f
}

// ListForecasts reads the stored histories, by pool.
func (c *Client) ListForecasts(ctx context.Context, namespace string) (map[events.Ref]*Forecast, error) {
	all := map[events.Ref]*Forecast{}
	return all, Each(ctx, c.ConfigMaps(namespace), LabelForecast, func(object *corev1.ConfigMap) {
		f := ParseForecast(object)
		all[f.Pool] = f
	})
}

// PutForecast stores a history, unless another has been since it was read.
func (c *Client) PutForecast(ctx context.Context, namespace string, f *Forecast) error {
	data, err := f.Encode()
	if err != nil {
		return err
	}
	object := &corev1.ConfigMap{ObjectMeta: f.ObjectMeta, Data: map[string]string{forecastKey: string(data)}}
	object.Namespace, object.Name = namespace, ForecastName(f.Pool)
	metav1.SetMetaDataLabel(&object.ObjectMeta, LabelForecast, "history")
	_, err = c.PutConfigMap(ctx, object)
	return err
}
