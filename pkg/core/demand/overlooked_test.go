package demand

import (
	"testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestOverlookedJobsCostOneRunnerEach(t *testing.T) {
	var queued []*v1alpha1.WorkflowJob
	for id := range int64(2) {
		queued = append(queued, recordOf(message(0, Overlooked(v1alpha1.WorkflowJobSpec{ID: id + 1, RunID: 7, Repository: "acme/web"}))))
	}
	for name, c := range map[string]struct {
		in           Input
		queued, gone int
	}{
		"they wait":                   {Input{Now: at(1)}, 2, 0},
		"GitHub counts them at last":  {Input{Now: at(1), State: reading(nil, 1, 2, 0)}, 2, 0},
		"a job started before":        {Input{Now: at(1), Runners: []Runner{{TookAt: at(-5)}}}, 2, 0},
		"one has started":             {Input{Now: at(20), Runners: []Runner{{TookAt: at(10)}}}, 1, 0},
		"both have started":           {Input{Now: at(20), Runners: []Runner{{TookAt: at(10)}, {TookAt: at(11), Unnamed: true}}}, 0, 2},
		"a runner has just come":      {Input{Now: at(20), Runners: []Runner{{IdleSince: at(10)}}}, 2, 0},
		"a runner has been left idle": {Input{Now: at(130), Runners: []Runner{{IdleSince: at(10)}}}, 0, 2},
	} {
		c.in.Queued = queued
		if got := Count(c.in); got.Queued != c.queued || len(got.Gone) != c.gone {
			t.Errorf("%s: %d are queued and %d gone, want %d and %d", name, got.Queued, len(got.Gone), c.queued, c.gone)
		}
	}
}
