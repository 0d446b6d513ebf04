package resync

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

const (
	maxTracked   = 250
	maxWorkflows = 500
	// headStart puts the run of a workflow that uses the pools before others, though not for ever.
	headStart = 10 * time.Minute
)

// unix is a time in seconds since 1970, or 0 for never. It keeps the stored progress small.
type unix int64

func (u unix) time() time.Time { return time.Unix(int64(u), 0) }

// tracked is what is known of a repository's open runs.
type tracked struct {
	Name    string `json:"name"`
	Private *bool  `json:"private,omitempty"`
	// Recent is true for one of the most recently active repositories.
	Recent bool `json:"recent,omitempty"`
	// ChangedAt is the last sign of a new run: a push, or a failed delivery.
	ChangedAt unix `json:"changed,omitempty"`
	// Deep is true if the open runs do not all fit on the first page of runs.
	Deep bool `json:"deep,omitempty"`
	// QueuedAt is when the queued runs were listed, and FullAt when all open ones were. Since is when tracking began.
	QueuedAt unix               `json:"queued,omitempty"`
	FullAt   unix               `json:"full,omitempty"`
	Since    unix               `json:"since"`
	Runs     map[int64]*openRun `json:"runs,omitempty"`

	// The rest holds for one sweep. inDoubt is true if a job's record calls for a look.
	inDoubt, tried, readable bool
	// ended are the conclusions of the completed runs that were listed.
	ended map[int64]string
}

// openRun is a workflow run that may hold news.
type openRun struct {
	// Status is empty if only a job's record speaks of the run.
	Status string `json:"s,omitempty"`
	// SeenAt is when it got that status, and ReadAt when its jobs were last read since.
	SeenAt unix `json:"t"`
	ReadAt unix `json:"r,omitempty"`
	// Ours is true if its workflow is known to use the pools.
	Ours bool `json:"o,omitempty"`
	// Late is true if the last sweep ran out of time for it, so that it goes first in the next.
	Late bool `json:"l,omitempty"`

	tried bool
}

// rank orders runs by how long they have waited for a read.
func (r *openRun) rank() time.Time {
	if r.Ours {
		return max(r.SeenAt, r.ReadAt).time().Add(-headStart)
	}
	return max(r.SeenAt, r.ReadAt).time()
}

// changed tells whether a run may have appeared that no listing has shown.
func (r *tracked) changed() bool {
	return r.ChangedAt != 0 && r.QueuedAt.time().Sub(r.ChangedAt.time()) < lag
}

// rank orders repositories by how long they have waited for a listing. One that has changed has a lead.
func (r *tracked) rank() time.Time {
	if r.changed() {
		return max(r.QueuedAt, r.Since).time().Add(-2 * quietPeriod)
	}
	return max(r.QueuedAt, r.Since).time()
}

// likely repositories have their queued runs listed in every sweep.
func (r *tracked) likely() bool { return r.Recent || r.inDoubt || r.changed() }

// busy repositories change too often for a full listing to be free.
func (r *tracked) busy() bool { return len(r.Runs) > 0 || r.ChangedAt >= r.FullAt && r.ChangedAt != 0 }

func (r *tracked) run(id int64, now unix) *openRun {
	if r.Runs == nil {
		r.Runs = map[int64]*openRun{}
	}
	r.Runs[id] = cmp.Or(r.Runs[id], &openRun{SeenAt: now})
	return r.Runs[id]
}

// keepRuns drops all but the runs that have waited longest.
func (r *tracked) keepRuns(n int) {
	ids := slices.SortedFunc(maps.Keys(r.Runs), func(a, b int64) int { return r.Runs[a].rank().Compare(r.Runs[b].rank()) })
	for _, id := range ids[min(n, len(ids)):] {
		delete(r.Runs, id)
	}
}

// track needs the scope's lock.
func (s *scopeSync) track(name string) *tracked {
	key := strings.ToLower(name)
	s.progress.Tracked[key] = cmp.Or(s.progress.Tracked[key], &tracked{Name: name, Since: s.stamp()})
	return s.progress.Tracked[key]
}

func (s *scopeSync) stamp() unix { return unix(s.now.Unix()) }

func (s *scopeSync) locked(do func()) {
	s.state.Lock()
	defer s.state.Unlock()
	do()
}

func workflowKey(repository, workflow string) uint32 {
	return crc32.ChecksumIEEE([]byte(strings.ToLower(repository) + " " + workflow))
}

