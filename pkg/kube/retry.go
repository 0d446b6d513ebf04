package kube

import (
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// Retry gives the error of the last attempt. retry.OnError alone reports success when an attempt
// fails because its context has ended.
func Retry(backoff wait.Backoff, retriable func(error) bool, attempt func() error) (err error) {
	_ = retry.OnError(backoff, retriable, func() error {
		err = attempt()
		return err
	})
	return err
}
