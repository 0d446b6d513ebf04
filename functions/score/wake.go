package score

import (
	"context"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
)

// secretComing is false if the runner needs no Secret any more, or gets it only from a later attempt,
// which sees the pod on its node and wakes it. The pool may be nil.
func secretComing(runner *record.Runner, pool *placement.Pool, now time.Time) bool {
	if pool != nil && pool.Status.Access != nil && runner.Phase == v1alpha1.RunnerRequested {
		if until := pool.Status.Access.RateLimitedUntil; until != nil && until.After(now.Add(bus.MaxHold)) {
			return false
		}
	}
	// A refusal of the pod is over, now that there is one.
	return runner.Pending() && (!runner.Blocked() || runner.Waiting == record.QuotaExceeded || runner.Waiting == record.PodRefused || runner.Waiting.Transient())
}

// wakeOnSecret holds the event until the runner's Secret exists, because the kubelet reports its
// miss only once. If that takes longer, provision will have seen the pod on its node, and wakes it.
func (s *Scorer) wakeOnSecret(ctx context.Context, ref events.Ref) error {
	waiting := s.Clock.NewTimer(bus.MaxHold)
	defer waiting.Stop()
	var next time.Time
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		runner := s.cache.runners[ref.Namespace].Get(ref.Name)
		if runner != nil && !secretComing(runner, s.cache.Pool(runner.PoolRef()), s.Clock.Now()) {
			return nil
		}
		if runner != nil && runner.Phase == v1alpha1.RunnerStarting && !s.Clock.Now().Before(next) {
			var err error
			if next, err = s.tryWake(ctx, ref); err != nil || next.IsZero() {
				return err
			}
		}
		select {
		case <-s.Closing:
			return nil
		case <-ctx.Done():
			return nil
		case <-waiting.C():
			return nil
		case <-s.Clock.After(pause):
		}
	}
}

// tryWake gives the time to try again, or zero if no more is to be done. It reads the pod, because
// a wake is itself a change to the pod, and so brings another event.
func (s *Scorer) tryWake(ctx context.Context, ref events.Ref) (next time.Time, err error) {
	now := s.Clock.Now()
	pod, err := kube.Find(ctx, s.Kube.Pods(ref.Namespace), ref.Name)
	if pod == nil || !podstate.Read(pod, now).MissedSecret {
		return time.Time{}, err
	}
	if next, allowed := kube.NextWake(pod); !allowed || next.After(now) {
		return next, nil
	}
	secret, err := kube.Find(ctx, s.Kube.Secrets(ref.Namespace), ref.Name)
	if secret == nil {
		return now, err
	}
	return time.Time{}, s.Kube.WakePodAgain(ctx, pod, now)
}