// noteRuns stores a listing of the runs with a status, or of all if that is empty. Only a complete one
// shows which runs have left that status.
func (s *scopeSync) noteRuns(r *tracked, status string, runs []rest.Run, complete bool) {
	s.state.Lock()
	defer s.state.Unlock()
	listed := map[int64]bool{}
	for _, found := range runs {
		// A renamed repository answers under its old name too.
		if rest.ValidRepository(found.Repository.Name) {
			r.Name, r.Private = found.Repository.Name, cmp.Or(found.Repository.Private, r.Private)
		}
		if found.Status == webhook.Completed {
			if r.ended == nil {
				r.ended = map[int64]string{}
			}
			r.ended[found.ID] = found.Conclusion
			delete(r.Runs, found.ID)
			continue
		}
		run := r.run(found.ID, s.stamp())
		if listed[found.ID] = true; run.Status != found.Status {
			run.Status, run.SeenAt, run.ReadAt = found.Status, s.stamp(), 0
		}
		run.Ours = run.Ours || s.progress.Workflows[workflowKey(r.Name, found.Workflow)] != 0
	}
	maps.DeleteFunc(r.Runs, func(id int64, run *openRun) bool {
		return complete && !listed[id] && run.Status != "" && (status == "" || run.Status == status)
	})
}

// trackRecords learns from the job records which repositories and workflows use the pools.
func (s *scopeSync) trackRecords() {
	maps.DeleteFunc(s.progress.Tracked, func(_ string, r *tracked) bool { return r == nil || !rest.ValidRepository(r.Name) })
	for _, r := range s.progress.Tracked {
		maps.DeleteFunc(r.Runs, func(_ int64, run *openRun) bool { return run == nil })
	}
	for _, flagged := range s.checkpoint.Flagged {
		if s.serves(flagged.Name) {
			s.track(flagged.Name).ChangedAt = s.stamp()
		}
	}
	for _, job := range s.open {
		r := s.track(job.Spec.Repository)
		r.inDoubt, r.Private = s.serves(r.Name), cmp.Or(r.Private, new(!job.Spec.Public))
		r.run(job.Spec.RunID, s.stamp()).Ours = true
	}
	for _, job := range s.Jobs {
		if !s.covers(job) {
			continue
		}
		s.progress.Workflows[workflowKey(job.Spec.Repository, job.Spec.Workflow)] = s.now.Unix() / 86400
		if s.endedUnrun(job) && s.serves(job.Spec.Repository) {
			s.track(job.Spec.Repository).inDoubt = true
		}
	}
}

// tidy forgets what needs no further look, and then what does not fit.
func (s *scopeSync) tidy() {
	all, workflows := s.progress.Tracked, s.progress.Workflows
	for key, r := range all {
		maps.DeleteFunc(r.Runs, func(id int64, run *openRun) bool {
			return run.Status == "" && len(s.records[runKey{key, id}]) == 0
		})
		if !r.inDoubt && (!r.likely() && !r.busy() || !s.serves(key)) {
			delete(all, key)
		}
	}
	newest := slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Compare(max(all[b].ChangedAt, all[b].QueuedAt), max(all[a].ChangedAt, all[a].QueuedAt))
	})
	for _, key := range newest[min(maxTracked, len(all)):] {
		delete(all, key)
	}
	latest := slices.SortedFunc(maps.Keys(workflows), func(a, b uint32) int { return cmp.Compare(workflows[b], workflows[a]) })
	for _, key := range latest[min(maxWorkflows, len(latest)):] {
		delete(workflows, key)
	}
}

// behind is how long the oldest work has waited. Runs that have started are read at leisure, so their
// wait counts only once it exceeds headStart.
func (s *scopeSync) behind() time.Duration {
	oldest := s.progress.CatalogAt
	waits := func(since time.Time) {
		if since.Before(oldest) {
			oldest = since
		}
	}
	for _, h := range append([]hook{s.checkpoint.AppHook}, s.progress.Hooks...) {
		for _, failed := range h.Failed {
			waits(failed.At.time())
		}
	}
	for _, r := range s.progress.Tracked {
		if r.likely() {
			waits(max(r.QueuedAt, r.Since).time())
		}
		if r.busy() && s.serves(r.Name) {
			waits(max(r.FullAt, r.Since).time().Add(headStart))
		}
		for _, run := range r.Runs {
			if run.ReadAt == 0 && run.Status == webhook.Queued && !run.Ours {
				waits(run.SeenAt.time())
			} else if run.ReadAt == 0 && run.Status != "" {
				waits(run.SeenAt.time().Add(headStart))
			}
		}
	}
	return max(s.now.Sub(oldest), 0)
}
