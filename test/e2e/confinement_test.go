package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func confinedTo(names ...string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.Repositories = names }
}

// newOrganization has the private repositories web, deploy and docs, and the public one site.
func newOrganization(t *testing.T) *scene {
	t.Parallel()
	s := newScene(t, world.Options{})
	for _, name := range []string{"web", "deploy", "docs", "site"} {
		s.GitHub.AddRepository(simgithub.Repository{Name: name, Public: name == "site"})
	}
	return s
}

// ownGroup describes the groups beside the default one, with their repositories sorted.
func (s *scene) ownGroup() (described string) {
	for _, group := range s.GitHub.RunnerGroups()[1:] {
		described += fmt.Sprint(group.Visibility, slices.Sorted(slices.Values(group.Selected)), group.AllowsPublicRepositories)
	}
	return described
}

func (s *scene) awaitOwnGroup(want string) {
	s.t.Helper()
	s.Await(func() error {
		if got := s.ownGroup(); got != want {
			return fmt.Errorf("the groups are %q, want %q", got, want)
		}
		return nil
	})
}

func (s *scene) expectUntaken(job int64) {
	s.t.Helper()
	s.Settle()
	if taken := s.GitHub.Job(job); taken.RunnerName != "" {
		s.t.Fatalf("the job of %s ran on %s", taken.Repository, taken.RunnerName)
	}
	s.GitHub.Cancel(job)
}

func (s *scene) deleteConfinedPool() {
	s.t.Helper()
	s.Must(s.Kube.Delete(s.t.Context(), s.Pool("linux")))
}

func TestAPoolsOwnGroupConfinesItFollowsItAndGoesWithIt(t *testing.T) {
	s := newOrganization(t)
	s.CreatePool("linux", confinedTo("Deploy", "absent"), world.MinRunners(1))
	s.awaitIdle(1)
	s.expectUntaken(s.queueIn("web"))
	s.awaitOwnGroup("selected[deploy] false")
	s.Eventually("the status to name what is missing", func() bool {
		access := s.Pool("linux").Status.Access
		return access != nil && access.Repositories != nil && slices.Equal(access.Repositories.Missing, []string{"acme/absent"})
	})

	s.UpdatePool("linux", confinedTo("acme/docs", "site"))
	s.awaitOwnGroup("selected[docs site] true")
	s.expectUntaken(s.queueIn("deploy"))
	job := s.awaitJob(s.queueIn("site"), simgithub.JobInProgress)

	s.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: s.Pool("linux").Status.OwnGroup})
	s.Pass(time.Minute)
	s.awaitOwnGroup("selected[docs site] true")

	s.deleteConfinedPool()
	s.Pass(time.Minute)
	s.expectRunning(job.ID)
	s.awaitOwnGroup("selected[docs site] true")
	s.GitHub.FinishAll()
	s.Eventually("the pool to go", s.poolGone)
	if left := s.GitHub.MadeGroups(); len(left) > 0 {
		t.Errorf("the pool went before its group %v", left)
	}
}

func TestListingRepositoriesReplacesUnconfinedRunnersAndUnlistingRemovesTheGroup(t *testing.T) {
	s := newOrganization(t)
	s.CreatePool("linux", world.MinRunners(1))
	unconfined := s.awaitIdle(1)[0]
	s.UpdatePool("linux", confinedTo("deploy"))
	s.Eventually("the unconfined runner to go", func() bool { return !s.registered(unconfined) })
	s.awaitIdle(1)
	s.expectUntaken(s.queueIn("web"))

	s.UpdatePool("linux", confinedTo())
	s.within(4*time.Minute, "the group to go", func() bool { return s.ownGroup() == "" && s.Pool("linux").Status.OwnGroup == "" })
	s.awaitJob(s.queueIn("web"), simgithub.JobInProgress)
}

