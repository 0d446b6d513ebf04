package e2e_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func TestABurstLeavesBudgetForAnotherPoolsFirstRunners(t *testing.T) {
	t.Parallel()
	const budget, reserve, burst = 20, 2, 22
	w := pacedWorld(t, budget, budget)
	for _, pool := range []string{"large", "small"} {
		w.CreatePool(pool)
		awaitReadyReason(w, pool, "Ready")
	}
	w.QueueJobs("large", burst, 0)
	awaitBacklog(w, budget-reserve, burst-budget+reserve)
	for _, job := range w.QueueJobs("small", reserve, 0) {
		expectRunsIn(t, w, job, "small")
	}
	w.Advance(time.Minute)
	w.AwaitJobs(simgithub.JobInProgress, burst+reserve)
	if refused := limitedCalls(w); refused > 0 {
		t.Errorf("GitHub refused %d calls", refused)
	}
}

func TestAnOwnGroupThatIsRenamedIsStillKeptAndRemoved(t *testing.T) {
	s := newOrganization(t)
	s.CreatePool("linux", confinedTo("deploy"))
	s.awaitReadiness("Ready")
	name := s.Pool("linux").Status.OwnGroup
	s.GitHub.RenameRunnerGroup(name, "deployers")
	s.Pass(time.Minute)
	if groups := s.GitHub.MadeGroups(); !slices.Equal(groups, []string{name}) {
		t.Fatalf("the groups are %v, want only %s", groups, name)
	}
	s.GitHub.RenameRunnerGroup(name, "deployers")
	s.deleteConfinedPool()
	s.Eventually("the pool to go", s.poolGone)
	if left := s.GitHub.MadeGroups(); len(left) > 0 {
		t.Errorf("the groups %v are left", left)
	}
}

func TestAHealthyRunnerWithNoLogLeavesItsPoolReady(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.SetLogFault(simnodes.LogsUnreachable)
	s.CreatePool("linux", world.MinRunners(1))
	runner := s.awaitIdle(1)[0]
	s.Settle()
	s.Advance(35 * time.Second)
	s.Eventually("the runner to be seen online with no sweep", func() bool { return s.noted(runner, "online-at") != "" })
	s.Settle()
	if ready := s.readiness(); ready.Reason != "Ready" {
		t.Errorf("the pool says %s: %s", ready.Reason, ready.Message)
	}
}

func TestTwoStandaloneReplicasDeregisterADeadRunnerOnce(t *testing.T) {
	t.Parallel()
	const runners = 4
	s := newScene(t, world.Options{
		Topology: world.StandaloneOnly, Replicas: map[world.Role]int{world.Standalone: 2}, GitHub: simgithub.Options{Latency: 300 * time.Millisecond},
	})
	s.CreatePool("linux", world.MinRunners(runners))
	for _, name := range s.awaitIdle(runners) {
		s.Must(s.Nodes.OutOfMemory(s.Namespace, name))
	}
	s.AwaitRunners(v1alpha1.RunnerFinished, runners)
	s.Settle()
	if removals := slices.DeleteFunc(s.GitHub.Calls(), func(c simgithub.Call) bool { return c.Method != http.MethodDelete }); len(removals) != runners {
		t.Errorf("%d calls removed %d runners", len(removals), runners)
	}
}
