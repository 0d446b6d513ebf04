package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// JobPhase is where a job is in its life. Events only move it forward.
type JobPhase string

// The job phases.
const (
	JobQueued  JobPhase = "Queued"
	JobStarted JobPhase = "Started"
	JobDone    JobPhase = "Done"
)

// WorkflowJob records one GitHub Actions job.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sljob,categories=startline
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.metadata.labels.startline\.dev/phase`
// +kubebuilder:printcolumn:name=Repository,type=string,JSONPath=`.spec.repository`
// +kubebuilder:printcolumn:name=Job,type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.status.pool`
// +kubebuilder:printcolumn:name=Runner,type=string,JSONPath=`.status.runner`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Conclusion,type=string,JSONPath=`.status.conclusion`,priority=1
// +kubebuilder:printcolumn:name=Labels,type=string,JSONPath=`.spec.labels`,priority=1
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.spec.url`,priority=1
type WorkflowJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WorkflowJobSpec   `json:"spec"`
	Status WorkflowJobStatus `json:"status,omitzero,omitempty"`
}

// WorkflowJobList is a list of WorkflowJobs.
//
// +kubebuilder:object:root=true
type WorkflowJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []WorkflowJob `json:"items"`
}

// WorkflowJobSpec is what GitHub said about a job.
//
// +structType=atomic
type WorkflowJobSpec struct {
	// Host is GitHub's host, in lower case, with its port if it has one.
	Host string `json:"host"`
	// ID is GitHub's id of the job. It is 0 for a scale set's job, whose messages do not give it.
	ID int64 `json:"id"`
	// ScaleSetJob identifies a scale set's job within its run: its GUID, and on Enterprise Server its request's number.
	ScaleSetJob string `json:"scaleSetJob,omitempty"`
	// RunID is GitHub's id of the job's workflow run.
	RunID int64 `json:"runID,omitempty"`
	// Repository is OWNER/NAME.
	Repository string `json:"repository"`
	// Organization is set only where GitHub names another one than the repository's owner.
	Organization string `json:"organization,omitempty"`
	// Enterprise is the slug of the repository's enterprise.
	Enterprise string `json:"enterprise,omitempty"`
	// Public is true for a public repository.
	Public bool `json:"public,omitempty"`
	// Labels are the job's runs-on labels.
	Labels []string `json:"labels,omitempty"`
	// Workflow is the workflow's name.
	Workflow string `json:"workflow,omitempty"`
	// Name is the job's name.
	Name string `json:"name,omitempty"`
	// URL is the job's page.
	URL string `json:"url,omitempty"`
}

// WorkflowJobStatus is what became of a job. Its times are those at which startline heard the news.
//
// +structType=atomic
type WorkflowJobStatus struct {
	// Pool is the pool that counts the job as demand, as NAMESPACE/NAME.
	Pool string `json:"pool,omitempty"`
	// LeftPools are the pools that the job spilled over from. It never goes back to one.
	LeftPools []string `json:"leftPools,omitempty"`
	// UntakenIn are the pools whose idle runners GitHub did not give the job to, the most recent last.
	UntakenIn []string `json:"untakenIn,omitempty"`
	// MovedAt is when the job last moved to another pool.
	MovedAt *metav1.MicroTime `json:"movedAt,omitempty"`
	// Runner is the name of the runner that took the job, whoever owns it.
	Runner string `json:"runner,omitempty"`
	// Conclusion is GitHub's word for how the job ended.
	Conclusion string `json:"conclusion,omitempty"`
	// Recovered is true if sweep found the job, because no webhook had announced it.
	Recovered bool `json:"recovered,omitempty"`
	// QueuedAt is absent if the news of the job's start or end came first.
	QueuedAt *metav1.MicroTime `json:"queuedAt,omitempty"`
	// StartedAt is when a runner took the job.
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// DoneAt is when the job ended.
	DoneAt *metav1.MicroTime `json:"doneAt,omitempty"`
	// GitHub has GitHub's own times, where it has given them.
	GitHub JobTimes `json:"github,omitzero,omitempty"`
	// HeardAt is the time of the newest message about a scale set's job. A later one may queue the job again.
	HeardAt *metav1.MicroTime `json:"heardAt,omitempty"`
}

// JobTimes are a job's times by GitHub's clock, in whole seconds.
type JobTimes struct {
	// CreatedAt comes before any wait for approval.
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`
	// StartedAt is when a runner took the job.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// CompletedAt is when the job ended.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
}

// Phase reads the job's phase from its label.
func (j *WorkflowJob) Phase() JobPhase { return JobPhase(j.Labels[LabelPhase]) }
