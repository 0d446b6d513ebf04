package scaling

import (
	"testing"
	"time"

	"startline.dev/startline/pkg/core/record"
)

func TestSlowCrashesShowWithinAMinute(t *testing.T) {
	crash := func(s *scene, ran, since time.Duration) *record.Runner {
		r := s.failed(record.Crashed, since)
		r.RequestedAt, r.RunningAt = ago(since+ran), ago(since+ran)
		return r
	}
	for name, c := range map[string]struct {
		given func(*scene)
		want  string
	}{
		"one":                      {func(s *scene) { crash(s, 50*sec, 0) }, ReasonReady},
		"one that never connected": {func(s *scene) { crash(s, 50*sec, 0).ConnectError = "offline" }, "Crashed"},
		"two quick ones":           {func(s *scene) { crash(s, 2*sec, 2*sec); crash(s, 2*sec, 0) }, ReasonReady},
		"two slow ones":            {func(s *scene) { crash(s, 25*sec, 25*sec); crash(s, 25*sec, 0) }, "Crashed"},
	} {
		s := newScene()
		c.given(s)
		if got := readyOf(s.decide(t)).Reason; got != c.want {
			t.Errorf("%s: the reason is %s, want %s", name, got, c.want)
		}
	}
}
