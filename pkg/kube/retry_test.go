package kube

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestRetryReportsAnAttemptThatRanOutOfTime(t *testing.T) {
	err := Retry(wait.Backoff{Steps: 3}, func(error) bool { return false }, func() error { return fmt.Errorf("writing: %w", context.DeadlineExceeded) })
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the error is %v", err)
	}
}
