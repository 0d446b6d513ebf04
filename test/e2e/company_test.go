package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func companyAppKeys(app simgithub.App) map[string]string {
	return map[string]string{
		"github_app_id":              strconv.FormatInt(app.ID, 10),
		"github_app_installation_id": strconv.FormatInt(app.InstallationID, 10),
		"github_app_private_key":     string(app.PrivateKey),
	}
}

func registeredAt(url, credential string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.URL, p.Spec.GitHub.Credentials = url, []string{credential} }
}

func labelledInGroup(group string, labels ...string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup, p.Spec.Labels = group, labels }
}

// awaitServedBy waits until a runner of a pool has taken a job, and returns that runner.
func awaitServedBy(t *testing.T, w *world.World, github *simgithub.Server, job int64, pool string) simgithub.Runner {
	t.Helper()
	w.Eventually(fmt.Sprintf("job %d to start in pool %s", job, pool), func() bool { return github.Job(job).RunnerName != "" })
	runner, _ := github.Runner(github.Job(job).RunnerName)
	if want := fmt.Sprintf("-%.5s-", w.Pool(pool).UID); !strings.Contains(runner.Name, want) {
		t.Fatalf("job %d runs on %s, want a runner of pool %s", job, runner.Name, pool)
	}
	return runner
}

// awaitPoolRefused waits until a pool is not Ready for a reason, with a message that holds some words.
func awaitPoolRefused(w *world.World, pool, reason, words string) {
	w.Await(func() error {
		ready := meta.FindStatusCondition(w.Pool(pool).Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Status != metav1.ConditionFalse || ready.Reason != reason || !strings.Contains(ready.Message, words) {
			return fmt.Errorf("pool %s has the condition %+v, want %s and the words %q", pool, ready, reason, words)
		}
		return nil
	})
}

func TestAnAppsTokenIsCachedRenewedAndDroppedWhenRefused(t *testing.T) {
	t.Parallel()
	// One process makes every call, so that there is one cache.
	w := world.New(t, world.Options{Topology: world.AllInOne})
	app := w.GitHub.AddApp(simgithub.App{})
	w.SetCredential("app", companyAppKeys(app))
	w.CreatePool("linux", registeredAt(w.GitHubURL+"/acme", "app"))

	seen := 0
	runJobs := func(when string, jobs, wantIssued int) (refused int) {
		t.Helper()
		w.QueueJobs("linux", jobs, time.Millisecond)
		w.AwaitClean()
		calls, issued := w.GitHub.Calls(), 0
		for _, call := range calls[seen:] {
			switch {
			case strings.HasSuffix(call.Route, "/access_tokens"):
				issued++
			case call.Status == http.StatusUnauthorized:
				refused++
			case call.Credential != app.Credential():
				t.Errorf("%s: %s was called as %q, want the installation", when, call.Path, call.Credential)
			}
		}
		if seen = len(calls); issued != wantIssued {
			t.Errorf("%s: %d tokens were issued, want %d", when, issued, wantIssued)
		}
		return refused
	}

	runJobs("in a first burst", 3, 1)
	runJobs("while the token is good", 1, 0)

	w.GitHub.RevokeToken(app.Credential())
	app.TokenLifetime = 30 * time.Second
	w.GitHub.AddApp(app)
	if refused := runJobs("after the token was revoked", 1, 1); refused != 1 {
		t.Errorf("the revoked token was sent %d times, want once", refused)
	}

	app.TokenLifetime = time.Hour
	w.GitHub.AddApp(app)
	if refused := runJobs("shortly before the token expires", 1, 1); refused != 0 {
		t.Errorf("renewing a token in time cost %d refusals", refused)
	}

	w.Advance(2 * time.Hour)
	runJobs("after the token expired", 1, 1)
	w.ExpectRunners(7)
}

func TestOrganisationsAndAnEnterpriseShareOneInstall(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.GitHub.AddOrganization("labs", simgithub.DefaultEnterprise)
	w.GitHub.AddOrganization("outside", "")
	for _, name := range []string{"labs/web", "labs/docs", "outside/web"} {
		w.GitHub.AddRepository(simgithub.Repository{Name: name})
	}
	for _, organization := range []string{"acme", "outside"} {
		w.SetCredential(organization, companyAppKeys(w.GitHub.AddApp(simgithub.App{Organization: organization})))
		w.CreatePool(organization, registeredAt(w.GitHubURL+"/"+organization, organization), labelledInGroup("", "linux"))
	}
	enterprise := "enterprises/" + simgithub.DefaultEnterprise
	w.CreatePool("shared", registeredAt(w.GitHubURL+"/"+enterprise, world.DefaultCredential), labelledInGroup("", "large"))

	queue := func(repository, label string) int64 {
		return w.GitHub.Queue(simgithub.JobSpec{Repository: repository, Labels: []string{label}})
	}
	unserved := []int64{queue("outside/web", "large"), queue("labs/web", "linux")}
	for job, want := range map[int64]struct{ pool, scope string }{
		queue("acme/web", "linux"):    {"acme", "acme"},
		queue("outside/web", "linux"): {"outside", "outside"},
		queue("acme/api", "large"):    {"shared", enterprise},
		queue("labs/web", "large"):    {"shared", enterprise},
	} {
		if runner := awaitServedBy(t, w, w.GitHub, job, want.pool); runner.Scope != want.scope {
			t.Errorf("%s is registered in %s, want %s", runner.Name, runner.Scope, want.scope)
		}
	}

	// GitHub cannot list an enterprise's jobs, so sweep needs to be told where to look.
	w.UpdatePool("shared", func(p *v1alpha1.RunnerPool) {
		p.Spec.SearchRepositories = []string{"acme/api", "labs/web", "labs/docs"}
	})
	w.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: d.Action == "queued"} })
	lost := map[int64]string{queue("labs/docs", "large"): "shared", queue("outside/web", "linux"): "outside"}
	w.Pass(time.Minute)
	for job, pool := range lost {
		awaitServedBy(t, w, w.GitHub, job, pool)
	}

	for _, job := range unserved {
		w.GitHub.Cancel(job)
	}
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(6)
}

