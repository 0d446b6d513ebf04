package e2e_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func withLabels(labels ...string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.Labels = labels }
}

func (w setWorld) passUntilNothingIsLeft() {
	w.t.Helper()
	w.PassUntil("the sets and the pool's Lease to go", 5*time.Second, func() bool {
		var leases coordinationv1.LeaseList
		w.Must(w.Kube.List(w.t.Context(), &leases, client.InNamespace(w.SystemNamespace)))
		return len(w.GitHub.ScaleSets()) == 0 && !slices.ContainsFunc(leases.Items, func(l coordinationv1.Lease) bool { return listening.Parse(&l) != nil })
	})
}

// underARC makes a set that ARC listens to, with one job on a runner of ARC's and one that waits.
func (w setWorld) underARC() (id int64) {
	id = w.GitHub.AddScaleSet(simgithub.ScaleSetSpec{Name: "linux", Labels: []string{"self-hosted"}})
	w.GitHub.HoldSession("linux", "arc-listener", 10)
	w.GitHub.RegisterInScaleSet("linux", "linux-x7k2p-runner-9fz4q")
	w.QueueJobs("linux", 2, 0)
	return id
}

func TestAPoolTakesOverFromARCAndGivesTheSetBack(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	id := w.underARC()
	w.CreatePool("linux", world.ScaleSet(), world.MinRunners(1))
	if message := w.passUntilReason(v1alpha1.ScaleSetInUse); !strings.Contains(message, "ARC") {
		t.Errorf("the pool says %q", message)
	}
	w.Pass(5 * time.Minute)
	w.ExpectRunners(0)

	w.UpdatePool("linux", world.MinRunners(0))
	w.GitHub.DropSession("linux")
	if waited := w.passUntilRunning(2); waited > 30*time.Second || w.Pool("linux").ScaleSetID() != id {
		t.Errorf("the job waited %s, and the pool has %+v", waited, w.Pool("linux").Status.ScaleSet)
	}
	w.passUntilReason("Ready")
	w.ExpectRunners(1)

	w.deletePool()
	w.Eventually("a capacity of 0", func() bool { return w.set("linux").Capacity == 0 })
	w.GitHub.FinishAll()
	w.QueueJobs("linux", 1, 0)
	w.passUntilPoolIsGone()
	w.GitHub.HoldSession("linux", "arc-listener", 10)
	if set := w.set("linux"); set.ID != id || set.Assigned != 1 {
		t.Errorf("ARC got back %+v", set)
	}
}

func TestUninstallingARCDeletesTheSetAndThePoolMakesItAgain(t *testing.T) {
	t.Parallel()
	for name, takenOver := range map[string]bool{"after the take-over": true, "while the pool waits": false} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, setFaults{})
			id := w.underARC()
			w.CreatePool("linux", world.ScaleSet())
			if w.passUntilReason(v1alpha1.ScaleSetInUse); takenOver {
				w.GitHub.DropSession("linux")
				w.passUntilRunning(2)
			}
			w.GitHub.DeleteScaleSet("linux")
			w.QueueJobs("linux", 1, 0)
			w.passUntilRunning(3)
			if status := w.Pool("linux").Status.ScaleSet; status.ID == id || !status.Created {
				t.Errorf("the pool has %+v", status)
			}
			// Nothing tells of the end of the job on ARC's runner.
			w.GitHub.FinishAll()
			w.PassUntil("every record to end", time.Minute, func() bool {
				return !slices.ContainsFunc(w.Jobs(), func(job v1alpha1.WorkflowJob) bool { return job.Phase() != v1alpha1.JobDone })
			})
			w.finish()
			w.deletePool()
			w.passUntilNothingIsLeft()
		})
	}
}

func TestAMadeSetIsDeletedAfterThePoolHasDrained(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	// The reply to the creation is lost, and the set must still be known as the pool's own.
	var lost atomic.Bool
	w.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		return simgithub.Outcome{LoseReply: r.Method == "POST" && r.Route == simgithub.RouteSets && !lost.Swap(true)}
	})
	w.listen()
	w.QueueJobs("linux", 1, 0)
	w.passUntilRunning(1)
	w.deletePool()
	w.Pass(time.Minute)
	if w.Settle(); w.set("linux").Running != 1 {
		t.Fatalf("the sets are %+v", w.GitHub.ScaleSets())
	}
	w.GitHub.FinishAll()
	w.passUntilPoolIsGone()
	if left := w.GitHub.ScaleSets(); len(left) > 0 {
		t.Errorf("the pool went before %+v", left)
	}
	w.passUntilNothingIsLeft()
}

