package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneLaterRunServesAllWhoAskedDuringARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string]
		var runs atomic.Int32
		second := errors.New("the second run")
		work := func(context.Context) error {
			time.Sleep(time.Second)
			if runs.Add(1) == 2 {
				return second
			}
			return nil
		}
		var callers sync.WaitGroup
		ask := func(want error) {
			callers.Go(func() {
				if err := group.Do(t.Context(), "pool", work); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
			synctest.Wait()
		}
		ask(nil)
		for range 10 {
			ask(second)
		}
		callers.Wait()
		synctest.Wait()
		if runs.Load() != 2 || len(group.next) != 0 {
			t.Errorf("%d runs left %d keys behind, want 2 and none", runs.Load(), len(group.next))
		}
	})
}

func TestARunOutlivesItsCallerUntilTheTimeoutAndHoldsUpNoOtherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string]
		start, ended := time.Now(), make(chan time.Duration)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := group.Do(ctx, "slow", func(ctx context.Context) error {
			<-ctx.Done()
			ended <- time.Since(start)
			return nil
		})
		other := group.Do(t.Context(), "other", func(context.Context) error { return nil })
		if !errors.Is(err, context.DeadlineExceeded) || other != nil || time.Since(start) != time.Second {
			t.Errorf("got %v and %v after %s", err, other, time.Since(start))
		}
		if took := <-ended; took != Timeout {
			t.Errorf("the run ended after %s, want %s", took, Timeout)
		}
	})
}

func TestEachKeepsToItsLimitAndGoesOnAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, failure := time.Now(), errors.New("failed")
		err := Each(t.Context(), 2, []error{failure, nil, nil, nil, nil, nil}, func(err error) error {
			time.Sleep(time.Second)
			return err
		})
		if !errors.Is(err, failure) || time.Since(start) != 3*time.Second {
			t.Errorf("got %v after %s, want the failure after three rounds", err, time.Since(start))
		}
	})
}

func TestEachSaysWhenItWasCutShort(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	err := Each(ctx, 1, make([]int, 100), func(int) error {
		calls++
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) || calls > 2 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