func awaitGroupAdmits(w *world.World, pool string, repositories ...string) {
	w.Eventually(fmt.Sprintf("the status of pool %s to admit %v", pool, repositories), func() bool {
		access := w.Pool(pool).Status.Access
		return access != nil && access.Group != nil && slices.Equal(access.Group.Repositories, repositories)
	})
}

func TestAJobGoesToThePoolWhoseRunnerGroupAdmitsItsRepository(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.GitHub.AddRepository(simgithub.Repository{Name: "billing"})
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "Front End", Selected: []string{"web"}})
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "Back End", Selected: []string{"api"}})
	// But for the groups, the first name would win.
	w.CreatePool("a", labelledInGroup("Front End", "linux"))
	w.CreatePool("b", labelledInGroup("back end", "linux"))
	awaitGroupAdmits(w, "a", "acme/web")
	awaitGroupAdmits(w, "b", "acme/api")

	admitted := w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}})
	refused := w.GitHub.Queue(simgithub.JobSpec{Repository: "billing", Labels: []string{"linux"}})
	if runner := awaitServedBy(t, w, w.GitHub, admitted, "b"); runner.Group != "Back End" {
		t.Errorf("%s is in the group %q, want Back End", runner.Name, runner.Group)
	}
	w.ExpectRunners(1)
	binary, err := world.Build()
	w.Must(err)
	why, report, code := runInstalled(t, binary, "", "why", w.GitHub.Job(refused).URL, "--kubeconfig", w.Kubeconfig, "--system-namespace", w.SystemNamespace)
	if said := strings.Join(strings.Fields(string(why)), " "); code != 1 || !strings.Contains(said, "does not admit the repository acme/billing") {
		t.Errorf("why exits with %d, and does not blame the runner group:\n%s%s", code, why, report)
	}

	// GitHub sends no webhook when a group changes.
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "Back End", Selected: []string{"api", "billing"}})
	for minute := 0; minute < 15 && w.Monitor.Runners() == 1; minute++ {
		w.Pass(time.Minute)
	}
	awaitServedBy(t, w, w.GitHub, refused, "b")
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(2)
}

