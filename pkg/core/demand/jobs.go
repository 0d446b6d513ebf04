package demand

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/events"
)

const (
	// ConclusionUnknown is that of a job whose end no entry told of.
	ConclusionUnknown = "unknown"

	maxTextBytes = 256
	maxLabels    = 100
)

var (
	phases = map[events.EntryType]v1alpha1.JobPhase{
		events.EntryAssigned: v1alpha1.JobQueued, events.EntryStarted: v1alpha1.JobStarted, events.EntryCompleted: v1alpha1.JobDone,
	}
	// conclusions turns results into the words that webhooks use.
	conclusions = map[string]string{"succeeded": "success", "failed": "failure", "canceled": "cancelled"}
)

// Update is all that one message says about one job.
type Update struct {
	// Name is that of the job's record.
	Name string
	Job  v1alpha1.WorkflowJobSpec
	// Pool is NAMESPACE/NAME.
	Pool       string
	Phase      v1alpha1.JobPhase
	Runner     string
	Conclusion string
	// Assigned is true if the message also assigned the job, whatever its last entry says.
	Assigned bool
	At       time.Time
}

// Updates folds a message's entries into one update for each job, in the order of first mention. It skips an
// entry that names no job, which the statistics still count.
func Updates(message events.Message, where scope.Scope) []Update {
	var updates []Update
	index := map[string]int{}
	for _, entry := range message.Entries {
		phase := phases[entry.Type]
		if phase == "" || entry.JobID == "" && entry.RequestID == 0 {
			continue
		}
		job := jobOf(entry, where)
		name := jobName(job)
		if _, seen := index[name]; !seen {
			index[name] = len(updates)
			updates = append(updates, Update{Name: name, Job: job, Pool: message.String(), At: message.At})
		}
		u := &updates[index[name]]
		u.Phase, u.Runner, u.Conclusion = phase, cmp.Or(clean(entry.Runner), u.Runner), ""
		switch phase {
		case v1alpha1.JobQueued:
			u.Assigned, u.Runner = true, ""
		case v1alpha1.JobDone:
			u.Conclusion = cmp.Or(conclusions[strings.ToLower(entry.Result)], clean(entry.Result), ConclusionUnknown)
		}
	}
	return updates
}

func clean(s string) string { return text.Truncate(text.Line(s), maxTextBytes) }

func jobOf(entry events.Entry, where scope.Scope) v1alpha1.WorkflowJobSpec {
	file, _, _ := strings.Cut(entry.WorkflowRef, "@")
	job := v1alpha1.WorkflowJobSpec{
		Host: where.Host, Enterprise: where.Enterprise, RunID: entry.RunID, ScaleSetJob: clean(entry.JobID), Name: clean(entry.Name),
	}
	if entry.RequestID != 0 {
		job.ScaleSetJob = strings.TrimPrefix(fmt.Sprint(job.ScaleSetJob, "/", entry.RequestID), "/")
	}
	if file != "" {
		job.Workflow = clean(path.Base(file))
	}
	if repository := entry.Owner + "/" + entry.Repository; scope.ValidSegment(entry.Owner) && scope.ValidSegment(entry.Repository) && len(repository) <= maxTextBytes {
		job.Repository, job.URL = repository, fmt.Sprintf("%s/%s/actions/runs/%d", where.Web(), repository, entry.RunID)
	}
	for _, label := range entry.Labels[:min(len(entry.Labels), maxLabels)] {
		job.Labels = append(job.Labels, clean(label))
	}
	return job
}

// jobName includes the run, because one GUID has been seen in unrelated runs.
func jobName(job v1alpha1.WorkflowJobSpec) string {
	hash := sha256.Sum256([]byte(job.ScaleSetJob))
	return fmt.Sprintf("%s-%x", record.JobName(job.Host, job.RunID), hash[:6])
}

// Advance applies an update to a job's record, which may be blank, and reports whether that changed it. The newest
// message sets the phase, since GitHub may cancel an assignment and make it again. An older one only fills in gaps.
func Advance(job *v1alpha1.WorkflowJob, u Update) bool {
	status, at := &job.Status, stamp(u.At)
	before := *status
	if job.Phase() == "" {
		job.Name, job.Spec = u.Name, u.Job
	}
	if status.HeardAt == nil || at.After(status.HeardAt.Time) {
		if status.Runner != "" && (u.Phase == v1alpha1.JobQueued || u.Runner != "" && u.Runner != status.Runner) {
			// This is another attempt under the same identity.
			*status = v1alpha1.WorkflowJobStatus{}
			delete(job.Labels, v1alpha1.LabelRunner)
		}
		metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.LabelPhase, string(u.Phase))
		status.HeardAt, status.Pool, status.Conclusion, status.DoneAt = at, u.Pool, u.Conclusion, nil
		if u.Phase == v1alpha1.JobDone {
			status.DoneAt = at
		}
	}
	if u.Assigned && (status.QueuedAt == nil || at.Before(status.QueuedAt)) {
		status.QueuedAt = at
	}
	if u.Runner != "" && job.Phase() != v1alpha1.JobQueued && cmp.Or(status.Runner, u.Runner) == u.Runner {
		if status.Runner = u.Runner; status.StartedAt == nil || at.Before(status.StartedAt) {
			status.StartedAt = at
		}
		if record.IsTicket(u.Runner) {
			metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.LabelRunner, u.Runner)
		}
	}
	return status.HeardAt != before.HeardAt || status.QueuedAt != before.QueuedAt || status.StartedAt != before.StartedAt
}

// Close ends the record of a job that has gone with no entry to say so. A later entry still corrects it.
func Close(job *v1alpha1.WorkflowJob, now time.Time) {
	metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.LabelPhase, string(v1alpha1.JobDone))
	job.Status.DoneAt, job.Status.Conclusion = stamp(now), ConclusionUnknown
}

func heardAt(job *v1alpha1.WorkflowJob) time.Time {
	if job.Status.HeardAt != nil {
		return job.Status.HeardAt.Time
	}
	return record.QueuedAt(job)
}
