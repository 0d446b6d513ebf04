package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"startline.dev/startline/pkg/core/usage"
)

// The history of usage is one ConfigMap for its journal, and one for each day.
const (
	usageJournal = "startline-usage"
	usageKey     = "usage.json.gz"
	// labelUsageDay holds a day's date.
	labelUsageDay = "startline.dev/usage-day"
)

// Usage is the stored history of usage, as of one reading of its journal.
type Usage struct {
	usage.Journal
	// Damage is why a stored object could not be decoded. Such an object counts as empty.
	Damage error

	client  *Client
	journal *corev1.ConfigMap
}

// ReadUsage reads the journal.
func (c *Client) ReadUsage(ctx context.Context, namespace string) (*Usage, error) {
	u := &Usage{client: c}
	var err error
	u.journal, err = u.read(ctx, namespace, usageJournal, &u.Journal)
	return u, err
}

func (u *Usage) read(ctx context.Context, namespace, name string, value any) (*corev1.ConfigMap, error) {
	object, err := Find(ctx, u.client.ConfigMaps(namespace), name)
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", name, err)
	}
	if object == nil {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, nil
	}
	u.decode(object, value)
	return object, nil
}

func (u *Usage) decode(object *corev1.ConfigMap, value any) {
	if err := usage.Decode(object.BinaryData[usageKey], value); err != nil {
		u.Damage = errors.Join(u.Damage, fmt.Errorf("ConfigMap %s: %w", object.Name, err))
	}
}

// PutConfigMap creates a ConfigMap that has no version, and else updates it if it is still as it was read.
func (c *Client) PutConfigMap(ctx context.Context, object *corev1.ConfigMap) (stored *corev1.ConfigMap, err error) {
	if object.ResourceVersion == "" {
		stored, err = c.ConfigMaps(object.Namespace).Create(ctx, object, metav1.CreateOptions{})
	} else {
		stored, err = c.ConfigMaps(object.Namespace).Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing ConfigMap %s: %w", object.Name, err)
	}
	return stored, nil
}

// Save writes the journal, and fails if another has since it was read.
func (u *Usage) Save(ctx context.Context) error {
	data, err := usage.Encode(u.Journal)
	if err != nil {
		return err
	}
	u.journal.BinaryData = map[string][]byte{usageKey: data}
	stored, err := u.client.PutConfigMap(ctx, u.journal)
	if err == nil {
		u.journal = stored
	}
	return err
}

// Flush adds the pending rows to their days, and once a day deletes the days that are too old.
func (u *Usage) Flush(ctx context.Context, now time.Time) error {
	if u.journal.ResourceVersion == "" || len(u.Pending) == 0 && u.PrunedOn >= usage.DayOf(now) {
		return nil
	}
	for _, date := range u.PendingDays() {
		var day usage.Day
		object, err := u.read(ctx, u.journal.Namespace, usageJournal+"-"+date, &day)
		if err != nil {
			return err
		}
		if !day.Take(date, &u.Journal) {
			continue
		}
		data, err := day.Encode()
		if err != nil {
			return err
		}
		object.BinaryData = map[string][]byte{usageKey: data}
		metav1.SetMetaDataLabel(&object.ObjectMeta, labelUsageDay, date)
		if _, err := u.client.PutConfigMap(ctx, object); err != nil {
			return err
		}
	}
	if u.PrunedOn < usage.DayOf(now) {
		if err := u.prune(ctx, usage.DayOf(now.Add(-usage.Retention))); err != nil {
			return err
		}
	}
	u.Pending, u.PrunedOn = nil, usage.DayOf(now)
	return u.Save(ctx)
}

func (u *Usage) prune(ctx context.Context, first string) error {
	client, err := metadata.NewForConfigAndClient(u.client.Config, u.client.HTTP)
	if err != nil {
		return err
	}
	var errs []error
	days := client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(u.journal.Namespace)
	err = Each(ctx, days, labelUsageDay, func(day *metav1.PartialObjectMetadata) {
		if day.Labels[labelUsageDay] < first {
			errs = append(errs, IgnoreNotFound(days.Delete(ctx, day.Name, metav1.DeleteOptions{})))
		}
	})
	return errors.Join(append(errs, err)...)
}

// Rows reads every day, with the pending rows added.
func (u *Usage) Rows(ctx context.Context) (rows []usage.Row, err error) {
	days := map[string]*usage.Day{}
	for _, date := range u.PendingDays() {
		days[date] = &usage.Day{}
	}
	err = Each(ctx, u.client.ConfigMaps(u.journal.Namespace), labelUsageDay, func(object *corev1.ConfigMap) {
		day := &usage.Day{}
		u.decode(object, day)
		days[object.Labels[labelUsageDay]] = day
	})
	for date, day := range days {
		day.Take(date, &u.Journal)
		rows = append(rows, day.Rows...)
	}
	return rows, err
}

// Current tells whether the journal is still as it was read, so that whatever was read since agrees with it.
func (u *Usage) Current(ctx context.Context) (bool, error) {
	again, err := u.client.ReadUsage(ctx, u.journal.Namespace)
	return err == nil && again.Batch == u.Batch, err
}
