// Package plan joins the counting rule and the choice of pools into all that is to be done about one
// pool's name. score carries plans out, and sweep asks for one to see whether score is needed. It does no I/O.
package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/quota"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/events"
)

// Finalizer keeps a deleted pool until its running jobs have finished.
const Finalizer = "startline.dev/drain"

// View is what is known about an install.
type View interface {
	// Names lists every pool, and every vanished one that a runner still names.
	Names() []events.Ref
	Quotas() []*quota.Quota
	Pools() []*placement.Pool
	// Pool is nil if there is none of that name.
	Pool(events.Ref) *placement.Pool
	// Runners are those of every pool that has had the name.
	Runners(events.Ref) []*record.Runner
	// QueuedJobs are those whose QueuedIn is the pool.
	QueuedJobs(events.Ref) []*v1alpha1.WorkflowJob
	// TakenJobs are those whose TakenBy is the prefix.
	TakenJobs(prefix string) []*v1alpha1.WorkflowJob
	// Jobs are all of them, in a slice that the caller may change.
	Jobs() []*v1alpha1.WorkflowJob
	Histories() Histories
}

// QueuedIn is the pool in which a job waits, or zero.
func QueuedIn(job *v1alpha1.WorkflowJob) events.Ref {
	if job.Phase() != v1alpha1.JobQueued {
		return events.Ref{}
	}
	return record.ParseRef(job.Status.Pool)
}

// TakenBy is the prefix of the runner that took a job, or empty.
func TakenBy(job *v1alpha1.WorkflowJob) string {
	prefix, _ := record.SplitTicket(job.Labels[v1alpha1.LabelRunner])
	return prefix
}

// Plan is the counting rule's decision for a pool, with the runners of earlier pools of its name added.
type Plan struct {
	scaling.Decision
	// Pool is nil if it is gone.
	Pool *placement.Pool
	// Live counts the slots that the pool's runners hold.
	Live int
	// Sharing is set if the pool's count had to share out its quotas.
	Sharing *Sharing

	provisioning bool
	now          time.Time
	ref          events.Ref
	// runners are those of every pool that has had the name, and own those of this one.
	runners, own []*record.Runner
	// allowance is nil for a pool under no quota.
	allowance *scaling.Allowance
	// crowded is true if the pool's forecast must leave its ResourceQuota to the jobs of other pools.
	crowded bool
	// swaps are the jobs that the count took as already moved to this pool, or from it.
	swaps []placement.Move
}

// For plans for the pool of the given name.
func For(view View, ref events.Ref, now time.Time) Plan {
	if quotas := view.Quotas(); len(quota.Covering(quotas, ref.String())) > 0 {
		return underQuota(view, quotas, ref, now)
	}
	p := read(view, ref, now)
	p.decide(view, nil)
	return p
}

// Again plans on a later view of the pool alone, within what its quotas left it before.
func (p *Plan) Again(view View, now time.Time) Plan {
	again := read(view, p.ref, now)
	again.crowded, again.swaps = p.crowded, p.swaps
	again.count(view, p.allowance)
	return again
}

// Allowance is what RunnerQuotas leave the pool, or nil if it is under none.
func (p *Plan) Allowance() *scaling.Allowance { return p.allowance }

func read(view View, ref events.Ref, now time.Time) Plan {
	p := Plan{Pool: view.Pool(ref), ref: ref, runners: view.Runners(ref), now: now}
	if p.Pool == nil {
		return p
	}
	p.crowded = scaling.Forecasts(p.Pool.RunnerPool) && crowded(view, ref)
	current := record.Prefix(p.Pool.RunnerPool)
	p.own = make([]*record.Runner, 0, len(p.runners))
	for _, runner := range p.runners {
		if runner.Prefix() == current {
			p.own = append(p.own, runner)
			if runner.Live() {
				p.Live++
			}
			p.provisioning = p.provisioning || runner.Phase == v1alpha1.RunnerRequested && runner.Waiting == "" &&
				runner.ReservedUntil.IsZero() && runner.ConflictAt.IsZero() && now.Sub(runner.RequestedAt) < podstate.Slow
		}
	}
	return p
}

