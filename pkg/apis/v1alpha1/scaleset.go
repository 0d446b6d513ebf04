package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ScaleSet makes a pool use GitHub's scale-set protocol, which needs no webhook.
type ScaleSet struct {
	// Name is the scale set's name, and one of its labels. A set of that name in the pool's runner group is adopted.
	// Default: the pool's name.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`
	Name string `json:"name,omitempty"`
}

// ScaleSetName is the name of the pool's scale set, or empty if the pool is served by webhooks.
func (p *RunnerPool) ScaleSetName() string {
	switch set := p.Spec.GitHub.ScaleSet; {
	case set == nil:
		return ""
	case set.Name != "":
		return set.Name
	}
	return p.Name
}

// ScaleSetID is the id of the scale set that new runners register in, or 0 if there is none.
func (p *RunnerPool) ScaleSetID() int64 {
	if p.Status.ScaleSet == nil {
		return 0
	}
	return p.Status.ScaleSet.ID
}

// Reasons of a ScaleSetStatus's problem. It may also have any reason that Access has.
const (
	// ScaleSetInUse means that another client, such as ARC, holds the set's message session.
	ScaleSetInUse = "ScaleSetInUse"
	// ScaleSetNoListener means that no replica of listen has taken up the pool.
	ScaleSetNoListener = "NoListener"
	// ScaleSetUnreachable means that calls about the set have failed for some time.
	ScaleSetUnreachable = "ScaleSetUnreachable"
	// ScaleSetLabelsDropped means that the set works, but GitHub did not give it all of the pool's labels.
	ScaleSetLabelsDropped = "ScaleSetLabelsDropped"
)

// ScaleSetStatus is what listen knows about a pool's scale set. It holds a deleted pool until listen has let go of the set.
type ScaleSetStatus struct {
	// ID is GitHub's id of the set that new runners register in. It is absent until listen has held the set's session.
	ID int64 `json:"id,omitempty"`
	// Name is the set's name at GitHub. It has a suffix while an earlier set of the pool keeps the plain name.
	Name string `json:"name,omitempty"`
	// Created is true if startline made the set, and will therefore delete it after the pool.
	Created bool `json:"created,omitempty"`
	// Draining are the ids of the pool's earlier sets, which get no new job.
	Draining []int64 `json:"draining,omitempty"`
	// Problem is why the set gets no jobs, or not all that it should.
	Problem *Problem `json:"problem,omitempty"`
}

// ScaleSetStatistics are GitHub's counts for one scale set.
type ScaleSetStatistics struct {
	// AssignedJobs is the number of jobs that wait for a runner of the set, or run on one.
	AssignedJobs int32 `json:"assignedJobs,omitempty"`
	// RunningJobs is the number of assigned jobs that have a runner.
	RunningJobs int32 `json:"runningJobs,omitempty"`
	// RegisteredRunners is the number of the set's runners, whoever made them.
	RegisteredRunners int32 `json:"registeredRunners,omitempty"`
	// BusyRunners is the number of those that have a job.
	BusyRunners int32 `json:"busyRunners,omitempty"`
}

// ScaleSetReading is a scale set's statistics at one time.
type ScaleSetReading struct {
	ScaleSetStatistics `json:",inline"`
	// At is when listen received them.
	At metav1.MicroTime `json:"at"`
}

// ScaleSetDemand is what the scaling rule remembers of a scale set's statistics.
type ScaleSetDemand struct {
	// ID is the set that the rest is about.
	ID int64 `json:"id"`
	// Latest is the newest reading.
	Latest ScaleSetReading `json:"latest"`
	// Vanished is the number of waiting jobs that have lately left the statistics without running. Their runners
	// are kept, in case GitHub assigns the jobs again or the statistics were wrong.
	Vanished int32 `json:"vanished,omitempty"`
	// VanishedAt is when the last of them left.
	VanishedAt *metav1.MicroTime `json:"vanishedAt,omitempty"`
	// Untaken is the least number of jobs that the statistics have shown waiting beside an idle runner since UntakenSince.
	Untaken int32 `json:"untaken,omitempty"`
	// UntakenSince is when that began.
	UntakenSince *metav1.MicroTime `json:"untakenSince,omitempty"`
	// Phantoms is the number of jobs in the statistics that idle runners have shown not to exist.
	Phantoms int32 `json:"phantoms,omitempty"`
	// PhantomsAt is when that was last shown.
	PhantomsAt *metav1.MicroTime `json:"phantomsAt,omitempty"`
}
