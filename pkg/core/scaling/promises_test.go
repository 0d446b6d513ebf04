package scaling

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

// Delays of the model, in seconds. A webhook's, plus the lag of a view, stays under webhookGrace.
const (
	maxWebhookDelay = 20
	maxViewLag      = 6
	maxWriteDelay   = 3
)

var (
	errOverCap   = errors.New("a runner above the maximum")
	errWasted    = errors.New("a wasted runner")
	errForgotten = errors.New("a forgotten job")
)

// handicap takes one part out of the rule, by hiding what it reads or renaming what it creates.
type handicap struct {
	hide   func(*record.Runner)
	number func(m *model, view []*record.Runner, i int) int64
}

// model is one pool with three scorers. Each sees runners and jobs as they were some seconds ago, and
// webhooks and writes arrive late, twice and out of order.
type model struct {
	*scene
	handicap
	random *rand.Rand
	second int
	agenda map[int][]func()
	// history holds the records at each second, which are copied on write.
	history []Input
	// atGitHub are the jobs that no runner has taken, and listening the runners that could.
	atGitHub  []int64
	listening []string
	ran       int
	broken    error
}

func (m *model) within(seconds int, action func()) {
	at := m.second + 1 + m.random.IntN(seconds)
	m.agenda[at] = append(m.agenda[at], action)
}

func (m *model) update(name string, change func(*record.Runner)) {
	i := slices.IndexFunc(m.Runners, func(r *record.Runner) bool { return r.Name == name })
	m.Runners[i] = new(*m.Runners[i])
	change(m.Runners[i])
}

func (m *model) webhook(id int64, phase v1alpha1.JobPhase, runner string) {
	news := record.JobUpdate{Job: v1alpha1.WorkflowJobSpec{Host: "github.com", ID: id, Repository: "acme/web", Labels: []string{"linux"}}, Phase: phase, Runner: runner}
	for range 1 + m.random.IntN(2) {
		m.within(maxWebhookDelay, func() {
			i := slices.IndexFunc(m.Jobs, func(job *v1alpha1.WorkflowJob) bool { return job.Spec.ID == id })
			if i < 0 {
				i, m.Jobs = len(m.Jobs), append(m.Jobs, &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: "ci/linux"}})
			}
			m.Jobs[i] = m.Jobs[i].DeepCopy()
			record.Advance(m.Jobs[i], news, m.Now)
			if runner != "" {
				m.update(runner, func(r *record.Runner) { r.Claim(news.Name(), m.Now); r.Occupy(m.Now) })
			}
		})
	}
}

func (m *model) create(name string) {
	if slices.ContainsFunc(m.Runners, func(r *record.Runner) bool { return r.Name == name }) {
		return
	}
	m.Runners = append(m.Runners, &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, Phase: v1alpha1.RunnerRequested, RequestedAt: m.Now})
	if countIf(m.Runners, (*record.Runner).Live) > int(*m.spec.MaxRunners) {
		m.broken = errOverCap
	}
	m.within(5, func() {
		m.update(name, func(r *record.Runner) { r.Register(1, "", "", m.Now); r.Phase = v1alpha1.RunnerIdle })
		m.listening = append(m.listening, name)
	})
}

// dispatch is GitHub, which gives any job to any runner.
func (m *model) dispatch() {
	for len(m.atGitHub) > 0 && len(m.listening) > 0 {
		i, j := m.random.IntN(len(m.atGitHub)), m.random.IntN(len(m.listening))
		id, runner := m.atGitHub[i], m.listening[j]
		m.atGitHub, m.listening = slices.Delete(m.atGitHub, i, i+1), slices.Delete(m.listening, j, j+1)
		m.webhook(id, v1alpha1.JobStarted, runner)
		m.within(15, func() {
			m.ran++
			m.webhook(id, v1alpha1.JobDone, runner)
			m.update(runner, func(r *record.Runner) {
				r.ExitCode, r.ExitedAt = new(int32(0)), m.Now
				r.Retire(record.Exited, "", m.Now)
			})
			m.within(maxWriteDelay, func() { m.update(runner, func(r *record.Runner) { r.Finish(m.Now) }) })
		})
	}
}

