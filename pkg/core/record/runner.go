// Package record reads and writes what startline remembers about runners and jobs. It does no I/O.
package record

import (
	"maps"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// Runner is an EphemeralRunner with its labels and annotations parsed. A zero time means "not yet".
// Runners from a cache are shared: change a copy.
type Runner struct {
	metav1.ObjectMeta

	Pool  string
	Phase v1alpha1.RunnerPhase
	// Revision identifies the pool's settings that the pod and the registration were made from.
	Revision string
	// Requests is what the pod requests; see Requested.
	Requests string

	GitHubID   int64
	GitHubURL  string
	Credential string
	// ScaleSetID is the scale set that the runner is registered in, or 0.
	ScaleSetID int64
	// Job is the name of the WorkflowJob that the runner took.
	Job  string
	Node string
	// Hooks is true if the runner makes pods and Secrets of its own.
	Hooks bool

	// Waiting is what holds up a Requested or Starting runner; Message has the details.
	Waiting Reason
	// Reason is why the runner ended; Message has the details.
	Reason   Reason
	Message  string
	ExitCode *int32
	// Deregistered is true if startline removed the registration, so that no job had used it up.
	Deregistered bool
	// Leftover is true on a Finished runner whose registration GitHub has not released yet.
	Leftover bool
	// SearchedThrough is the last repository, by name, in which reap found no job on the runner.
	SearchedThrough string
	// Output is the end of the log of a runner that failed before any job, with no secret in it.
	Output string
	// PodKept is true while a failed runner's pod is kept for inspection.
	PodKept bool
	// InterruptedAt is the earliest time at which the cluster may have killed the runner, if it has.
	InterruptedAt time.Time
	// Rerun is about running its job again, and RerunAt is when GitHub was last asked to.
	Rerun        RerunState
	RerunMessage string
	RerunAt      time.Time

	// ConnectError is what the log of a runner that has never been online says about that.
	ConnectError string
	// RefusedFor is why the API server would not have the pod at first, and RefusedUntil when that ended.
	RefusedFor   Reason
	RefusedUntil time.Time

	RequestedAt  time.Time
	WaitingSince time.Time
	// ReservedUntil is when one delivery's sole right to register the runner ends.
	ReservedUntil time.Time
	// ConflictAt is when GitHub first said that the name was taken.
	ConflictAt   time.Time
	RegisteredAt time.Time
	// ScheduledAt is when the pod got its node. It is recorded when the runner starts, or when it is slow to.
	ScheduledAt time.Time
	// RunningAt is when the runner container was seen running.
	RunningAt time.Time
	// OnlineAt is when sweep first saw the runner online and idle at GitHub.
	OnlineAt time.Time
	// OfflineSince is set while sweep sees an Idle runner offline.
	OfflineSince time.Time
	// UnlistedAt is when sweep found that GitHub no longer knows the runner.
	UnlistedAt time.Time
	// BusyAt is when the runner was known to have a job.
	BusyAt time.Time
	// VetoedAt is when GitHub last said that the runner has a job.
	VetoedAt  time.Time
	RetiredAt time.Time
	// RemovalAt starts the wait for a running container to exit by itself.
	RemovalAt  time.Time
	ExitedAt   time.Time
	FinishedAt time.Time
}

const (
	annotationPrefix = "startline.dev/"
	timeLayout       = "2006-01-02T15:04:05.000000Z07:00"
)

// field ties an annotation to its place in a Runner: a *string, *bool, *int64, **int32 or *time.Time.
type field struct {
	key   string
	value any
}

// fields is the stored format of a runner. Keys may be added, never renamed.
func (r *Runner) fields() []field {
	const p = annotationPrefix
	return []field{
		{p + "revision", &r.Revision},
		{p + "requests", &r.Requests},
		{p + "github-id", &r.GitHubID},
		{p + "github-url", &r.GitHubURL},
		{p + "credential", &r.Credential},
		{p + "scale-set-id", &r.ScaleSetID},
		{p + "job", &r.Job},
		{p + "node", &r.Node},
		{p + "hooks", &r.Hooks},
		{p + "waiting", (*string)(&r.Waiting)},
		{p + "reason", (*string)(&r.Reason)},
		{p + "message", &r.Message},
		{p + "exit-code", &r.ExitCode},
		{p + "deregistered", &r.Deregistered},
		{p + "leftover", &r.Leftover},
		{p + "searched-through", &r.SearchedThrough},
		{p + "output", &r.Output},
		{p + "pod-kept", &r.PodKept},
		{p + "interrupted-at", &r.InterruptedAt},
		{p + "rerun", (*string)(&r.Rerun)},
		{p + "rerun-message", &r.RerunMessage},
		{p + "rerun-at", &r.RerunAt},
		{p + "connect-error", &r.ConnectError},
		{p + "refused-for", (*string)(&r.RefusedFor)},
		{p + "refused-until", &r.RefusedUntil},
		{p + "requested-at", &r.RequestedAt},
		{p + "waiting-since", &r.WaitingSince},
		{p + "reserved-until", &r.ReservedUntil},
		{p + "conflict-at", &r.ConflictAt},
		{p + "registered-at", &r.RegisteredAt},
		{p + "scheduled-at", &r.ScheduledAt},
		{p + "running-at", &r.RunningAt},
		{p + "online-at", &r.OnlineAt},
		{p + "offline-since", &r.OfflineSince},
		{p + "unlisted-at", &r.UnlistedAt},
		{p + "busy-at", &r.BusyAt},
		{p + "vetoed-at", &r.VetoedAt},
		{p + "retired-at", &r.RetiredAt},
		{p + "removal-at", &r.RemovalAt},
		{p + "exited-at", &r.ExitedAt},
		{p + "finished-at", &r.FinishedAt},
	}
}

// ParseRunner reads a record. An annotation that cannot be read counts as absent, so that one edited
// record cannot stop its pool. Annotations of others, and of later releases, are kept as they are.
func ParseRunner(object *v1alpha1.EphemeralRunner) *Runner {
	r := &Runner{ObjectMeta: object.ObjectMeta, Pool: object.Labels[v1alpha1.LabelPool], Phase: object.Phase()}
	r.ManagedFields = nil
	foreign := maps.Clone(object.Annotations)
	for _, f := range r.fields() {
		if text, ok := foreign[f.key]; ok {
			f.parse(text)
			delete(foreign, f.key)
		}
	}
	r.Annotations = nil
	if len(foreign) > 0 {
		r.Annotations = foreign
	}
	if r.RequestedAt.IsZero() {
		r.RequestedAt = r.CreationTimestamp.Time
	}
	return r
}

// Object turns the runner back into a record.
func (r *Runner) Object() *v1alpha1.EphemeralRunner {
	object := &v1alpha1.EphemeralRunner{ObjectMeta: *r.DeepCopy()}
	metav1.SetMetaDataLabel(&object.ObjectMeta, v1alpha1.LabelPool, r.Pool)
	metav1.SetMetaDataLabel(&object.ObjectMeta, v1alpha1.LabelPhase, string(r.Phase))
	for _, f := range r.fields() {
		if text := f.format(); text != "" {
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, f.key, text)
		}
	}
	return object
}

// Ref names the runner.
func (r *Runner) Ref() events.Ref { return events.Ref{Namespace: r.Namespace, Name: r.Name} }

// PoolRef names the runner's pool.
func (r *Runner) PoolRef() events.Ref { return events.Ref{Namespace: r.Namespace, Name: r.Pool} }

func (f field) parse(text string) {
	switch value := f.value.(type) {
	case *string:
		*value = text
	case *bool:
		*value = text == "true"
	case *int64:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			*value = n
		}
	case **int32:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			*value = new(int32(n))
		}
	case *time.Time:
		*value, _ = time.Parse(time.RFC3339Nano, text)
	}
}

// format gives the empty string for a zero value, which is not stored.
func (f field) format() string {
	switch value := f.value.(type) {
	case *string:
		return *value
	case *bool:
		if *value {
			return "true"
		}
	case *int64:
		if *value != 0 {
			return strconv.FormatInt(*value, 10)
		}
	case **int32:
		if *value != nil {
			return strconv.Itoa(int(**value))
		}
	case *time.Time:
		if !value.IsZero() {
			return value.UTC().Format(timeLayout)
		}
	}
	return ""
}