func TestAPoolThatCannotBeConfinedRegistersNothing(t *testing.T) {
	t.Parallel()
	named := func(group simgithub.RunnerGroup) func(*scene) world.PoolChange {
		return func(s *scene) world.PoolChange {
			s.GitHub.AddRunnerGroup(group)
			return inRunnerGroup(group.Name)
		}
	}
	for name, c := range map[string]struct {
		prepare func(*scene) world.PoolChange
		words   []string
	}{
		"the default group": {named(simgithub.RunnerGroup{Name: "Default"}), []string{`"Default" admits`, "remove github.runnerGroup"}},
		"a wider group":     {named(simgithub.RunnerGroup{Name: "ops", Selected: []string{"deploy", "web"}}), []string{"also admits acme/web"}},
		"no such names":     {func(*scene) world.PoolChange { return confinedTo("deplyo") }, []string{"acme/deplyo", "Correct the names"}},
		"an enterprise": {func(s *scene) world.PoolChange {
			return func(p *v1alpha1.RunnerPool) {
				p.Spec.GitHub.URL = s.GitHubURL + "/enterprises/" + simgithub.DefaultEnterprise
			}
		}, []string{"enterprise", "searchRepositories"}},
		"no permission": {func(s *scene) world.PoolChange {
			s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
				if r.Method == http.MethodPost && strings.HasSuffix(r.Route, "/runner-groups") {
					return simgithub.Outcome{Status: http.StatusForbidden, Message: "Upgrade your plan"}
				}
				return simgithub.Outcome{}
			})
			return confinedTo("deploy")
		}, []string{"Upgrade your plan", "Self-hosted runners: write"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newOrganization(t)
			s.CreatePool("linux", confinedTo("deploy"), c.prepare(s), world.MinRunners(1))
			s.expectTrouble(v1alpha1.ReasonNotConfined, c.words...)
			s.Pass(time.Minute)
			s.Settle()
			if slices.ContainsFunc(s.GitHub.Calls(), simgithub.Call.IsRegistration) || s.readiness().Reason != v1alpha1.ReasonNotConfined {
				t.Errorf("a registration was tried, or the pool says %s", s.readiness().Reason)
			}
			s.deleteConfinedPool()
			s.Eventually("the pool to go", s.poolGone)
		})
	}
}

func TestANamedGroupThatIsWidenedLosesItsIdleRunners(t *testing.T) {
	s := newOrganization(t)
	narrow := simgithub.RunnerGroup{Name: "ops", Selected: []string{"deploy"}}
	s.GitHub.AddRunnerGroup(narrow)
	s.CreatePool("linux", confinedTo("deploy", "docs"), inRunnerGroup("ops"), world.MinRunners(2))
	s.awaitIdle(2)
	s.Pass(time.Minute)
	s.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "ops"})
	s.Pass(time.Minute)
	s.expectTrouble(v1alpha1.ReasonNotConfined, `"ops"`)
	s.Eventually("the registrations to go", func() bool { return len(s.GitHub.Runners()) == 0 })
	s.expectUntaken(s.queueIn("web"))

	s.GitHub.AddRunnerGroup(narrow)
	s.runsWithin(3*time.Minute, s.queueIn("deploy"))
	s.awaitReadiness("Ready")
}

func TestAGroupIsRemovedWhateverBefallsItsPool(t *testing.T) {
	t.Parallel()
	t.Run("provision dies as the group is made, and the pool is removed by force", func(t *testing.T) {
		s := newOrganization(t)
		created, killed := make(chan struct{}, 1), make(chan struct{})
		s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
			if r.Method != http.MethodPost {
				return simgithub.Outcome{}
			}
			select {
			case created <- struct{}{}:
				<-killed
			default:
			}
			return simgithub.Outcome{LoseReply: true}
		})
		s.CreatePool("linux", confinedTo("deploy"))
		s.Eventually("the group to be asked for", func() bool { return len(created) > 0 })
		s.Services.Kill(world.Provision)
		s.deleteConfinedPool()
		s.Must(s.Kube.Patch(t.Context(), s.Pool("linux"), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
		// This sweep finds no group yet, and must not forget it.
		s.Sweep()
		close(killed)
		s.awaitOwnGroup("selected[deploy] false")
		s.Must(s.Services.Add(context.WithoutCancel(t.Context()), world.Provision))
		s.Pass(time.Minute)
		s.awaitOwnGroup("")
	})
	t.Run("GitHub refuses the removal for a while", func(t *testing.T) {
		s := newOrganization(t)
		var refusing atomic.Bool
		refusing.Store(true)
		s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
			if r.Method == http.MethodDelete && refusing.Load() {
				return simgithub.Outcome{Status: http.StatusForbidden}
			}
			return simgithub.Outcome{}
		})
		s.CreatePool("linux", confinedTo("deploy"))
		s.awaitReadiness("Ready")
		s.deleteConfinedPool()
		s.Eventually("the pool to go", s.poolGone)
		s.Pass(72 * time.Hour)
		s.awaitOwnGroup("selected[deploy] false")
		refusing.Store(false)
		s.Pass(time.Minute)
		s.awaitOwnGroup("")
	})
}

