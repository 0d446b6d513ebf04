package kube

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// Getter is the part of a typed client that reads one object.
type Getter[O any] interface {
	Get(context.Context, string, metav1.GetOptions) (*O, error)
}

// Find reads an object from the API server; it is nil if there is none.
func Find[O any](ctx context.Context, client Getter[O], name string) (*O, error) {
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return object, nil
}

// IgnoreNotFound is for calls that have their way if the object is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Each visits the objects that match a label selector, as the API server has them now. It reads a
// page at a time, so that memory depends on what visit keeps.
func Each[O Object, L runtime.Object](ctx context.Context, client Lister[L], selector string, visit func(O)) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: 500}
	for {
		list, err := client.List(ctx, options)
		if err != nil {
			return fmt.Errorf("listing %T: %w", *new(O), err)
		}
		err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
			item.(O).SetManagedFields(nil)
			visit(item.(O))
			return nil
		})
		if options.Continue = any(list).(metav1.ListInterface).GetContinue(); err != nil || options.Continue == "" {
			return err
		}
	}
}

// ListPools reads the pools of some namespaces.
func (c *Client) ListPools(ctx context.Context, namespaces ...string) ([]*v1alpha1.RunnerPool, error) {
	var pools []*v1alpha1.RunnerPool
	for _, namespace := range namespaces {
		if err := Each(ctx, c.Pools(namespace), "", func(pool *v1alpha1.RunnerPool) { pools = append(pools, pool) }); err != nil {
			return nil, err
		}
	}
	return pools, nil
}

// ListRunners reads the runners that match a label selector.
func (c *Client) ListRunners(ctx context.Context, namespace, selector string) ([]*record.Runner, error) {
	var runners []*record.Runner
	err := Each(ctx, c.Runners(namespace), selector, func(object *v1alpha1.EphemeralRunner) {
		runners = append(runners, record.ParseRunner(object))
	})
	return runners, err
}

// ListJobs reads the jobs that match a label selector.
func (c *Client) ListJobs(ctx context.Context, namespace, selector string) ([]*v1alpha1.WorkflowJob, error) {
	var jobs []*v1alpha1.WorkflowJob
	err := Each(ctx, c.Jobs(namespace), selector, func(job *v1alpha1.WorkflowJob) { jobs = append(jobs, job) })
	return jobs, err
}

// ListQuotas reads the RunnerQuotas of a namespace.
func (c *Client) ListQuotas(ctx context.Context, namespace string) ([]*v1alpha1.RunnerQuota, error) {
	var quotas []*v1alpha1.RunnerQuota
	err := Each(ctx, c.Quotas(namespace), "", func(quota *v1alpha1.RunnerQuota) { quotas = append(quotas, quota) })
	return quotas, err
}

// FindRunner reads a runner from the API server; it is nil if there is none.
func (c *Client) FindRunner(ctx context.Context, ref events.Ref) (*record.Runner, error) {
	object, err := Find(ctx, c.Runners(ref.Namespace), ref.Name)
	if object == nil {
		return nil, err
	}
	return record.ParseRunner(object), nil
}

// CachedRunner reads a runner from the API server's cache, which spares etcd a read and may be a
// moment behind. It is nil if that fails.
func (c *Client) CachedRunner(ctx context.Context, ref events.Ref) *record.Runner {
	object, err := c.Runners(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{ResourceVersion: "0"})
	if err != nil {
		return nil
	}
	return record.ParseRunner(object)
}

// CreateRunner stores a new record.
func (c *Client) CreateRunner(ctx context.Context, runner *record.Runner) (*record.Runner, error) {
	object, err := c.Runners(runner.Namespace).Create(ctx, runner.Object(), metav1.CreateOptions{FieldValidation: metav1.FieldValidationIgnore})
	if err != nil {
		return nil, err
	}
	return record.ParseRunner(object), nil
}

// RestoreRunner puts back a deleted record, from what is still known of it. It comes back as Retiring:
// its pod may be running a job, so it must hold a slot until reap has looked.
func (c *Client) RestoreRunner(ctx context.Context, known record.Runner, now time.Time) (*record.Runner, error) {
	known.ObjectMeta = metav1.ObjectMeta{Namespace: known.Namespace, Name: known.Name}
	known.Retire(record.RecordLost, "its record was deleted", now)
	restored, err := c.CreateRunner(ctx, &known)
	if err != nil {
		return nil, fmt.Errorf("restoring the record of runner %s: %w", known.Name, err)
	}
	return restored, nil
}

// untracked makes the API server stop tracking who owns which field of a record, which is a tenth of its work.
var untracked = []metav1.ManagedFieldsEntry{{}}

// UpdateRunner stores a runner, if its record is still as it was read.
func (c *Client) UpdateRunner(ctx context.Context, runner *record.Runner) (*record.Runner, error) {
	object := runner.Object()
	object.ManagedFields = untracked
	object, err := c.Runners(runner.Namespace).Update(ctx, object, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationIgnore})
	if err != nil {
		return nil, err
	}
	return record.ParseRunner(object), nil
}

// ChangeRunner applies change to a copy of the runner and stores it, if change reports a difference.
// If the record has moved on, it starts again from the API server's. It gives the runner as it then
// is, or nil if the record is gone.
func (c *Client) ChangeRunner(ctx context.Context, runner *record.Runner, change func(*record.Runner) bool) (*record.Runner, error) {
	for uid := runner.UID; runner != nil && runner.UID == uid; {
		changed := *runner
		if !change(&changed) {
			return runner, nil
		}
		stored, err := c.UpdateRunner(ctx, &changed)
		if !apierrors.IsConflict(err) {
			return stored, IgnoreNotFound(err)
		}
		if runner, err = c.FindRunner(ctx, runner.Ref()); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// UpdateJob stores a job, if its record is still as it was read.
func (c *Client) UpdateJob(ctx context.Context, job *v1alpha1.WorkflowJob) (*v1alpha1.WorkflowJob, error) {
	job.ManagedFields = untracked
	return c.Jobs(job.Namespace).Update(ctx, job, metav1.UpdateOptions{})
}

// ChangePoolStatus is ChangeRunner for a pool's status. A pool that is gone is no error.
func (c *Client) ChangePoolStatus(ctx context.Context, pool *v1alpha1.RunnerPool, change func(*v1alpha1.RunnerPool) bool) error {
	client := c.Pools(pool.Namespace)
	for uid := pool.UID; pool != nil && pool.UID == uid; {
		changed := pool.DeepCopy()
		if !change(changed) {
			return nil
		}
		_, err := client.UpdateStatus(ctx, changed, metav1.UpdateOptions{})
		if !apierrors.IsConflict(err) {
			return IgnoreNotFound(err)
		}
		if pool, err = Find(ctx, client, pool.Name); err != nil {
			return err
		}
	}
	return nil
}

// StoreAccess puts the outcome of checking a pool in its status, unless it is there or the spec has changed.
func (c *Client) StoreAccess(ctx context.Context, pool *v1alpha1.RunnerPool, access *v1alpha1.Access) error {
	return c.ChangePoolStatus(ctx, pool, func(current *v1alpha1.RunnerPool) bool {
		differs := current.Generation == pool.Generation && !equality.Semantic.DeepEqual(current.Status.Access, access)
		current.Status.Access = access
		return differs
	})
}

// DeleteUnchanged are the options that delete an object only if it is still as it was read.
func DeleteUnchanged(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}
