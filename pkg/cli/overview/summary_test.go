package overview

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestWaitCountsThePoolsOwnRecentJobs(t *testing.T) {
	records := &Records{Now: time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)}
	add := func(runner string, ago, waited time.Duration) {
		started := records.Now.Add(-ago)
		records.Jobs = append(records.Jobs, &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{
			Runner: runner, StartedAt: &metav1.MicroTime{Time: started}, QueuedAt: &metav1.MicroTime{Time: started.Add(-waited)},
		}})
	}
	for seconds := range 40 {
		add("linux-abcde-1", time.Minute, time.Duration(40-seconds)*time.Second)
	}
	add("linux-abcde-2", WaitWindow+time.Second, time.Hour)
	// The news of this job's start was lost, so its run time is no wait.
	add("linux-abcde-3", time.Minute, time.Hour)
	records.Jobs[len(records.Jobs)-1].Status.DoneAt = records.Jobs[len(records.Jobs)-1].Status.StartedAt
	add("other-abcde-1", time.Minute, time.Hour)

	got := records.Summarise(&v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Name: "linux", UID: "abcde"}}).Wait
	if want := (Wait{Jobs: 40, P50: 20, P95: 38, Max: 40}); got == nil || *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