func TestAPoolFollowsARenamedRepository(t *testing.T) {
	t.Parallel()
	inRepository := func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.URL += "/deploy" }
	counting := func(p *v1alpha1.RunnerPool) {
		p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricQueue, RepositoryNames: []string{"deploy"}}}
	}
	for name, c := range map[string]struct {
		pool  world.PoolChange
		to    string
		limit time.Duration
	}{
		"its own":              {inRepository, "acme/release", 2 * time.Minute},
		"its own, transferred": {inRepository, "labs/release", 2 * time.Minute},
		"a listed one":         {confinedTo("deploy"), "acme/release", 2 * time.Minute},
		"a counted one":        {counting, "acme/release", 7 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := newOrganization(t)
			s.GitHub.AddOrganization("labs", "")
			s.CreatePool("linux", c.pool)
			s.awaitReadiness("Ready")
			s.Pass(time.Minute)
			s.GitHub.RenameRepository("deploy", c.to)
			s.runsWithin(c.limit, s.queueIn(c.to))
			// From now on the webhook is enough.
			s.awaitJob(s.queueIn(c.to), simgithub.JobInProgress)
			s.finishJobs()
		})
	}
}

func TestSearchRepositoriesLimitOnlyTheSearch(t *testing.T) {
	s := newOrganization(t)
	s.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.SearchRepositories = []string{"deploy"} })
	s.setWebhookFate(simgithub.Fate{Drop: true}, "queued")
	s.runsWithin(2*time.Minute, s.queueIn("deploy"))
	for _, call := range s.GitHub.Calls() {
		if strings.Contains(call.Path, "/repos/acme/docs") || call.Method == http.MethodPost && !call.IsRegistration() {
			t.Errorf("%s %s was called", call.Method, call.Path)
		}
	}
	s.setWebhookFate(simgithub.Fate{})
	s.awaitJob(s.queueIn("docs"), simgithub.JobInProgress)
	s.finishJobs()
}

func TestALongListOfRepositoriesCostsPagesAndNotACallEach(t *testing.T) {
	s := newOrganization(t)
	var names []string
	for n := range 250 {
		names = append(names, fmt.Sprint("service-", n))
		s.GitHub.AddRepository(simgithub.Repository{Name: names[n]})
	}
	s.GitHub.RenameRepository("service-7", "billing")
	s.CreatePool("linux", confinedTo(names...))
	s.awaitReadiness("Ready")
	selected := s.GitHub.RunnerGroups()[1].Selected
	if calls := len(s.GitHub.Calls()); len(selected) != len(names) || !slices.Contains(selected, "billing") || calls > 20 {
		t.Errorf("the group admits %d repositories after %d calls", len(selected), calls)
	}
	s.awaitJob(s.queueIn("billing"), simgithub.JobInProgress)
}

func TestAScaleSetIsConfinedTooAndGoesBeforeItsGroup(t *testing.T) {
	s := newOrganization(t)
	s.CreatePool("linux", confinedTo("deploy"), world.ScaleSet())
	if set := s.AwaitListening("linux"); set.Group != s.Pool("linux").Status.OwnGroup {
		t.Fatalf("the set is in the group %q", set.Group)
	}
	foreign, own := s.queueIn("web"), s.queueIn("deploy")
	s.PassUntil("the listed repository's job to run", time.Second, func() bool { return s.GitHub.Job(own).State == simgithub.JobInProgress })
	if job := s.GitHub.Job(foreign); job.RunnerName != "" || s.Monitor.Runners() != 1 {
		t.Errorf("the other job is on %q, and there were %d runners", job.RunnerName, s.Monitor.Runners())
	}
	s.GitHub.Cancel(foreign)
	s.GitHub.FinishAll()
	s.deleteConfinedPool()
	s.PassUntil("the pool to go", 5*time.Second, s.poolGone)
	if groups, sets := s.GitHub.MadeGroups(), s.GitHub.ScaleSets(); len(groups)+len(sets) > 0 {
		t.Errorf("%v and %+v are left", groups, sets)
	}
}
