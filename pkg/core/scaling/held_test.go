package scaling

import (
	"testing"
	"time"

	"startline.dev/startline/pkg/core/record"
)

func TestUntakenJobs(t *testing.T) {
	for name, c := range map[string]struct {
		given         func(*scene)
		held, untaken int
	}{
		"beside an idle runner":    {func(s *scene) { s.online(time.Hour); s.queue(2, 2*minute) }, 2, 2},
		"a job that has just come": {func(s *scene) { s.online(time.Hour); s.queuedFor(time.Hour).Status.MovedAt = storedTime(ago(minute)) }, 0, 0},
		"one that comes back":      {func(s *scene) { s.queued().Status.UntakenIn = []string{"ci/linux"} }, 1, 0},
		"overtaken in a busy pool": {func(s *scene) { s.queuedFor(2 * minute); s.busySince(10 * sec); s.online(sec) }, 0, 1},
		"overtaken while runners wait for nodes": {func(s *scene) {
			s.queue(2, 2*minute)
			s.busySince(10 * sec)
			s.online(sec)
			s.starting()
		}, 0, 0},
		"in a paused pool they overflow": {func(s *scene) { s.spec.Paused = true; s.online(time.Hour); s.queuedFor(time.Hour) }, 1, 0},
	} {
		s := newScene()
		c.given(s)
		if d := s.decide(t); len(d.Held) != c.held || len(d.Untaken) != c.untaken {
			t.Errorf("%s: %d held and %d untaken, want %d and %d", name, len(d.Held), len(d.Untaken), c.held, c.untaken)
		}
	}
}

func TestWhichRunnerIsInspected(t *testing.T) {
	for name, c := range map[string]struct {
		given func(*scene) *record.Runner
	}{
		"none while all is well": {func(s *scene) *record.Runner { s.online(time.Hour); s.starting().RegisteredAt = t0; return nil }},
		"a slow pod":             {func(s *scene) *record.Runner { waits(s.starting(), record.PodSetupFailed, sec); return s.starting() }},
		"a pod that may recover": {func(s *scene) *record.Runner { return waits(s.starting(), record.PodSetupFailed, sec) }},
		"one that takes no job":  {func(s *scene) *record.Runner { s.queuedFor(time.Hour); return s.online(time.Hour) }},
	} {
		s := newScene()
		s.spec.MinRunners = 2
		if want, got := c.given(s), s.decide(t).Inspect; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
