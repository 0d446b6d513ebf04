package demand

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// faults are what the model's GitHub does wrong. Times are in seconds.
type faults struct {
	lostPercent, zeroPercent, reassignPercent int
	statisticsLag, eventLag                   int
	phantoms, foreign                         int
}

type modelJob struct {
	guid                    int
	startedAt, length, back int
	runner                  *modelRunner
	done                    bool
}

type modelRunner struct {
	name                string
	onlineAt, exitAt    int
	job                 *modelJob
	retired, everOnline bool
}

type delivery struct {
	at      int
	message events.Message
}

// model is GitHub, listen and score in steps of one second, with a pool that scales on queue depth.
type model struct {
	*testing.T
	faults
	random  *rand.Rand
	now     int
	jobs    []*modelJob
	runners []*modelRunner
	history []events.Statistics
	entries []events.Entry
	transit []delivery

	status  v1alpha1.RunnerPoolStatus
	records map[string]*v1alpha1.WorkflowJob
}

func (m *model) chance(percent int) bool { return m.random.IntN(100) < percent }

func (m *model) post(kind events.EntryType, job *modelJob, result string) {
	entry := events.Entry{Type: kind, RunID: 1, JobID: fmt.Sprint(job.guid), Result: result}
	if job.runner != nil {
		entry.Runner = job.runner.name
	}
	if m.chance(m.lostPercent) {
		entry.Type = "Lost"
	}
	m.entries = append(m.entries, entry)
}

func (m *model) assign() {
	job := &modelJob{guid: m.random.Int(), length: 1 + m.random.IntN(60)}
	m.jobs = append(m.jobs, job)
	m.post(events.EntryAssigned, job, "")
}

func (m *model) stepGitHub() {
	s := events.Statistics{AssignedJobs: int32(m.phantoms + m.foreign), RunningJobs: int32(m.foreign)}
	s.RegisteredRunners, s.BusyRunners = s.RunningJobs, s.RunningJobs
	for _, job := range m.jobs {
		free := slices.IndexFunc(m.runners, func(r *modelRunner) bool { return r.job == nil && !r.retired && r.onlineAt <= m.now })
		switch {
		case job.done || job.back > m.now:
			continue
		case job.back == m.now:
			job.guid += m.random.IntN(2)
			m.post(events.EntryAssigned, job, "")
		case job.runner == nil && free >= 0:
			job.runner, job.startedAt, m.runners[free].job = m.runners[free], m.now, job
			m.post(events.EntryStarted, job, "")
		case job.runner == nil && m.chance(m.reassignPercent):
			job.back = m.now + 1 + m.random.IntN(5)
			m.post(events.EntryCompleted, job, "canceled")
			continue
		case job.runner != nil && m.now >= job.startedAt+job.length:
			job.done, job.runner.exitAt = true, m.now+m.random.IntN(5)
			m.post(events.EntryCompleted, job, "succeeded")
			continue
		}
		if s.AssignedJobs++; job.runner != nil {
			s.RunningJobs++
			s.BusyRunners++
		}
	}
	for _, r := range m.runners {
		if !r.retired && r.exitAt == 0 {
			s.RegisteredRunners++
		}
	}
	m.history = append(m.history, s)
}

func (m *model) stepListen() {
	s := m.history[max(len(m.history)-1-m.statisticsLag, 0)]
	if m.chance(m.zeroPercent) {
		s = events.Statistics{}
	}
	if len(m.entries) > 0 || m.now%10 == 0 && !Agrees(&m.status, 1, s) {
		message := events.Message{Ref: pool, ScaleSetID: 1, At: at(m.now), Statistics: &s, Entries: m.entries}
		for range 1 + m.random.IntN(2) {
			m.transit = append(m.transit, delivery{m.now + m.random.IntN(m.eventLag+1), message})
		}
		m.entries = nil
	}
}

func (m *model) receive() {
	m.transit = slices.DeleteFunc(m.transit, func(d delivery) bool {
		if d.at > m.now {
			return false
		}
		m.status.Demand = Observe(m.status.Demand, d.message)
		for _, update := range Updates(d.message, acme) {
			if m.records[update.Name] == nil {
				m.records[update.Name] = &v1alpha1.WorkflowJob{}
			}
			Advance(m.records[update.Name], update)
		}
		return true
	})
}