func (m *model) decideOn(runners []*record.Runner, jobs []*v1alpha1.WorkflowJob) Decision {
	if m.hide != nil {
		runners = slices.Clone(runners)
		for i, r := range runners {
			runners[i] = new(*r)
			m.hide(runners[i])
		}
	}
	return Decide(Input{Pool: m.Pool, Runners: runners, Jobs: jobs, Now: m.Now})
}

func (m *model) score() {
	past := func() Input { return m.history[max(m.second-m.random.IntN(maxViewLag), 0)] }
	view := past().Runners
	d := m.decideOn(view, past().Jobs)
	// No job is cancelled here, so a surplus that the true records confirm is waste.
	if len(d.Retire) > 0 && len(m.decideOn(m.Runners, m.Jobs).Retire) > 0 {
		m.broken = errWasted
	}
	for i, name := range d.Create {
		if m.number != nil {
			name = record.TicketName(record.Prefix(m.Pool), m.number(m, view, i))
		}
		m.within(maxWriteDelay, func() { m.create(name) })
	}
}

// play gives the first promise that a run broke, or nil.
func play(seed uint64, h handicap) error {
	m := &model{scene: newScene(), handicap: h, random: rand.New(rand.NewPCG(seed, 0)), agenda: map[int][]func(){}}
	jobs, standby := 1+m.random.IntN(12), m.random.IntN(3)
	m.spec.MinRunners, m.spec.ScaleDownDelay = int32(standby), duration(0)
	m.max(int32(2 + m.random.IntN(10)))
	for id := range int64(jobs) {
		m.within(20, func() { m.atGitHub = append(m.atGitHub, id); m.webhook(id, v1alpha1.JobQueued, "") })
	}
	for quiet := 0; quiet < 2*maxViewLag && m.broken == nil; m.second++ {
		m.Now = t0.Add(time.Duration(m.second) * sec)
		actions := m.agenda[m.second]
		delete(m.agenda, m.second)
		m.random.Shuffle(len(actions), func(i, j int) { actions[i], actions[j] = actions[j], actions[i] })
		for _, action := range actions {
			action()
		}
		m.dispatch()
		m.history = append(m.history, Input{Runners: slices.Clone(m.Runners), Jobs: slices.Clone(m.Jobs)})
		for range m.random.IntN(4) {
			m.score()
		}
		if quiet++; len(m.agenda) > 0 || m.ran < jobs {
			quiet = 0
		}
		if m.second > 1000 {
			return errForgotten
		}
	}
	if m.broken == nil && len(m.Runners) > jobs+standby {
		return fmt.Errorf("%w: %d for %d jobs and %d standby", errWasted, len(m.Runners), jobs, standby)
	}
	return m.broken
}

const seeds = 60

func TestLaggingScorersKeepThePromises(t *testing.T) {
	for seed := range uint64(seeds) {
		if err := play(seed, handicap{}); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestEachPartOfTheRuleIsNeeded(t *testing.T) {
	for name, c := range map[string]struct {
		handicap
		want error
	}{
		"names are tickets": {handicap{number: func(m *model, _ []*record.Runner, _ int) int64 { return 1 + m.random.Int64N(1e9) }}, errOverCap},
		"the lowest numbers": {handicap{number: func(_ *model, view []*record.Runner, i int) int64 {
			var highest int64
			for _, r := range view {
				highest = max(highest, r.Number())
			}
			return highest + 1 + int64(i)
		}}, errOverCap},
		"either record counts": {handicap{hide: func(r *record.Runner) {
			if r.Job != "" {
				r.Job = "some job"
			}
		}}, errWasted},
		"an unexplained exit offsets a job": {handicap{hide: func(r *record.Runner) { r.ExitCode = nil }}, errWasted},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(seeds) {
				if err := play(seed, c.handicap); errors.Is(err, c.want) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("none of %d runs without it gave %v", seeds, c.want)
		})
	}
}
