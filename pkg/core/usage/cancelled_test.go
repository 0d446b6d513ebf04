package usage

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestWhichCancelledJobsAreAnnounced(t *testing.T) {
	set := &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "set"}}
	set.Spec.GitHub.ScaleSet = &v1alpha1.ScaleSet{}
	cancelled := func(pool, setJob, runner string) *v1alpha1.WorkflowJob {
		job := jobOn(runner, 0, 0, 40)
		job.Spec.ScaleSetJob, job.Status.Pool, job.Status.Conclusion, job.Status.StartedAt = setJob, pool, "cancelled", nil
		return job
	}
	again := jobOn("set-abcde-1", 40, 50, 60)
	again.Spec.ScaleSetJob = "second"
	for name, c := range map[string]struct {
		jobs      []*v1alpha1.WorkflowJob
		now, want int
	}{
		"in a pool's queue":          {[]*v1alpha1.WorkflowJob{cancelled("ci/linux", "", "")}, 41, 1},
		"on a runner":                {[]*v1alpha1.WorkflowJob{cancelled("ci/linux", "", "linux-abcde-1")}, 400, 0},
		"in no pool":                 {[]*v1alpha1.WorkflowJob{cancelled("", "", "")}, 400, 0},
		"in a set, just now":         {[]*v1alpha1.WorkflowJob{cancelled("ci/set", "first", "")}, 100, 0},
		"in a set, with its webhook": {[]*v1alpha1.WorkflowJob{cancelled("ci/set", "first", ""), cancelled("ci/set", "", "")}, 400, 1},
		"in a set, assigned again":   {[]*v1alpha1.WorkflowJob{cancelled("ci/set", "first", ""), again}, 400, 0},
	} {
		var journal Journal
		records := record.Snapshot{Pools: []*v1alpha1.RunnerPool{set}, Jobs: c.jobs}
		due := journal.Unannounced(records, at(c.now))
		if len(due) != c.want {
			t.Errorf("%s: %d are due, want %d", name, len(due), c.want)
		}
		if journal.Announce(due, c.jobs); len(journal.Unannounced(records, at(c.now))) > 0 {
			t.Errorf("%s: it is due again", name)
		}
		if journal.Announce(nil, nil); len(journal.Announced) > 0 {
			t.Errorf("%s: it is remembered after its record", name)
		}
	}
}
