package simgithub

import (
	"cmp"
	"fmt"
	"time"
)

// HostedTraffic is other people's work: runs on GitHub's own runners, which share the repositories, the
// lists of runs and the webhooks with the jobs under test.
type HostedTraffic struct {
	RunsPerMinute int
	// Repositories get the runs at random. The default is DefaultRepository.
	Repositories []string
	// JobsPerRun is 1 by default, and Duration 5 minutes.
	JobsPerRun int
	Duration   time.Duration
	// Unsent lists the deliveries that would be sent as answered, and does not send them. It saves a test's CPU.
	Unsent bool
}

// SetHostedTraffic starts runs as the clock moves, in place of any earlier traffic. The zero value stops it.
// The jobs are in Jobs and CountJobs, with Job.Hosted set.
func (s *Server) SetHostedTraffic(traffic HostedTraffic) {
	s.lock()
	defer s.unlock()
	if s.traffic = &traffic; traffic.RunsPerMinute > 0 {
		traffic.Duration = cmp.Or(traffic.Duration, 5*time.Minute)
		s.scheduleHostedRun(s.traffic, s.now)
	}
}

func (s *Server) scheduleHostedRun(traffic *HostedTraffic, last time.Time) {
	// After a long jump of the clock, only the runs that would still be going are made.
	if oldest := s.now.Add(-traffic.Duration); last.Before(oldest) {
		last = oldest
	}
	at := last.Add(time.Minute / time.Duration(traffic.RunsPerMinute))
	s.timers.add(at, func() {
		if s.traffic != traffic {
			return
		}
		spec := JobSpec{
			Labels: []string{"ubuntu-latest"}, Hosted: true, Duration: traffic.Duration,
			Run: fmt.Sprint("hosted-", s.nextID()), unsent: traffic.Unsent,
		}
		if count := len(traffic.Repositories); count > 0 {
			spec.Repository = traffic.Repositories[s.random.IntN(count)]
		}
		for range max(traffic.JobsPerRun, 1) {
			s.enqueue(s.createJob(spec))
		}
		s.scheduleHostedRun(traffic, at)
	})
}

// SetLatency replaces Options.Latency, which is real time.
func (s *Server) SetLatency(latency time.Duration) { s.latency.Store(int64(latency)) }

// EndRun ends a queued job's run and leaves the job queued, as GitHub does at times. No runner gets the
// job, and no webhook is sent.
func (s *Server) EndRun(jobID int64) {
	s.lock()
	defer s.unlock()
	j := s.mustJob(jobID)
	s.queued.remove(j.wants.key, j)
	j.Held, j.run.endedAt = true, s.now
}
