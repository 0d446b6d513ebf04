package record

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// JobName names a job's record. The hash keeps apart hosts that differ only in punctuation.
func JobName(host string, id int64) string {
	if host == "github.com" {
		return fmt.Sprintf("github-com-%d", id)
	}
	readable := notInName.ReplaceAllString(host, "-")
	hash := sha256.Sum256([]byte(host))
	name := fmt.Sprintf("%s-%x-%d", strings.Trim(readable[:min(len(readable), 32)], "-"), hash[:3], id)
	return strings.TrimLeft(name, "-")
}

// JobUpdate is one fact about a job.
type JobUpdate struct {
	Job        v1alpha1.WorkflowJobSpec
	Phase      v1alpha1.JobPhase
	Runner     string
	Conclusion string
	// Recovered is true if sweep brought the news.
	Recovered bool
}

// Name is the name of the job's record.
func (n JobUpdate) Name() string { return JobName(n.Job.Host, n.Job.ID) }

var jobPhases = []v1alpha1.JobPhase{v1alpha1.JobQueued, v1alpha1.JobStarted, v1alpha1.JobDone}

// Advance applies news to a job's record, which may be blank, and reports whether that changed it.
// A record only moves forward, so news may come twice and in any order.
func Advance(job *v1alpha1.WorkflowJob, news JobUpdate, now time.Time) bool {
	at := new(metav1.NewMicroTime(now))
	changed := false
	if job.Phase() == "" {
		job.Name, job.Spec, job.Status.Recovered = news.Name(), news.Job, news.Recovered
	}
	if slices.Index(jobPhases, news.Phase) > slices.Index(jobPhases, job.Phase()) {
		metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.LabelPhase, string(news.Phase))
		switch news.Phase {
		case v1alpha1.JobQueued:
			job.Status.QueuedAt = at
		case v1alpha1.JobStarted:
			job.Status.StartedAt = at
		case v1alpha1.JobDone:
			job.Status.DoneAt, job.Status.Conclusion = at, news.Conclusion
		}
		changed = true
	}
	if job.Status.Runner == "" && news.Runner != "" {
		job.Status.Runner = news.Runner
		if job.Status.StartedAt == nil {
			job.Status.StartedAt = at
		}
		if IsTicket(news.Runner) {
			metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.LabelRunner, news.Runner)
		}
		changed = true
	}
	return changed
}

// QueuedAt is when the job's record was made.
func QueuedAt(job *v1alpha1.WorkflowJob) time.Time {
	for _, at := range []*metav1.MicroTime{job.Status.QueuedAt, job.Status.StartedAt, job.Status.DoneAt} {
		if at != nil {
			return at.Time
		}
	}
	return job.CreationTimestamp.Time
}
