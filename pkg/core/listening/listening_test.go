package listening

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

func poolWith(labels ...string) *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Name: "linux"},
		Spec:       v1alpha1.RunnerPoolSpec{GitHub: v1alpha1.GitHubSpec{ScaleSet: &v1alpha1.ScaleSet{}}, Labels: labels},
		Status:     v1alpha1.RunnerPoolStatus{Capacity: 10, ScaleSet: &v1alpha1.ScaleSetStatus{ID: 2}},
	}
}

func TestOnlyARealChangeOfLabelsNeedsANewSet(t *testing.T) {
	pool := poolWith("x64", "Linux", "gpu")
	if got := Labels(pool); !slices.Equal(got, []string{"linux", "x64", "gpu"}) {
		t.Errorf("the labels are %v", got)
	}
	if LabelsKey(pool) != LabelsKey(poolWith("GPU", "x64")) || LabelsKey(pool) == LabelsKey(poolWith("x64")) {
		t.Error("the key must depend on the labels, and not on their order or case")
	}
	if !Covers([]string{"GPU", "linux", "X64", "more"}, pool) || Covers([]string{"linux", "x64"}, pool) {
		t.Error("a set covers a pool just if it has all of its labels")
	}
}

func TestCapacity(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*v1alpha1.RunnerPool)
		want   int
	}{
		"as score says":         {func(*v1alpha1.RunnerPool) {}, 10},
		"paused":                {func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true }, 0},
		"deleted":               {func(p *v1alpha1.RunnerPool) { p.DeletionTimestamp = &metav1.Time{} }, 0},
		"with phantoms":         {func(p *v1alpha1.RunnerPool) { p.Status.Demand = &v1alpha1.ScaleSetDemand{ID: 2, Phantoms: 3} }, 13},
		"with an earlier set's": {func(p *v1alpha1.RunnerPool) { p.Status.Demand = &v1alpha1.ScaleSetDemand{ID: 1, Phantoms: 3} }, 10},
		"broken, beside phantoms": {func(p *v1alpha1.RunnerPool) {
			p.Status.Capacity, p.Status.Demand = 0, &v1alpha1.ScaleSetDemand{ID: 2, Phantoms: 3}
		}, 0},
	} {
		pool := poolWith()
		if c.change(pool); Capacity(pool) != c.want {
			t.Errorf("%s: the capacity is %d, want %d", name, Capacity(pool), c.want)
		}
	}
}

// Clusters hold this form across upgrades.
func TestAStoredLeaseAlwaysReadsAndWritesTheSame(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	stored := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{"startline.dev/lease": "scaleset"},
			Annotations: map[string]string{"startline.dev/scale-sets": `{"pool":{"namespace":"ci","name":"linux"},"uid":"3f9c2",` +
				`"url":"https://github.com/acme","credentials":["github"],` +
				`"current":{"id":2,"name":"linux","groupId":1,"labels":"0a1b2c3d","dropped":true,"created":true,"session":"s"},` +
				`"draining":[{"id":1,"name":"old","groupId":1}],"creating":{"name":"next","groupId":3}}`},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("listener-a"), RenewTime: new(metav1.NewMicroTime(at))},
	}
	want := &State{
		Holder: "listener-a", PolledAt: at, Pool: events.Ref{Namespace: "ci", Name: "linux"}, UID: "3f9c2",
		URL: "https://github.com/acme", Credentials: []string{"github"},
		Current:  &Set{ID: 2, Name: "linux", GroupID: 1, Labels: "0a1b2c3d", Dropped: true, Created: true, Session: "s"},
		Draining: []*Set{{ID: 1, Name: "old", GroupID: 1}}, Creating: &Set{Name: "next", GroupID: 3},
	}
	written := &coordinationv1.Lease{}
	want.WriteTo(written)
	if diff := cmp.Diff(want, Parse(stored)) + cmp.Diff(stored, written); diff != "" {
		t.Error(diff)
	}
}
