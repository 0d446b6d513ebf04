package record

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestTimesAreGitHubsWhenTheNewsIsLate(t *testing.T) {
	own := v1alpha1.JobTimes{CreatedAt: new(metav1.NewTime(second(0))), StartedAt: new(metav1.NewTime(second(10))), CompletedAt: new(metav1.NewTime(second(100)))}
	for name, c := range map[string]struct {
		// heard is 0 for news that never came.
		heard, want [3]int
		recovered   bool
	}{
		"prompt webhooks":     {[3]int{1, 11, 101}, [3]int{1, 11, 101}, false},
		"no webhooks":         {[3]int{5, 60, 123}, [3]int{0, 10, 100}, true},
		"a lost start":        {[3]int{1, 0, 101}, [3]int{1, 10, 101}, false},
		"a wait for approval": {[3]int{8, 11, 101}, [3]int{8, 11, 101}, false},
	} {
		job := &v1alpha1.WorkflowJob{}
		for i, update := range []JobUpdate{{Phase: v1alpha1.JobQueued}, {Phase: v1alpha1.JobStarted, Runner: "a"}, {Phase: v1alpha1.JobDone, Runner: "a"}} {
			if update.Times, update.Recovered = own, c.recovered; c.heard[i] > 0 {
				Advance(job, update, second(c.heard[i]))
			}
		}
		queued, started, ended := Times(job)
		if got := [3]time.Time{queued, started, ended}; got != [3]time.Time{second(c.want[0]), second(c.want[1]), second(c.want[2])} {
			t.Errorf("%s: got %v, want the seconds %v", name, got, c.want)
		}
	}
}
