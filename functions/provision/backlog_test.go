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
		var waiting []*work
		for name := range strings.FieldsSeq(backlog) {
			runner := &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, RequestedAt: time.Unix(int64(name[1]), 0)}
			waiting = append(waiting, &work{runner: runner, pool: pools[name[0]], pod: &pod{scheduled: !strings.HasSuffix(name, "?")}})
		}
		var names []string
		lot := 0
		for _, w := range takeTurns(waiting, func() int { lot--; return lot }) {
			names = append(names, w.runner.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s are served as %s, want %s", backlog, got, want)
		}
	}
}