func TestAJobPlacedBeforeTheGroupsAreKnownStillReachesTheRightPool(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{Replicas: map[world.Role]int{world.Provision: 0}})
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "front", Selected: []string{"web"}})
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "back", Selected: []string{"api"}})
	w.CreatePool("a", labelledInGroup("front", "linux"))
	w.CreatePool("b", labelledInGroup("back", "linux"))
	job := w.GitHub.Queue(simgithub.JobSpec{Repository: "api", Labels: []string{"linux"}})
	w.Eventually("the job to be recorded", func() bool { return len(w.Jobs()) == 1 })

	w.Must(w.Services.Add(t.Context(), world.Provision))
	awaitServedBy(t, w, w.GitHub, job, "b")
	w.GitHub.Finish(job)
	w.Pass(2 * time.Minute)
	w.AwaitClean()
}

func TestAJobThatNamesOnlyAGroupGoesToThePoolThatOptsIn(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	w.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "builders"})
	w.CreatePool("a", labelledInGroup("builders", "linux"))
	w.CreatePool("b", labelledInGroup("builders", "linux"), func(p *v1alpha1.RunnerPool) { p.Spec.AcceptUnlabeledJobs = true })
	awaitServedBy(t, w, w.GitHub, w.GitHub.Queue(simgithub.JobSpec{Group: "builders"}), "b")

	w.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: d.Action == "queued"} })
	lost := w.GitHub.Queue(simgithub.JobSpec{Group: "builders"})
	w.Pass(time.Minute)
	awaitServedBy(t, w, w.GitHub, lost, "b")
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(2)
}

func TestACredentialServesOnlyItsNamespacesAndItsHost(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{ExtraNamespaces: 1})
	elsewhere := simgithub.New(simgithub.Options{Clock: w.Clock})
	t.Cleanup(elsewhere.Close)
	elsewhere.AddToken(w.Token)
	w.SetCredential("team", map[string]string{"github_token": w.Token, "namespaces": w.Namespace})
	outsider := w.RunnerNamespaces[1] + "/outsider"
	w.CreatePool("insider", registeredAt(w.GitHubURL+"/acme", "team"))
	w.CreatePool(outsider, registeredAt(w.GitHubURL+"/acme", "team"))
	w.CreatePool("astray", registeredAt(elsewhere.URL()+"/acme", "team"), world.MinRunners(1))
	awaitPoolRefused(w, outsider, "NamespaceNotAllowed", w.RunnerNamespaces[1])
	awaitPoolRefused(w, "astray", "HostMismatch", elsewhere.URL())

	waiting := w.QueueJobs("outsider", 1, 0)[0]
	awaitServedBy(t, w, w.GitHub, w.QueueJobs("insider", 1, 0)[0], "insider")
	w.Pass(time.Minute)
	w.Settle()
	if registered := w.GitHub.Registrations(); registered != 1 {
		t.Errorf("%d runners were registered, want only the insider's", registered)
	}

	w.SetCredential("team", map[string]string{"github_token": w.Token, "namespaces": strings.Join(w.RunnerNamespaces, ", ")})
	w.Pass(time.Minute)
	awaitServedBy(t, w, w.GitHub, waiting, outsider)
	if calls := elsewhere.Calls(); len(calls) > 0 {
		t.Errorf("another host got %d calls, the first to %s", len(calls), calls[0].Path)
	}
}

func TestCredentialsWorkAsEditorsAndShellsSaveThem(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	app := w.GitHub.AddApp(simgithub.App{})
	styles := map[string]func(string) string{
		"newline": func(value string) string { return value + "\n" },
		"crlf":    func(value string) string { return strings.ReplaceAll(value+"\n", "\n", "\r\n") },
		"bom":     func(value string) string { return "\ufeff" + value },
	}
	jobs := map[int64]string{}
	for style, save := range styles {
		for kind, keys := range map[string]map[string]string{"token": {"github_token": w.Token}, "app": companyAppKeys(app)} {
			keys["github_url"], keys["namespaces"] = w.GitHubURL+"/", "other\n"+w.Namespace
			for key, value := range keys {
				keys[key] = save(value)
			}
			name := kind + "-" + style
			w.SetCredential(name, keys)
			w.CreatePool(name, registeredAt(w.GitHubURL+"/acme", name))
			jobs[w.QueueJobs(name, 1, time.Millisecond)[0]] = name
		}
	}
	for job, pool := range jobs {
		awaitServedBy(t, w, w.GitHub, job, pool)
	}
	w.AwaitClean()
}
