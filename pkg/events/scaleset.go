package events

import "time"

// ScaleSetMessage brings score one message of a scale set. Its data is a Message.
const ScaleSetMessage = "dev.startline.scaleset.message"

// Message is what GitHub told the listener of a pool's scale set.
type Message struct {
	// Ref names the pool.
	Ref
	ScaleSetID int64 `json:"scaleSetId"`
	// MessageID is 0 for statistics that came with the session and not from the queue.
	MessageID int64 `json:"messageId,omitempty"`
	// At is when listen received the message. It puts a pool's messages in order.
	At time.Time `json:"at"`
	// Statistics is nil if GitHub sent none.
	Statistics *Statistics `json:"statistics,omitempty"`
	Entries    []Entry     `json:"entries,omitempty"`
}

// Statistics are a scale set's counts, under GitHub's names.
type Statistics struct {
	AvailableJobs int32 `json:"totalAvailableJobs"`
	AcquiredJobs  int32 `json:"totalAcquiredJobs"`
	// AssignedJobs counts waiting and running jobs.
	AssignedJobs      int32 `json:"totalAssignedJobs"`
	RunningJobs       int32 `json:"totalRunningJobs"`
	RegisteredRunners int32 `json:"totalRegisteredRunners"`
	BusyRunners       int32 `json:"totalBusyRunners"`
	IdleRunners       int32 `json:"totalIdleRunners"`
}

// EntryType says what happened to a job.
type EntryType string

// The types of entry. Others are skipped.
const (
	// EntryAvailable is an offer from GitHub Enterprise Server, which listen acquires.
	EntryAvailable EntryType = "JobAvailable"
	EntryAssigned  EntryType = "JobAssigned"
	EntryStarted   EntryType = "JobStarted"
	// EntryCompleted ends the job, or only its assignment to this set.
	EntryCompleted EntryType = "JobCompleted"
)

// Entry is one fact about a job, under GitHub's names. RunID, JobID and RequestID together identify the job.
type Entry struct {
	Type  EntryType `json:"messageType"`
	RunID int64     `json:"workflowRunId"`
	// JobID is a GUID, unrelated to the job's id in webhooks and the REST API.
	JobID string `json:"jobId,omitempty"`
	// RequestID is 0 on github.com.
	RequestID  int64  `json:"runnerRequestId,omitempty"`
	Owner      string `json:"ownerName,omitempty"`
	Repository string `json:"repositoryName,omitempty"`
	Name       string `json:"jobDisplayName,omitempty"`
	// WorkflowRef is OWNER/REPOSITORY/.github/workflows/FILE@REF.
	WorkflowRef string   `json:"jobWorkflowRef,omitempty"`
	Labels      []string `json:"requestLabels,omitempty"`
	Runner      string   `json:"runnerName,omitempty"`
	// Result is succeeded, failed or canceled.
	Result string `json:"result,omitempty"`
}
