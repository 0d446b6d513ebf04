package sweep

import (
	"context"
	"fmt"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"startline.dev/startline/pkg/kube"
)

const (
	// DeadLetterLease holds the count of dead letters, which must outlive the process that counts them.
	DeadLetterLease       = "startline-dead-letters"
	annotationDeadLetters = "startline.dev/dead-letters"
)

// DeadLetters reads the count from the Lease.
func DeadLetters(lease *coordinationv1.Lease) int64 {
	count, _ := strconv.ParseInt(lease.Annotations[annotationDeadLetters], 10, 64)
	return count
}

// CountDeadLetter counts an event that ran out of retries. What it was to do, a sweep will find.
func (s *Sweeper) CountDeadLetter(ctx context.Context) error {
	s.deadLetters.Add(1)
	return s.runs.Do(ctx, DeadLetterLease, func(ctx context.Context) error {
		added := s.deadLetters.Swap(0)
		if added == 0 {
			return nil
		}
		raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
		if err := retry.OnError(retry.DefaultBackoff, raced, func() error { return s.addDeadLetters(ctx, added) }); err != nil {
			return fmt.Errorf("counting dead letters: %w", err)
		}
		return nil
	})
}

func (s *Sweeper) addDeadLetters(ctx context.Context, added int64) error {
	client := s.Kube.Leases(s.SystemNamespace)
	lease, err := kube.Find(ctx, client, DeadLetterLease)
	if err != nil {
		return err
	}
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: DeadLetterLease}}
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationDeadLetters, strconv.FormatInt(DeadLetters(lease)+added, 10))
	if lease.ResourceVersion == "" {
		_, err = client.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = client.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}
