package placement

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestAnUntakenJobGoesRoundThePools(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	group := func(name string) func(*v1alpha1.RunnerPool) {
		return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup = name }
	}
	pools := []*Pool{newPool("a"), newPool("b", group("staging")), newPool("c", group("production")), newPool("d")}
	for name, c := range map[string]struct {
		tried      []string
		stayed     time.Duration
		room, want string
	}{
		"to the next pool":                    {nil, 0, "bcd", "b [ci/a]"},
		"past those that it has tried":        {[]string{"ci/b"}, 0, "bcd", "c [ci/b ci/a]"},
		"as held, to a pool of its group":     {nil, 0, "d", "d [ci/a ci/d]"},
		"nowhere without room":                {nil, time.Hour, "", ""},
		"it rests once it has tried all":      {[]string{"ci/c", "ci/b"}, 9 * time.Minute, "bc", ""},
		"and then tries the least recent one": {[]string{"ci/a", "ci/c", "ci/b"}, 10 * time.Minute, "bc", "c [ci/c ci/b ci/a]"},
	} {
		job := &v1alpha1.WorkflowJob{Spec: *newJob(), Status: v1alpha1.WorkflowJobStatus{
			Pool: "ci/a", UntakenIn: c.tried, MovedAt: new(metav1.NewMicroTime(now.Add(-c.stayed))),
		}}
		got := ""
		for _, move := range NewMover(pools[0], pools, rooms(c.room)).PassOn([]*v1alpha1.WorkflowJob{job}, now) {
			got = fmt.Sprint(move.To.Name, " ", move.Apply(now).Status.UntakenIn)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
