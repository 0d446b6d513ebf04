package plan

import (
	"testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

// changingView becomes the later view after the first read of its jobs, as a watched cache may.
type changingView struct {
	View
	later View
}

func (v *changingView) QueuedJobs(ref events.Ref) []*v1alpha1.WorkflowJob {
	defer func() { v.View = v.later }()
	return v.View.QueuedJobs(ref)
}

func (v *changingView) TakenJobs(prefix string) []*v1alpha1.WorkflowJob {
	defer func() { v.View = v.later }()
	return v.View.TakenJobs(prefix)
}

func TestAJobThatStartsDuringACountIsNotCountedTwice(t *testing.T) {
	o := newOverlap()
	o.spare.Phase, o.waiting = v1alpha1.RunnerIdle, jobOf("build", "ci/linux", v1alpha1.JobQueued)
	before := o.view(o.linux)
	o.waiting = o.waiting.DeepCopy()
	record.Advance(o.waiting, record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: o.spare.Name}, noon)
	later := o.view(o.linux)
	p := For(&changingView{before, later}, linux, noon)
	if confirmed := p.Again(later, noon); len(p.Create)+len(confirmed.Retire) > 0 {
		t.Errorf("creates %v, and retires %v", p.Create, confirmed.Retire)
	}
}
