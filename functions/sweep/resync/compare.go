package resync

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github/webhook"
)

const (
	// waiting is the status of a job or run that needs approval.
	waiting = "waiting"
	// longJob is when a job is asked about although nothing says that it has ended.
	longJob = 5 * time.Minute
)

// index holds the records by name. Its methods do no I/O.
type index struct {
	record.Snapshot
	now      time.Time
	prepared map[string]*placement.Pool
	runners  map[string]*record.Runner
	jobs     map[string]*v1alpha1.WorkflowJob
	// prefixes are those of this install's runners.
	prefixes map[string]bool
}

func newIndex(snapshot record.Snapshot, now time.Time) *index {
	v := &index{
		Snapshot: snapshot, now: now, prepared: map[string]*placement.Pool{},
		runners: map[string]*record.Runner{}, jobs: map[string]*v1alpha1.WorkflowJob{}, prefixes: map[string]bool{},
	}
	for _, pool := range snapshot.Pools {
		v.prepared[record.PoolRef(pool).String()], v.prefixes[record.Prefix(pool)] = placement.Prepare(pool), true
	}
	for _, runner := range snapshot.Runners {
		v.runners[runner.Name] = runner
	}
	for _, job := range snapshot.Jobs {
		v.jobs[job.Name] = job
	}
	return v
}

func (v *index) ours(runner string) bool {
	prefix, _ := record.SplitTicket(runner)
	return v.runners[runner] != nil || record.IsTicket(runner) && v.prefixes[prefix]
}

// inScaleSet tells whether a runner's jobs are recorded from a scale set's messages.
func (v *index) inScaleSet(name string) bool {
	runner := v.runners[name]
	return runner != nil && runner.ScaleSetID != 0
}

func (v *index) fits(job *v1alpha1.WorkflowJobSpec) bool {
	for _, pool := range v.prepared {
		if pool.TakesWebhooks() && pool.Fit(job) == placement.Fits {
			return true
		}
	}
	return false
}

// age is the time since a record last moved.
func (v *index) age(job *v1alpha1.WorkflowJob) time.Duration {
	last := record.QueuedAt(job)
	for _, at := range []*metav1.MicroTime{job.Status.StartedAt, job.Status.DoneAt} {
		if at != nil && at.After(last) {
			last = at.Time
		}
	}
	return v.now.Sub(last)
}

// settled tells whether the REST API has had time to catch up with a record.
func (v *index) settled(job *v1alpha1.WorkflowJob) bool { return v.age(job) > lag }

// due tells whether an open record may have missed news. registered is nil if the registrations are not all known.
func (v *index) due(job *v1alpha1.WorkflowJob, registered map[string]bool) bool {
	name := job.Status.Runner
	switch runner := v.runners[name]; {
	case job.Phase() == v1alpha1.JobQueued || name == "":
		return v.settled(job)
	case !v.ours(name):
		return v.age(job) > longJob
	case runner == nil || runner.Ending():
		return true
	default:
		return v.age(job) > longJob || v.settled(job) && registered != nil && !registered[name]
	}
}

// endedUnrun tells whether a queued job has lately ended on none of our runners. It was probably
// cancelled, but a forged event would look the same, and strand it.
func (v *index) endedUnrun(job *v1alpha1.WorkflowJob) bool {
	if job.Phase() != v1alpha1.JobDone || job.Status.QueuedAt == nil || !v.settled(job) || v.age(job) > longJob {
		return false
	}
	runner := v.runners[job.Status.Runner]
	return runner == nil || runner.Job != job.Name
}

// correction is what to do about one job: delete its record, and then send an update. Either may be nil.
type correction struct {
	name    string
	retract *v1alpha1.WorkflowJob
	news    *record.JobUpdate
}

// compareJob compares a job's record with the job as GitHub has it, in a status.
func (v *index) compareJob(status string, truth record.JobUpdate) correction {
	if status == waiting {
		truth.Phase = v1alpha1.JobQueued
	}
	// This also drops a job that is pending or requested: its queued webhook may be the only one it gets.
	if truth.Clean() != nil {
		return correction{}
	}
	result := correction{name: truth.Name()}
	job := v.jobs[result.name]
	if job != nil && v.contradicts(status, truth, job) {
		result.retract, job = job, nil
	}
	if v.isUpdate(status, truth, job) {
		result.news = &truth
	}
	return result
}

func (v *index) contradicts(status string, truth record.JobUpdate, job *v1alpha1.WorkflowJob) bool {
	switch status {
	case waiting:
		return v.settled(job)
	case webhook.Queued:
		if job.Phase() != v1alpha1.JobQueued {
			return v.settled(job)
		}
		return !sameJob(&job.Spec, &truth.Job) || !v.fits(&job.Spec) && v.fits(&truth.Job)
	case webhook.InProgress:
		// A false end, or a false runner, could get the true runner reaped or an idle one counted as busy.
		misnamed := job.Status.Runner != "" && truth.Runner != "" && job.Status.Runner != truth.Runner
		return v.settled(job) && (misnamed || job.Phase() == v1alpha1.JobDone) && (v.ours(truth.Runner) || v.ours(job.Status.Runner))
	}
	return false
}

func (v *index) isUpdate(status string, truth record.JobUpdate, job *v1alpha1.WorkflowJob) bool {
	switch {
	case status == waiting:
		return false
	case job != nil:
		return record.Advance(job.DeepCopy(), truth, v.now)
	case status == webhook.Queued:
		return v.fits(&truth.Job)
	case v.inScaleSet(truth.Runner):
		return false
	case status == webhook.InProgress:
		return v.ours(truth.Runner)
	}
	// A finished job matters only while it explains what one of our runners did.
	runner := v.runners[truth.Runner]
	return runner != nil && runner.Live() && runner.Job == ""
}

func sameJob(a, b *v1alpha1.WorkflowJobSpec) bool {
	return strings.EqualFold(a.Repository, b.Repository) && slices.Equal(labelSet(a), labelSet(b))
}

func labelSet(job *v1alpha1.WorkflowJobSpec) []string {
	labels := make([]string, len(job.Labels))
	for i, label := range job.Labels {
		labels[i] = strings.ToLower(label)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}