// view is what score knows: the records, and the pods' states. free are the runners that it takes to have no job.
func (m *model) view() (in Input, free []*modelRunner) {
	in = Input{State: m.status.Demand, Now: at(m.now)}
	named := map[string]*v1alpha1.WorkflowJob{}
	for _, job := range m.records {
		if named[job.Status.Runner] = job; job.Phase() == v1alpha1.JobQueued {
			in.Queued = append(in.Queued, job)
		}
	}
	for _, r := range m.runners {
		var seen Runner
		if r.onlineAt <= m.now {
			seen.RunningAt = at(r.onlineAt)
		}
		if r.exitAt != 0 && r.exitAt <= m.now {
			seen.TookAt, seen.EndedAt, seen.Unnamed = at(r.exitAt), at(r.exitAt), true
		}
		switch job := named[r.name]; {
		case r.retired:
			continue
		case job != nil:
			seen.TookAt, seen.Unnamed = job.Status.StartedAt.Time, false
			if done := job.Status.DoneAt; done != nil && (seen.EndedAt.IsZero() || done.Time.Before(seen.EndedAt)) {
				seen.EndedAt = done.Time
			}
		case seen.TookAt.IsZero():
			free = append(free, r)
			if r.everOnline = r.everOnline || m.now%60 == 0 && r.job == nil && r.onlineAt <= m.now; r.everOnline {
				seen.IdleSince = seen.RunningAt
			}
		}
		in.Runners = append(in.Runners, seen)
	}
	return in, free
}

func (m *model) stepScore() {
	m.receive()
	in, free := m.view()
	result := Count(in)
	in.State = result.State
	if again := Count(in); !equality.Semantic.DeepEqual(again.State, result.State) || again.Queued != result.Queued {
		m.Fatalf("at %d s, a second count gave %d and %+v after %d and %+v", m.now, again.Queued, again.State, result.Queued, result.State)
	}
	m.status.Demand, m.status.Queued = result.State, int32(result.Queued)
	for _, job := range result.Gone {
		Close(job, at(m.now))
	}
	for range result.Queued - len(free) {
		m.runners = append(m.runners, &modelRunner{name: fmt.Sprint("linux-abcde-", len(m.runners)+1), onlineAt: m.now + 2 + m.random.IntN(20)})
	}
	for _, r := range free[min(result.Keep, len(free)):] {
		// GitHub refuses to remove a runner that has a job.
		r.retired = r.job == nil
	}
}

// run plays three minutes of jobs and then quiet, and checks what holds under every fault.
func run(t *testing.T, seed uint64, f faults) *model {
	m := &model{T: t, faults: f, random: rand.New(rand.NewPCG(seed, 0)), records: map[string]*v1alpha1.WorkflowJob{}}
	for m.now = 1; m.now < int(14*time.Minute/time.Second); m.now++ {
		if m.now < 180 && m.chance(4) {
			for range 1 + m.random.IntN(6) {
				m.assign()
			}
		}
		m.stepGitHub()
		m.stepListen()
		m.stepScore()
	}
	in, free := m.view()
	switch {
	case slices.ContainsFunc(m.jobs, func(job *modelJob) bool { return !job.done }):
		t.Fatalf("seed %d: a job never ran", seed)
	case len(free) > 0 || len(in.Queued) > 0 || m.status.Queued > 0:
		t.Fatalf("seed %d: %d runners, %d queued records and a demand of %d are left", seed, len(free), len(in.Queued), m.status.Queued)
	case f.zeroPercent == 0 && !Agrees(&m.status, 1, m.history[len(m.history)-1]):
		t.Fatalf("seed %d: listen would never fall silent", seed)
	}
	return m
}

func TestEachJobCostsOneRunnerWhileNothingIsLost(t *testing.T) {
	for name, f := range map[string]faults{
		"a good day":               {},
		"stale statistics":         {statisticsLag: 25},
		"statistics often zero":    {zeroPercent: 30},
		"statistics always zero":   {zeroPercent: 100},
		"late, repeated events":    {eventLag: 20},
		"reassignments":            {reassignPercent: 5},
		"another system's runners": {foreign: 7},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				if m := run(t, seed, f); len(m.runners) != len(m.jobs) {
					t.Fatalf("seed %d: %d jobs cost %d runners", seed, len(m.jobs), len(m.runners))
				}
			}
		})
	}
}

func TestNoJobIsForgottenAndDemandEnds(t *testing.T) {
	for name, f := range map[string]faults{
		"some entries lost": {lostPercent: 30},
		"all entries lost":  {lostPercent: 100},
		"phantoms":          {phantoms: 15},
		"all at once":       {lostPercent: 30, zeroPercent: 10, reassignPercent: 3, statisticsLag: 10, eventLag: 10, foreign: 2},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				if m := run(t, seed, f); len(m.runners) > len(m.jobs)*3/2+f.phantoms+2 {
					t.Fatalf("seed %d: %d jobs cost %d runners", seed, len(m.jobs), len(m.runners))
				}
			}
		})
	}
}
