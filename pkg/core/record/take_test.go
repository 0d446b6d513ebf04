package record

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestTake(t *testing.T) {
	for name, tc := range map[string]struct {
		runner  Runner
		job     v1alpha1.JobPhase
		want    v1alpha1.RunnerPhase
		changed bool
	}{
		"an idle runner":                   {Runner{Phase: v1alpha1.RunnerIdle}, v1alpha1.JobStarted, v1alpha1.RunnerBusy, true},
		"a job that beat the removal":      {Runner{Phase: v1alpha1.RunnerRetiring}, v1alpha1.JobStarted, v1alpha1.RunnerBusy, true},
		"a runner that is not registered":  {Runner{Phase: v1alpha1.RunnerRequested}, v1alpha1.JobStarted, v1alpha1.RunnerRequested, true},
		"news that comes after the exit":   {Runner{Phase: v1alpha1.RunnerRetiring, ExitedAt: second(1)}, v1alpha1.JobStarted, v1alpha1.RunnerRetiring, true},
		"a runner that outstayed its job":  {Runner{Phase: v1alpha1.RunnerRetiring, Job: "job"}, v1alpha1.JobDone, v1alpha1.RunnerRetiring, false},
		"the same start for a second time": {Runner{Phase: v1alpha1.RunnerBusy, Job: "job"}, v1alpha1.JobStarted, v1alpha1.RunnerBusy, false},
	} {
		job := &v1alpha1.WorkflowJob{ObjectMeta: metav1.ObjectMeta{Name: "job", Labels: map[string]string{v1alpha1.LabelPhase: string(tc.job)}}}
		if changed := tc.runner.Take(job, second(2)); changed != tc.changed || tc.runner.Phase != tc.want || tc.runner.Job != "job" {
			t.Errorf("%s: the runner is %s with the job %q, and changed is %t", name, tc.runner.Phase, tc.runner.Job, changed)
		}
	}
}
