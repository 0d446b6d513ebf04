package record

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/core/text"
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

// Limits on a job. A runner has at most 100 labels, so a job with more can run nowhere.
const (
	MaxLabels     = 100
	MaxLabelBytes = 256
	maxTextBytes  = 256
	maxURLBytes   = 512
)

// JobUpdate is one fact about a job, wherever it was heard. It is the data of the event JobUpdated.
type JobUpdate struct {
	Job        v1alpha1.WorkflowJobSpec `json:"job"`
	Phase      v1alpha1.JobPhase        `json:"phase"`
	Runner     string                   `json:"runner,omitempty"`
	Conclusion string                   `json:"conclusion,omitempty"`
	Times      v1alpha1.JobTimes        `json:"times,omitzero"`
	// Recovered is true if sweep found the job.
	Recovered bool `json:"recovered,omitempty"`
}

// Clean cuts long text short, and refuses what cannot be recorded.
func (n *JobUpdate) Clean() error {
	job := &n.Job
	owner, name, _ := strings.Cut(job.Repository, "/")
	switch {
	case !slices.Contains(jobPhases, n.Phase):
		return errors.New("phase must be Queued, Started or Done")
	case job.ID <= 0:
		return errors.New("job.id must be a positive number")
	case len(job.Repository) > maxTextBytes || !scope.ValidSegment(owner) || !scope.ValidSegment(name):
		return errors.New("job.repository, a webhook's repository.full_name, must be OWNER/NAME")
	case job.Host == "" || len(job.Host) > maxTextBytes:
		return errors.New("GitHub's host is missing; a webhook gives it in repository.html_url")
	}
	for _, field := range []*string{&n.Runner, &n.Conclusion, &job.Organization, &job.Enterprise, &job.Workflow, &job.Name} {
		*field = text.Truncate(*field, maxTextBytes)
	}
	job.URL = text.Truncate(job.URL, maxURLBytes)
	// A queued job may name a runner that it will never run on.
	if n.Phase == v1alpha1.JobQueued {
		n.Runner = ""
	}
	return CheckLabels("job.labels", job.Labels)
}

// CheckLabels refuses labels past the limits.
func CheckLabels(field string, labels []string) error {
	if len(labels) > MaxLabels {
		return fmt.Errorf("%s has %d labels; the limit is %d", field, len(labels), MaxLabels)
	}
	for _, label := range labels {
		if len(label) > MaxLabelBytes {
			return fmt.Errorf("%s has a label of %d bytes; the limit is %d", field, len(label), MaxLabelBytes)
		}
	}
	return nil
}

// Ran is how long a job that has ended ran, by GitHub's clock, or 0 if that is unknown.
func (n JobUpdate) Ran() time.Duration {
	if n.Times.StartedAt == nil || n.Times.CompletedAt == nil {
		return 0
	}
	return max(n.Times.CompletedAt.Sub(n.Times.StartedAt.Time), 0)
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
	if own := &job.Status.GitHub; changed {
		own.CreatedAt, own.CompletedAt = cmp.Or(own.CreatedAt, news.Times.CreatedAt), cmp.Or(own.CompletedAt, news.Times.CompletedAt)
		// GitHub fills in started_at for jobs that never started, too.
		if news.Runner != "" {
			own.StartedAt = cmp.Or(news.Times.StartedAt, own.StartedAt)
		}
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

// Times tells when a job was queued, started and ended. A time that is not known is zero. Each is
// GitHub's own, unless the news came so promptly that the time of hearing it is the more exact.
func Times(job *v1alpha1.WorkflowJob) (queued, started, ended time.Time) {
	s := job.Status
	if s.DoneAt != nil && !s.StartedAt.Before(s.DoneAt) {
		// The news of the start came only with that of the end.
		s.StartedAt = nil
	}
	if s.QueuedAt != nil && !s.Recovered {
		// The webhook marks the end of any wait for approval, which is no wait for a runner.
		s.GitHub.CreatedAt = nil
	}
	return better(s.QueuedAt, s.GitHub.CreatedAt), better(s.StartedAt, s.GitHub.StartedAt), better(s.DoneAt, s.GitHub.CompletedAt)
}

func better(heard *metav1.MicroTime, own *metav1.Time) time.Time {
	const prompt = 2 * time.Second
	switch {
	case own != nil && (heard == nil || heard.Sub(own.Time) > prompt):
		return own.Time
	case heard != nil:
		return heard.Time
	}
	return time.Time{}
}

// Wait gives a job's time in the queue, if that is known.
func Wait(job *v1alpha1.WorkflowJob) (_ time.Duration, known bool) {
	queued, started, _ := Times(job)
	if queued.IsZero() || started.IsZero() {
		return 0, false
	}
	return max(started.Sub(queued), 0), true
}

// Percentile goes by nearest rank. The waits are sorted and not empty, and percent is from 1 to 100.
func Percentile[T any](sorted []T, percent int) T { return sorted[(len(sorted)*percent+99)/100-1] }
