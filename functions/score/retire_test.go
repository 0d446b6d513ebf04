package score

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestAListingWinsAndOnlyWhatJustClosedIsReadAgain(t *testing.T) {
	runner := func(name string, phase v1alpha1.RunnerPhase) *record.Runner {
		return &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, Phase: phase}
	}
	listed := []*record.Runner{runner("moved", v1alpha1.RunnerBusy), runner("new", v1alpha1.RunnerRequested)}
	watched := []*record.Runner{
		runner("moved", v1alpha1.RunnerIdle), runner("old", v1alpha1.RunnerFinished),
		runner("closed", v1alpha1.RunnerIdle), runner("closed", v1alpha1.RunnerBusy), runner("deleted", v1alpha1.RunnerIdle),
	}
	var reread []string
	all, err := complete(listed, watched, (*record.Runner).Live, func(r *record.Runner) (*record.Runner, error) {
		if reread = append(reread, r.Name); r.Name == "deleted" {
			return nil, nil
		}
		return runner(r.Name, v1alpha1.RunnerFinished), nil
	})
	var got []string
	for _, r := range all {
		got = append(got, r.Name+" "+string(r.Phase))
	}
	if want := []string{"moved Busy", "new Requested", "old Finished", "closed Finished"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if want := []string{"closed", "deleted"}; !slices.Equal(reread, want) {
		t.Errorf("read %v again, want %v", reread, want)
	}
}
