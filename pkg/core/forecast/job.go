package forecast

import (
	"hash/fnv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// A follower is queued when the job that it needs ends. The news of the two comes in either order.
const (
	followsEarly = 5 * time.Second
	// FollowsWithin is how soon after a job's end another of its run must be queued to count as its follower.
	FollowsWithin = 15 * time.Second
)

// Kind is the same for every run of one job of one workflow.
type Kind uint64

// KindOf hashes what GitHub calls a job.
func KindOf(job *v1alpha1.WorkflowJobSpec) Kind {
	return Kind(hash(job.Host, job.Repository, job.Workflow, job.Name))
}

func hash(parts ...string) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		_, _ = h.Write(append([]byte(part), 0)) // A hash takes any write.
	}
	return h.Sum64()
}

// Job is what a forecast needs to know of a job. A zero time means "not yet", or "not heard".
type Job struct {
	// Run is 0 if it is not known, and the job then neither leads nor follows.
	Run  int64
	Kind Kind
	Name string
	// Pool is the key of the pool that counts the job, or empty if it runs elsewhere.
	Pool                        string
	QueuedAt, StartedAt, DoneAt time.Time
}

// Jobs reads job records.
func Jobs(records []*v1alpha1.WorkflowJob) []*Job {
	jobs, values := make([]*Job, len(records)), make([]Job, len(records))
	for i, r := range records {
		values[i] = Job{
			Run: r.Spec.RunID, Kind: KindOf(&r.Spec), Name: r.Spec.Name, Pool: r.Status.Pool,
			QueuedAt: timeOf(r.Status.QueuedAt), StartedAt: timeOf(r.Status.StartedAt), DoneAt: timeOf(r.Status.DoneAt),
		}
		if r.Status.QueuedAt == nil && r.Status.Pool != "" && !r.Status.Recovered {
			// A job that finds a runner waiting starts so soon that the news of its start may come first.
			values[i].QueuedAt = values[i].StartedAt
		}
		jobs[i] = &values[i]
	}
	return jobs
}

func timeOf(t *metav1.MicroTime) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// ran tells whether both ends of the job were heard, so that its duration is known.
func (j *Job) ran() bool { return !j.StartedAt.IsZero() && j.DoneAt.After(j.StartedAt) }

// matrixName is the same for all jobs of one matrix, which GitHub calls "test (linux, 1)" and so on.
func (j *Job) matrixName() uint32 {
	name, _, _ := strings.Cut(j.Name, " (")
	return uint32(hash(name))
}

// Follows tells whether a job that was queued at a time may have waited for another of its run.
func Follows(queued, otherStarted, otherDone time.Time) bool {
	gap := queued.Sub(otherDone)
	return gap >= -followsEarly && gap <= FollowsWithin && otherStarted.Before(queued)
}

// leaderOf picks, from the ended jobs of a run, the one whose end is nearest to the job's arrival.
func leaderOf(job *Job, ended []*Job) (nearest *Job) {
	var least time.Duration
	for _, other := range ended {
		if !Follows(job.QueuedAt, other.StartedAt, other.DoneAt) {
			continue
		}
		if gap := job.QueuedAt.Sub(other.DoneAt).Abs(); nearest == nil || gap < least || gap == least && other.Kind < nearest.Kind {
			nearest, least = other, gap
		}
	}
	return nearest
}
