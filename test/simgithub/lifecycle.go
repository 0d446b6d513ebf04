package simgithub

import (
	"cmp"
	"time"
)

const pickUpTimeout = 60 * time.Second

func (s *Server) enqueue(j *job) {
	j.State, j.Held = JobQueued, j.spec.Held
	s.announce(j, "queued")
	s.after(queueTimeout, func() {
		if j.State == JobQueued {
			s.complete(j, "cancelled")
		}
	})
	if !j.Held {
		s.admit(j)
	}
}

// admit makes a queued job available to runners, if its run has room for it.
func (s *Server) admit(j *job) {
	if limit := j.spec.MaxParallel; limit > 0 && j.run.admitted >= limit {
		j.Held = true
		j.run.backlog = append(j.run.backlog, j)
		return
	}
	j.Held, j.admitted = false, true
	j.run.admitted++
	if j.spec.Hosted {
		j.RunnerID, j.RunnerName = s.nextID(), "GitHub Actions 1"
		j.groupID, j.groupName = hostedGroupID, "GitHub Actions"
		s.start(j)
		return
	}
	s.offerJob(j)
}

func (s *Server) assign(j *job, r *runner) {
	s.queued.remove(j.wants.key, j)
	s.idle.remove(r.class, r)
	j.runner, r.job = r, j
	if r.picksUp {
		j.RunnerID, j.RunnerName, r.JobID = r.ID, r.Name, j.ID
		j.groupID, j.groupName = r.group.ID, r.group.Name
		s.start(j)
		return
	}
	s.after(pickUpTimeout, func() {
		if j.State == JobQueued {
			s.requeue(j)
		}
	})
}

func (s *Server) requeue(j *job) {
	r := j.runner
	j.runner, r.job = nil, nil
	j.Requeues++
	s.scheduleExpiry(r) // it may have been spared while it had the job
	if s.faults.AnnounceRequeue {
		s.announce(j, "queued")
	}
	s.offerJob(j)
	s.offerRunner(r)
}

func (s *Server) start(j *job) {
	j.State, j.StartedAt = JobInProgress, s.now
	s.announce(j, "in_progress")
	s.startedInSet(j)
	if j.spec.Duration > 0 {
		s.after(j.spec.Duration, func() { s.finish(j) })
	}
}

func (s *Server) finish(j *job) bool {
	if j.State != JobInProgress || j.Lost {
		return false
	}
	s.complete(j, cmp.Or(j.spec.Conclusion, "success"))
	return true
}

func (s *Server) complete(j *job, conclusion string) {
	if j.State == JobCompleted {
		return
	}
	ran := j.State == JobInProgress
	s.queued.remove(j.wants.key, j)
	j.State, j.Conclusion, j.CompletedAt, j.Held = JobCompleted, conclusion, s.now, false
	s.announce(j, "completed")
	if r := j.runner; r != nil {
		r.job = nil
		s.release(r, ran)
	}
	s.completedInSet(j)
	s.leaveRun(j)
}

// release deals with a runner whose job is over.
func (s *Server) release(r *runner, ran bool) {
	if !ran || r.persistent {
		s.offerRunner(r)
		return
	}
	r.spent = true
	if !r.dead {
		s.remove(r, RemovedAfterJob)
	}
	r.wake()
}

func (s *Server) leaveRun(j *job) {
	r := j.run
	if r.open--; r.open == 0 {
		r.repository.activeRuns = without(r.repository.activeRuns, r)
	}
	r.backlog = without(r.backlog, j)
	if !j.admitted {
		return
	}
	r.admitted--
	if len(r.backlog) > 0 {
		next := r.backlog[0]
		r.backlog = r.backlog[1:]
		s.admit(next)
	}
}