func (p *Plan) decide(view View, allowance *scaling.Allowance) {
	p.swaps = nil
	p.count(view, allowance)
	if p.swaps = p.findSwaps(view); len(p.swaps) > 0 {
		p.count(view, allowance)
	}
}

func (p *Plan) count(view View, allowance *scaling.Allowance) {
	// The view may change meanwhile. In this order a job that starts is missed along with its runner's being
	// busy, which cancels out. In the other it would count twice.
	var taken, gone []*v1alpha1.WorkflowJob
	current := ""
	if p.Pool != nil {
		current = record.Prefix(p.Pool.RunnerPool)
		taken = view.TakenJobs(current)
	}
	queued := p.queuedAfterSwaps(view)
	if p.Pool == nil || p.Pool.TakesWebhooks() {
		queued, gone = withoutSetJobs(queued)
	}
	p.Decision, p.allowance = scaling.Decision{Overflow: queued}, allowance
	if p.Pool != nil {
		in := scaling.Input{Pool: p.Pool.RunnerPool, Jobs: slices.Concat(queued, taken), Runners: p.own, Quota: allowance, Now: p.now}
		p.Decision = scaling.Decide(p.withForecast(in, view))
	}
	strays := map[string][]*record.Runner{}
	for _, runner := range p.runners {
		if runner.Live() && runner.Prefix() != current && record.IsTicket(runner.Name) {
			strays[runner.Prefix()] = append(strays[runner.Prefix()], runner)
		}
	}
	p.Gone = append(p.Gone, gone...)
	for prefix, runners := range strays {
		drain := scaling.Decide(scaling.Input{Pool: vanished(p.ref, prefix, p.now), Jobs: view.TakenJobs(prefix), Runners: runners, Now: p.now})
		p.Retire = append(p.Retire, drain.Retire...)
	}
}

// vanished stands in for a pool whose finalizer was taken off by force, so that it drains like any other.
func vanished(ref events.Ref, prefix string, now time.Time) *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{ObjectMeta: metav1.ObjectMeta{
		Namespace: ref.Namespace, Name: ref.Name, UID: types.UID(record.UIDPart(prefix)), DeletionTimestamp: new(metav1.NewTime(now)),
	}}
}

// Moves finds other pools for the jobs that this one has no runner for, or whose runners leave them untaken.
func (p *Plan) Moves(view View, room placement.Room) []placement.Move {
	if len(p.Overflow)+len(p.Untaken) == 0 {
		return p.swapsOut()
	}
	mover := placement.NewMover(p.Pool, view.Pools(), room)
	return slices.Concat(p.swapsOut(), mover.Spill(p.Overflow), mover.PassOn(p.Untaken, p.now))
}

// Provisioning tells whether some runner is about to get its pod and registration, with nothing to wait for.
func (p *Plan) Provisioning() bool { return p.provisioning || len(p.Create) > 0 }

// StatusDiffers tells whether the pool's stored status is out of date.
func (p *Plan) StatusDiffers() bool {
	return p.Pool != nil && !equality.Semantic.DeepEqual(p.Pool.Status, p.Status)
}

// Unadopted tells whether the pool still needs its finalizer or its anchor, or must try a refused write again.
func (p *Plan) Unadopted() bool {
	return p.Pool != nil && p.Pool.DeletionTimestamp == nil &&
		(!slices.Contains(p.Pool.Finalizers, Finalizer) || p.Pool.Status.Anchor == "" || p.Pool.Status.Scaling.Refusal != nil)
}

// Drained tells whether the pool is deleted, listen has let go of its scale set, and only its finalizer is left.
func (p *Plan) Drained() bool {
	return p.Pool != nil && p.Pool.DeletionTimestamp != nil && p.Live == 0 && p.Pool.Status.ScaleSet == nil && slices.Contains(p.Pool.Finalizers, Finalizer)
}
