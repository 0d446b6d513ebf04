package listening

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestAListenerThatHasStoppedIsToldFromOneThatIsStartingOrMoving(t *testing.T) {
	now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	const s, never = time.Second, -1
	for name, c := range map[string]struct {
		age, polled, renewed time.Duration
		reported             bool
		want                 string
	}{
		"a new pool":             {age: 20 * s, polled: never, renewed: never},
		"never taken up":         {age: 90 * s, polled: never, renewed: never, want: "No replica"},
		"polling":                {age: time.Hour, polled: 110 * s, renewed: 3 * s},
		"between two replicas":   {age: time.Hour, polled: 70 * s, renewed: never},
		"shut down":              {age: time.Hour, polled: 130 * s, renewed: never, want: "No replica"},
		"killed":                 {age: time.Hour, polled: 70 * s, renewed: 70 * s, want: "No replica"},
		"alive, and stuck":       {age: time.Hour, polled: 400 * s, renewed: 3 * s, want: "five minutes"},
		"alive, and has said so": {age: time.Hour, polled: never, renewed: 3 * s, reported: true},
	} {
		pool := &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Name: "linux", UID: "abcde", CreationTimestamp: metav1.NewTime(now.Add(-c.age))}}
		if c.reported {
			pool.Status.ScaleSet = &v1alpha1.ScaleSetStatus{Problem: &v1alpha1.Problem{Reason: v1alpha1.ScaleSetInUse}}
		}
		state, leases := &State{Holder: "replica"}, map[string]*coordinationv1.Lease{LeaseName(pool): {}}
		if c.polled != never {
			state.PolledAt = now.Add(-c.polled)
		}
		if state.WriteTo(leases[LeaseName(pool)]); c.renewed != never {
			leases["replica"] = ReplicaLease("replica", now.Add(-c.renewed))
		}
		got := PollingOf(pool, leases, now)
		if (got.Problem == nil) != (c.want == "") || got.Problem != nil && !strings.Contains(got.Problem.Cause, c.want) || !got.At.Equal(state.PolledAt) {
			t.Errorf("%s: got %s and %+v", name, got.At, got.Problem)
		}
	}
}
