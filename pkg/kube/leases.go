package kube

import (
	"context"
	"fmt"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// The count of dead letters is in a Lease, because it must outlive the process that counts them.
const (
	deadLetterLease       = "startline-dead-letters"
	annotationDeadLetters = "startline.dev/dead-letters"
)

// ChangeLease applies change to a Lease, which it creates if there is none. change may run more than once.
func (c *Client) ChangeLease(ctx context.Context, namespace, name string, change func(*coordinationv1.Lease)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return Retry(retry.DefaultRetry, raced, func() error {
		lease, err := Find(ctx, c.Leases(namespace), name)
		if lease != nil {
			change(lease)
			_, err = c.Leases(namespace).Update(ctx, lease, metav1.UpdateOptions{})
		} else if err == nil {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
			change(lease)
			_, err = c.Leases(namespace).Create(ctx, lease, metav1.CreateOptions{})
		}
		return err
	})
}

// AddDeadLetters raises the count of events that ran out of retries.
func (c *Client) AddDeadLetters(ctx context.Context, namespace string, added int64) error {
	return c.ChangeLease(ctx, namespace, deadLetterLease, func(lease *coordinationv1.Lease) {
		count, _ := strconv.ParseInt(lease.Annotations[annotationDeadLetters], 10, 64)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationDeadLetters, strconv.FormatInt(count+added, 10))
	})
}

// DeadLetters reads that count, with no other right than to list Leases.
func (c *Client) DeadLetters(ctx context.Context, namespace string) (count int64, _ error) {
	list, err := c.Leases(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + deadLetterLease})
	if err != nil {
		return 0, fmt.Errorf("reading the count of dead letters: %w", err)
	}
	for _, lease := range list.Items {
		count, _ = strconv.ParseInt(lease.Annotations[annotationDeadLetters], 10, 64)
	}
	return count, nil
}
