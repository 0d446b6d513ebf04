package resync

import (
	"maps"
	"slices"
	"time"

	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
)

const (
	// overlookedAfter is far longer than GitHub takes to assign a job to a set that has room. A job that GitHub
	// only holds back looks the same, and would cost a runner, so most holds should be over by then.
	overlookedAfter = 2 * time.Minute
	// maxOverlooked bounds the runners that one sweep asks of a set, since the jobs may wait for something else.
	maxOverlooked = 10
)

// mayOverlook tells whether a job that a pool's scale set is not told of would be left waiting.
func (v *index) mayOverlook(pool *placement.Pool) bool {
	return demand.Room(pool.RunnerPool) > 0 && demand.Quiet(pool.RunnerPool, v.now)
}

// overlookedBy gives the scale set that should have been told of a queued job, or nil.
func (v *index) overlookedBy(truth record.JobUpdate) *placement.Pool {
	if created := truth.Times.CreatedAt; created == nil || v.now.Sub(created.Time) < overlookedAfter || truth.Clean() != nil {
		return nil
	}
	fitting := placement.Fitting(slices.Collect(maps.Values(v.prepared)), &truth.Job)
	// Another pool may have the job, or be about to.
	if slices.ContainsFunc(fitting, func(pool *placement.Pool) bool { return pool.TakesWebhooks() || !demand.Quiet(pool.RunnerPool, v.now) }) {
		return nil
	}
	if i := slices.IndexFunc(fitting, v.mayOverlook); i >= 0 {
		return fitting[i]
	}
	return nil
}

// noteOverlooked reports a queued job to its scale set, but not again while the record of the last time is kept.
func (p *pass) noteOverlooked(truth record.JobUpdate) {
	pool := p.overlookedBy(truth)
	if pool == nil {
		return
	}
	ref, entry := record.PoolRef(pool.RunnerPool), demand.Overlooked(truth.Job)
	name := demand.Updates(events.Message{Entries: []events.Entry{entry}}, pool.Scope)[0].Name
	p.report(func(f *Findings) {
		entries := f.Overlooked[ref].Entries
		if p.jobs[name] == nil && !p.announced[name] && len(entries) < min(demand.Room(pool.RunnerPool), maxOverlooked) {
			p.announced[name] = true
			f.Overlooked[ref] = events.Message{Ref: ref, ScaleSetID: pool.ScaleSetID(), At: p.now, Entries: append(entries, entry)}
		}
	})
}
