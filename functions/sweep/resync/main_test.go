package resync

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
	"startline.dev/startline/test/kubetest"
)

var (
	namespaces atomic.Int64
	start      = time.Date(2026, 3, 3, 12, 0, 0, 0, time.UTC)
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// fixture is an install with one pool, linux, whose records change only as the findings say.
type fixture struct {
	testing.TB
	record.Snapshot
	github    *fakeGitHub
	url       string
	namespace string
	clock     *clocktesting.FakeClock
	// cold starts a new process for each sweep.
	cold   bool
	warm   *rest.Clients
	lastID int64
}

func newFixture(t testing.TB, repositories int) *fixture {
	kubetest.Start(t)
	f := &fixture{
		TB: t, github: &fakeGitHub{jobs: map[string][]webhook.Job{}},
		namespace: fmt.Sprint("system-", namespaces.Add(1)), clock: clocktesting.NewFakeClock(start),
	}
	f.must(kubetest.Plane.CreateNamespace(t.Context(), f.namespace))
	f.github.addRepositories(repositories, start)
	server := httptest.NewServer(f.github)
	t.Cleanup(server.Close)
	f.url = server.URL
	f.token("github")
	f.Pools = []*v1alpha1.RunnerPool{newPool("linux", f.url+"/acme")}
	return f
}

func newPool(name, url string) *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: "runners", Name: name, UID: "abcde", Generation: 1},
		Spec:       v1alpha1.RunnerPoolSpec{GitHub: v1alpha1.GitHubSpec{URL: url, Credentials: []string{"github"}}},
	}
}

func newRunner(number int64, phase v1alpha1.RunnerPhase) *record.Runner {
	return &record.Runner{
		ObjectMeta: metav1.ObjectMeta{Namespace: "runners", Name: record.TicketName("linux-abcde", number)},
		Pool:       "linux", Phase: phase, GitHubID: number, RegisteredAt: start,
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) token(name string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"github_token": name, "github_url": f.url}}
	_, err := kubetest.Client.Secrets(f.namespace).Create(f.Context(), secret, metav1.CreateOptions{})
	f.must(err)
}

func (f *fixture) clients() *rest.Clients {
	return rest.New(github.New(github.Options{Kube: kubetest.Client, Namespace: f.namespace, Clock: f.clock}))
}

// add makes a job in a run of its own, with no webhook.
func (f *fixture) add(repository int, status string) int64 {
	f.lastID++
	f.addToRun(repository, f.lastID, f.lastID, status)
	return f.lastID
}

func (f *fixture) addToRun(repository int, run, id int64, status string) {
	name := repositoryName(repository)
	f.github.jobs[name] = append(f.github.jobs[name], webhook.Job{ID: id, RunID: run, Status: status, Labels: []string{"Linux"}})
}

// hear applies an update as score would.
func (f *fixture) hear(news record.JobUpdate) {
	f.must(news.Clean())
	job := f.job(news.Job.ID)
	if job == nil {
		job = &v1alpha1.WorkflowJob{}
		f.Jobs = append(f.Jobs, job)
	}
	record.Advance(job, news, f.clock.Now())
}

func (f *fixture) hearQueued(repository int, id int64) {
	name := repositoryName(repository)
	f.hear(webhook.Job{ID: id, RunID: id, Labels: []string{"linux"}}.JobUpdate(webhook.Queued, strings.TrimPrefix(f.url, "http://"), name, nil))
}

func (f *fixture) job(id int64) *v1alpha1.WorkflowJob {
	if i := slices.IndexFunc(f.Jobs, func(job *v1alpha1.WorkflowJob) bool { return job.Spec.ID == id }); i >= 0 {
		return f.Jobs[i]
	}
	return nil
}

// sweep lets time pass, compares, and applies the findings.
func (f *fixture) sweep(after time.Duration) Findings {
	f.clock.Step(after)
	if f.cold || f.warm == nil {
		f.warm = f.clients()
	}
	f.github.mu.Lock()
	f.github.calls = nil
	f.github.mu.Unlock()
	findings := Run(f.Context(), f.warm, f.Snapshot, f.clock.Now(), time.Now().Add(5*time.Minute))
	// The lock orders the test's next changes after the server's reads.
	f.github.mu.Lock()
	defer f.github.mu.Unlock()
	f.Jobs = slices.DeleteFunc(f.Jobs, func(job *v1alpha1.WorkflowJob) bool { return slices.Contains(findings.Retract, job) })
	for _, payload := range findings.Updates {
		f.hear(payload)
	}
	for _, pool := range f.Pools {
		if access := findings.Access[record.PoolRef(pool)]; access != nil {
			pool.Status.Access = access
		}
	}
	return findings
}

// finds sweeps until the job has a record.
func (f *fixture) finds(id int64, sweeps int, every time.Duration) {
	f.Helper()
	for n := 0; f.job(id) == nil; n++ {
		if n == sweeps {
			f.Fatalf("job %d was not found in %d sweeps; the last called %v", id, sweeps, f.github.calls)
		}
		f.must(f.sweep(every).Err)
	}
}

func (f *fixture) finishAll() {
	for _, jobs := range f.github.jobs {
		for i := range jobs {
			jobs[i].Status = webhook.Completed
		}
	}
}