func TestTheSetOfAPoolThatWasRemovedByForceIsDeleted(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	w.Services.Stop(world.Listen)
	w.deletePool()
	w.Must(w.Kube.Patch(t.Context(), w.NewPool("linux"), client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	w.Must(w.Services.Add(t.Context(), world.Listen))
	w.passUntilNothingIsLeft()
}

func TestAPoolWhoseCredentialIsGoneCanBeDeleted(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	w.Must(w.Kube.Delete(t.Context(), w.Credential(world.DefaultCredential, nil)))
	w.passUntilReason("CredentialMissing")
	w.deletePool()
	w.passUntilPoolIsGone()
	w.SetCredential(world.DefaultCredential, map[string]string{"github_token": w.Token})
	w.passUntilNothingIsLeft()
}

func TestChangingLabelsMovesToANewSetAndLosesNoJob(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]setFaults{"github.com": {AssignWithoutSession: true}, "Enterprise Server": {Offers: true}} {
		t.Run(name, func(t *testing.T) {
			w := newSetWorld(t, faults)
			queue := func(label string) { w.GitHub.Queue(simgithub.JobSpec{Labels: []string{label}}) }
			old := w.listen(withLabels("old"))
			queue("old")
			w.passUntilRunning(1)
			// This job waits in the old set, and will not fit the new one.
			w.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 20 * time.Second}))
			queue("old")
			w.PassUntil("its runner", time.Second, func() bool { return len(w.Pods()) == 2 })
			w.UpdatePool("linux", withLabels("new"))
			queue("new")
			w.passUntilRunning(3)
			queue("linux")
			w.passUntilRunning(4)
			if status := w.Pool("linux").Status.ScaleSet; status.ID == old.ID || !slices.Equal(status.Draining, []int64{old.ID}) {
				t.Errorf("the pool has %+v", status)
			}
			w.finish()
			w.ExpectRunners(4)
			w.PassUntil("one set with the plain name", 5*time.Second, func() bool {
				return len(w.GitHub.ScaleSets()) == 1 && slices.Equal(w.set("linux").Labels, []string{"linux", "new"})
			})
		})
	}
}

func TestAnAdoptedSetThatLacksALabelIsLeftAsItIs(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	id := w.GitHub.AddScaleSet(simgithub.ScaleSetSpec{Name: "linux"})
	w.CreatePool("linux", world.ScaleSet())
	w.serve(1)
	w.deletePool()
	w.passUntilPoolIsGone()
	if sets := w.GitHub.ScaleSets(); len(sets) != 1 || sets[0].ID != id || sets[0].Name != "linux" || sets[0].SessionOwner != "" {
		t.Errorf("the sets are %+v", sets)
	}
}

func TestAServerThatDropsLabelsIsReportedAndStillServed(t *testing.T) {
	w := newSetWorld(t, setFaults{Offers: true, DropExtraLabels: true})
	first := w.listen()
	w.passUntilReason(v1alpha1.ScaleSetLabelsDropped)
	w.UpdatePool("linux", withLabels("other"))
	w.PassUntil("a second set to be tried and deleted", time.Second, func() bool {
		return slices.ContainsFunc(w.GitHub.Calls(), func(c simgithub.Call) bool { return c.Method == "DELETE" && c.Route == simgithub.RouteSet })
	})
	w.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}})
	w.passUntilRunning(1)
	w.finish()
	w.UpdatePool("linux", withLabels("linux"))
	w.passUntilReason("Ready")
	w.PassUntil("only the first set", 5*time.Second, func() bool { return len(w.GitHub.ScaleSets()) == 1 && w.set("linux").ID == first.ID })
}

func TestASetFollowsItsPoolToAnotherGroup(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	first := w.listen()
	w.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup = "deploy" })
	w.passUntilReason("RunnerGroupNotFound")
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "deploy"})
	w.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Group: "deploy"})
	w.passUntilRunning(1)
	if set := w.set("linux"); set.ID != first.ID || set.Group != "deploy" {
		t.Errorf("the set is %+v", set)
	}
	w.finish()
}

func TestAConfinedSetIsKeptInItsGroup(t *testing.T) {
	w := newSetWorld(t, setFaults{})
	w.listen()
	confined := func() bool { return slices.Equal(w.GitHub.MadeGroups(), []string{w.set("linux").Group}) }
	w.UpdatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.Repositories = []string{"web"} })
	w.PassUntil("the set to be in the pool's own group", time.Second, confined)
	w.GitHub.MoveScaleSet("linux", "Default")
	if took := w.PassUntil("it to be moved back", 5*time.Second, confined); took > 2*time.Minute {
		t.Errorf("the set was open to every repository for %s", took)
	}
	w.serve(1)
	w.deletePool()
	w.passUntilPoolIsGone()
	if groups := w.GitHub.MadeGroups(); len(groups) > 0 {
		t.Errorf("%v is left", groups)
	}
}
