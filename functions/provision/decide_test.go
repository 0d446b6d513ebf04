package provision

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestTakeTurns(t *testing.T) {
	// A runner is its pool's letter and its place in the order of arrival; a ? marks a pod with no node.
	// Here the pool that draws last goes first.
	for backlog, want := range map[string]string{
		"a3 a1 a2":             "a1 a2 a3",
		"a1 a2 a3 b4 c5 b6":    "c5 b4 a1 b6 a2 a3",
		"a1? a2? a3":           "a3 a1? a2?",
		"a1 a2 a3? a4? b5? b6": "b6 a1 a2 b5? a3? a4?",
	} {
		pools := map[byte]*v1alpha1.RunnerPool{'a': {}, 'b': {}, 'c': {}}
		var waiting []*candidate
		for name := range strings.FieldsSeq(backlog) {
			runner := &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, RequestedAt: time.Unix(int64(name[1]), 0)}
			waiting = append(waiting, &candidate{runner: runner, pool: pools[name[0]], pod: &pod{scheduled: !strings.HasSuffix(name, "?")}})
		}
		var names []string
		lot := 0
		for _, c := range takeTurns(waiting, func() int { lot--; return lot }) {
			names = append(names, c.runner.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s are served as %s, want %s", backlog, got, want)
		}
	}
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(seconds int) time.Time { return noon.Add(-time.Duration(seconds) * time.Second) }

func TestNextStep(t *testing.T) {
	for name, tc := range map[string]struct {
		runner *record.Runner
		want   step
	}{
		"no record":                    {nil, nothing},
		"new":                          {&record.Runner{Phase: v1alpha1.RunnerRequested}, podAndRegistration},
		"retired":                      {&record.Runner{Phase: v1alpha1.RunnerRetiring}, nothing},
		"running":                      {&record.Runner{Phase: v1alpha1.RunnerBusy, RunningAt: ago(90)}, nothing},
		"just registered":              {&record.Runner{Phase: v1alpha1.RunnerStarting, RegisteredAt: ago(29), ConflictAt: ago(40)}, awaitSecret},
		"registered a while ago":       {&record.Runner{Phase: v1alpha1.RunnerStarting, RegisteredAt: ago(30)}, replaceIfNoSecret},
		"its name was just taken":      {&record.Runner{Phase: v1alpha1.RunnerRequested, ConflictAt: ago(29)}, awaitSecret},
		"its name was taken a while":   {&record.Runner{Phase: v1alpha1.RunnerRequested, ConflictAt: ago(30)}, replaceIfNoSecret},
		"busy, but never seen running": {&record.Runner{Phase: v1alpha1.RunnerBusy, RegisteredAt: ago(30)}, replaceIfNoSecret},
	} {
		if got := nextStep(tc.runner, noon); got != tc.want {
			t.Errorf("%s: step %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhoMayRegisterARunner(t *testing.T) {
	for name, tc := range map[string]struct {
		runner            record.Runner
		ownEvent, backlog bool
	}{
		"new":                               {runner: record.Runner{RequestedAt: ago(24)}, ownEvent: true},
		"its own event may still be at it":  {runner: record.Runner{RequestedAt: ago(48)}},
		"its own event is over":             {runner: record.Runner{RequestedAt: ago(49)}, backlog: true},
		"released":                          {runner: record.Runner{RequestedAt: ago(1), ReservedUntil: ago(3600)}, backlog: true},
		"reserved by a replica":             {runner: record.Runner{RequestedAt: ago(90), ReservedUntil: ago(-1)}},
		"refused, so that score must probe": {runner: record.Runner{RequestedAt: ago(90), Waiting: record.PodRefused}},
		"its name is taken":                 {runner: record.Runner{RequestedAt: ago(90), ConflictAt: ago(80)}},
	} {
		tc.runner.Phase = v1alpha1.RunnerRequested
		if own, backlog := reservedForItsEvent(&tc.runner, noon), inBacklog(&tc.runner, noon); own != tc.ownEvent || backlog != tc.backlog {
			t.Errorf("%s: reserved for its own event %t, in the backlog %t", name, own, backlog)
		}
	}
}
