package simgithub

import (
	"net/http"
	"slices"
)

// attemptJobs are the jobs of a run's latest attempt.
func (r *run) attemptJobs() []*job {
	return filtered(r.jobs, func(j *job) bool { return j.reruns == r.reruns })
}

func (s *Server) rerunJob(c *call) reply {
	j := s.jobs[c.id("id")]
	switch {
	case j == nil || j.repository != c.scope:
		return notFound()
	case j.reruns != j.run.reruns:
		return failure(http.StatusForbidden, "Only jobs from the current attempt can be re-run")
	}
	return s.rerun(j.run, func(other *job) bool { return other == j })
}

func (s *Server) rerunFailedJobs(c *call) reply {
	r := s.runIn(c)
	if r == nil {
		return notFound()
	}
	return s.rerun(r, func(j *job) bool { return j.Conclusion == "failure" || j.Conclusion == "cancelled" })
}

// rerun starts an attempt. As at GitHub, it lists the jobs that it does not run too, under new ids.
func (s *Server) rerun(r *run, again func(*job) bool) reply {
	if r.open > 0 {
		return failure(http.StatusForbidden, "The workflow run containing this job is already running")
	}
	jobs := r.attemptJobs()
	if !slices.ContainsFunc(jobs, again) {
		return failure(http.StatusForbidden, "This workflow run cannot be retried")
	}
	r.reruns++
	for _, j := range jobs {
		if again(j) {
			s.enqueue(s.addJob(r, j.spec))
			continue
		}
		carried := *j
		carried.ID, carried.reruns = s.nextID(), r.reruns
		s.jobs[carried.ID], r.jobs = &carried, append(r.jobs, &carried)
	}
	return reply{http.StatusCreated, struct{}{}}
}
