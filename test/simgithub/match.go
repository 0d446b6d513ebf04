package simgithub

import (
	"slices"
	"strings"
)

// labelSet holds labels in lower case, sorted.
type labelSet struct {
	names []string
	key   string
}

func newLabelSet(labels []string) labelSet {
	names := mapped(labels, strings.ToLower)
	slices.Sort(names)
	return labelSet{names, strings.Join(names, "\x00")}
}

func (l labelSet) covers(wanted labelSet) bool {
	return !slices.ContainsFunc(wanted.names, func(name string) bool { return !slices.Contains(l.names, name) })
}

// matcher holds what is waiting for a match, in classes, so that the cost of one does not grow with a burst.
type matcher struct {
	queued classes[*job]    // by labels
	idle   classes[*runner] // by scope, group and labels
	paused bool
}

// PauseAssignment stops handing jobs to runners, except by Assign and Faults.AssignOnDelete.
func (s *Server) PauseAssignment() {
	s.locked(func() { s.paused = true })
}

// ResumeAssignment undoes PauseAssignment.
func (s *Server) ResumeAssignment() {
	s.lock()
	defer s.unlock()
	s.paused = false
	s.matchAll()
}

// Assign gives a queued job to an idle runner, and reports whether GitHub's rules allowed that.
func (s *Server) Assign(jobID int64, runnerName string) bool {
	s.lock()
	defer s.unlock()
	j, r := s.mustJob(jobID), s.latestNamed[runnerName]
	if _, queued := s.queued.position[j]; !queued || r == nil || !r.available() || !r.canTake(j) {
		return false
	}
	s.assign(j, r)
	return true
}

func (r *runner) available() bool {
	return r.Online && r.takesJobs && r.job == nil && !r.spent && r.Removed == ""
}

func (r *runner) canTake(j *job) bool {
	if j.spec.Group == "" && len(j.Labels) == 0 {
		return false
	}
	inGroup := j.spec.Group == "" || strings.EqualFold(j.spec.Group, r.group.Name)
	return inGroup && r.sameSide(j) && r.has.covers(j.wants) && r.scope.admits(r.group, j.repository)
}

func (s *Server) offerJob(j *job) {
	s.queued.add(j.wants.key, j)
	if !s.faults.ScaleSets.SetsFirst {
		s.matchJob(j)
	}
	if len(s.sets) > 0 || s.faults.ScaleSets.SetsFirst {
		s.offerToSets(j)
		s.matchJob(j)
	}
}

// matchJob gives a job that is still queued to an idle runner, if one can take it.
func (s *Server) matchJob(j *job) {
	if _, queued := s.queued.position[j]; !queued || s.paused {
		return
	}
	if r := s.runnerFor(j); r != nil {
		s.assign(j, r)
	}
}

func (s *Server) offerRunner(r *runner) {
	if !r.available() {
		return
	}
	s.idle.add(r.class, r)
	if s.paused {
		return
	}
	if j := s.jobFor(r); j != nil {
		s.assign(j, r)
	}
}

func (s *Server) matchAll() {
	var waiting []*runner
	for _, group := range s.idle.list {
		waiting = append(waiting, group.items...)
	}
	s.random.Shuffle(len(waiting), func(a, b int) { waiting[a], waiting[b] = waiting[b], waiting[a] })
	for _, r := range waiting {
		s.offerRunner(r)
	}
}

// runnerFor picks evenly among the idle runners that could take j.
func (s *Server) runnerFor(j *job) (chosen *runner) {
	seen := 0
	for _, group := range s.idle.list {
		if !group.items[0].canTake(j) {
			continue
		}
		seen += len(group.items)
		if at := s.random.IntN(seen); at < len(group.items) {
			chosen = group.items[at]
		}
	}
	return chosen
}

// jobFor picks at random among the queued jobs that r could take.
func (s *Server) jobFor(r *runner) (chosen *job) {
	seen := 0
	for _, group := range s.queued.list {
		if !r.has.covers(group.items[0].wants) {
			continue
		}
		candidate := s.anyOf(group.items, r.canTake)
		if candidate == nil {
			continue
		}
		if seen += len(group.items); s.random.IntN(seen) < len(group.items) {
			chosen = candidate
		}
	}
	return chosen
}

func (s *Server) anyOf(jobs []*job, fits func(*job) bool) *job {
	first := s.random.IntN(len(jobs))
	for i := range jobs {
		if j := jobs[(first+i)%len(jobs)]; fits(j) {
			return j
		}
	}
	return nil
}
