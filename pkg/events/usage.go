package events

import "time"

// JobFinished tells what a job has used. No function of startline's takes it: it is for a Trigger of your own.
// Its data is a FinishedJob, and a repeat has the same id.
const JobFinished = "dev.startline.job.finished"

// FinishedJob is a job that has run on one of startline's runners, or was cancelled in a pool's queue.
type FinishedJob struct {
	// Host, ID and RunID are GitHub's. They, Name, URL and Labels are absent if the job had no record.
	Host       string   `json:"host,omitempty"`
	ID         int64    `json:"id,omitempty"`
	RunID      int64    `json:"runID,omitempty"`
	Repository string   `json:"repository"`
	Workflow   string   `json:"workflow"`
	Name       string   `json:"name,omitempty"`
	URL        string   `json:"url,omitempty"`
	Labels     []string `json:"labels,omitempty"`
	// Conclusion is GitHub's. It is absent if GitHub had not ended the job five minutes after its runner.
	Conclusion string `json:"conclusion,omitempty"`
	// Interruption is why the runner ended under the job, such as Evicted.
	Interruption string `json:"interruption,omitempty"`

	Pool Ref `json:"pool"`
	// Runner, Node and StartedAt are absent if the job was cancelled in the queue.
	Runner string `json:"runner,omitempty"`
	Node   string `json:"node,omitempty"`

	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt"`
	// WaitSeconds is the time in the queue. It is absent if the queueing or the start was not heard of.
	WaitSeconds *float64 `json:"waitSeconds,omitempty"`
	// Busy is what the job used, and Idle what its runner used while it waited for one.
	Busy Usage `json:"busy"`
	Idle Usage `json:"idle"`
}

// Usage is a runner's time, and that time multiplied by what its pod requests.
type Usage struct {
	RunnerSeconds    float64 `json:"runnerSeconds"`
	CPUSeconds       float64 `json:"cpuSeconds"`
	MemoryGiBSeconds float64 `json:"memoryGiBSeconds"`
	GPUSeconds       float64 `json:"gpuSeconds"`
}
