package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

type whyReport struct {
	Job                         struct{ ID int64 }
	Cause, Message, Fix, Runner string
	Until                       time.Time
	Timeline                    []struct {
		Name string
		At   time.Time
	}
}

func (r whyReport) stagesReached() (names []string) {
	for _, stage := range r.Timeline {
		if !stage.At.IsZero() {
			names = append(names, stage.Name)
		}
	}
	return names
}

// why waits for a cause, and then checks what a person is shown.
func (u cliUser) why(job, cause string, phrases ...string) whyReport {
	u.t.Helper()
	var answer struct{ Jobs []whyReport }
	u.Await(func() error {
		answer.Jobs = nil
		if _, err := u.decode(&answer, "why", job); err != nil {
			return err
		}
		if len(answer.Jobs) != 1 || answer.Jobs[0].Cause != cause {
			return fmt.Errorf("why gave %+v, want %s", answer.Jobs, cause)
		}
		return nil
	})
	code := 0
	if !slices.Contains([]string{"Starting", "Running", "Finished"}, cause) {
		code, phrases = 1, append(phrases, "Cause", "Fix")
	}
	u.expect(u.run("why", job), code, phrases...)
	return answer.Jobs[0]
}

// queueURL queues a job in acme/web unless the spec says otherwise, and gives its page.
func (u cliUser) queueURL(label string, spec simgithub.JobSpec) string {
	if label != "" {
		spec.Labels = []string{"self-hosted", label}
	}
	return u.GitHub.Job(u.GitHub.Queue(spec)).URL
}

// fillQuota makes a ResourceQuota that admits no pod, with the status that its controller would write.
func (u cliUser) fillQuota(namespace string) {
	none := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "tight"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}
	u.Must(u.Kube.Create(u.t.Context(), quota))
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
	u.Must(u.Kube.Status().Update(u.t.Context(), quota))
}

// poolWithToken creates a pool with a credential of its own, both named alike, and gives the token.
func (u cliUser) poolWithToken(name string, options ...simgithub.TokenOption) string {
	token := "ghp_token_of_" + name
	u.GitHub.AddToken(token, options...)
	u.SetCredential(name, map[string]string{"github_token": token})
	u.CreatePool(name, func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.Credentials = []string{name} })
	return token
}

func TestWhyNamesWhatKeepsAJobFromEveryPool(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.GitHub.AddRepository(simgithub.Repository{Name: "site", Public: true})
	u.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "release", Selected: []string{"api"}})
	u.CreatePool("gpu-large")
	u.CreatePool("unheard")
	u.CreatePool("linux")
	u.CreatePool("api-only", func(p *v1alpha1.RunnerPool) { p.Spec.Repositories = []string{"api"} })
	u.CreatePool("counted", func(p *v1alpha1.RunnerPool) {
		p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricQueue, RepositoryNames: []string{"api"}}}
	})
	u.CreatePool("release", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup = "release" })

	typo := u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"Self-Hosted", "gpu-lagre"}, Name: "train \x1b]0;title\a\nmodel"})
	u.why(u.GitHub.Job(typo).URL+"?pr=7#step:1:1", "LabelsMissing", `the nearest, gpu-large, lacks "gpu-lagre"`)
	u.why(fmt.Sprint(typo), "LabelsMissing", "acme/web")
	u.why(u.queueURL("", simgithub.JobSpec{Group: "release"}), "LabelsMissing", "acceptUnlabeledJobs")
	u.why(u.queueURL("api-only", simgithub.JobSpec{}), "RepositoryNotAllowed", "api-only", "acme/web", "spec.repositories")
	u.why(u.queueURL("counted", simgithub.JobSpec{}), "RepositoryNotAllowed", "repositoryNames")
	u.why(u.queueURL("release", simgithub.JobSpec{}), "RunnerGroupNotAllowed", `group "release" does not admit the repository acme/web`)
	u.why(u.queueURL("linux", simgithub.JobSpec{Repository: "site"}), "RunnerGroupNotAllowed", "public repositories")
	u.why(u.GitHubURL+"/other/web/actions/runs/1/job/2", "NoPoolInScope", "other/web")
	u.why(u.queueURL("gpu-large", simgithub.JobSpec{Waiting: true}), "AwaitingApproval", "approve")
	empty := u.GitHub.AddEmptyRun("web")
	u.why(fmt.Sprint(u.GitHubURL, "/acme/web/actions/runs/", empty), "HeldByGitHub", fmt.Sprint("Run ", empty), "no job for it yet")
	u.expect(u.run("why", u.GitHubURL+"/acme/web/actions/runs/1"), 2, "neither startline nor GitHub knows")

	u.Settle()
	u.GitHub.FilterDeliveries(func(simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Fail: true} })
	u.Advance(2 * time.Second)
	lost := u.queueURL("unheard", simgithub.JobSpec{})
	u.why(lost, "WebhookMissing", "webhook never arrived", "pool unheard fits", "has lost 1 event")
	u.tenant().why(lost, "Unknown", "you may not read the credentials")

	u.expect(u.run("why", u.GitHubURL+"/acme/web/actions/runs/1/job/2"), 2, "neither startline nor GitHub knows this job")
	u.expect(u.run("why", "2"), 2, "give its URL")
	u.expect(u.run("why", u.GitHubURL+"/acme/web/pull/7"), 2, "give a job's id, or a URL")

	var calls atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer elsewhere.Close()
	if u.why(strings.Replace(lost, u.GitHubURL, elsewhere.URL, 1), "NoPoolInScope"); calls.Load() > 0 {
		t.Error("why called the host in the URL, which no credential names")
	}
}

func TestWhyNamesWhatHoldsAPoolUp(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.CreatePool("full", world.MaxRunners(1))
	u.CreatePool("paused", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	u.CreatePool("steps", func(p *v1alpha1.RunnerPool) {
		p.Spec.StepInterval = &metav1.Duration{Duration: time.Hour}
		p.Spec.Metrics = []v1alpha1.Metric{{Type: v1alpha1.MetricQueue, ScalingConfig: &v1alpha1.ScalingConfig{Type: v1alpha1.ScalingStep}}}
	})
	u.CreatePool("keyless", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.Credentials = []string{"absent"} })
	u.GitHub.ExhaustQuota(u.poolWithToken("limited"), 30*time.Minute)

	first := u.queueURL("full", simgithub.JobSpec{Run: "matrix"})
	running := u.why(first, "Running", "is running on full-")
	if want := []string{"queued", "pool chosen", "pod", "node", "online", "started"}; !slices.Equal(running.stagesReached(), want) {
		t.Errorf("a running job has reached %v", running.stagesReached())
	}
	second := u.queueURL("full", simgithub.JobSpec{Run: "matrix"})
	waiting := u.why(second, "AtMaximum", "maximum of 1 runner (1 busy)", "spec.maxRunners")
	if !slices.Equal(waiting.stagesReached(), []string{"queued", "pool chosen"}) {
		t.Errorf("a job with no runner has reached %v", waiting.stagesReached())
	}
	run, _, _ := strings.Cut(first, "/job/")
	u.expect(u.run("why", run), 1, fmt.Sprint(running.Job.ID, " in_progress Running"), fmt.Sprint(waiting.Job.ID, " queued AtMaximum"), "at its maximum")

	u.why(u.queueURL("paused", simgithub.JobSpec{}), "PoolPaused", "startline resume -n "+u.Namespace+" paused")
	u.why(u.queueURL("keyless", simgithub.JobSpec{}), "PoolNotReady", "Secret absent does not exist", "Create it there")

	u.why(u.queueURL("steps", simgithub.JobSpec{}), "Running")
	if until := u.why(u.queueURL("steps", simgithub.JobSpec{}), "BetweenSteps", "stays at 1 runner until the next").Until; time.Until(until) < 50*time.Minute {
		t.Errorf("the next step is said to be at %v", until)
	}
	until := u.why(u.queueURL("limited", simgithub.JobSpec{}), "RateLimited", "no runner can register until").Until
	if left := time.Until(until); left < 20*time.Minute || left > 31*time.Minute {
		t.Errorf("the rate limit is said to end at %v", until)
	}

	u.Eventually("the counts to be stored", func() bool { return u.Pool("full").Status.Queued == 1 })
	u.tenant().why(second, "Unknown", "Pool full has 1 queued job", "Pool paused is not ready")

	// With the credential gone, the records still answer.
	u.Must(u.Kube.Delete(t.Context(), u.Credential(world.DefaultCredential, nil)))
	u.why(fmt.Sprint(waiting.Job.ID), "AtMaximum", "the cluster's view alone")
	u.Must(u.Kube.Delete(t.Context(), u.Pool("full")))
	u.why(second, "PoolDeleted", "being deleted")
}

func TestWhyTellsPacingFromAStall(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{WritesPerMinute: 1})
	u.CreatePool("linux")
	u.QueueJobs("linux", 1, 0)
	u.AwaitRunners(v1alpha1.RunnerBusy, 1)
	job := u.queueURL("linux", simgithub.JobSpec{})
	u.AwaitPods(2)
	u.Services.Kill(world.Provision)
	pass := func(d time.Duration) {
		u.Advance(d)
		// Another job's record shows the commands how far the clock has moved.
		u.QueueJobs("linux", 1, 0)
	}
	pass(16 * time.Second)
	u.why(job, "Paced", "1 registration in the last minute")
	pass(time.Minute)
	u.why(job, "Stalled", "provision")
}

func TestWhyNamesWhatHoldsAPodUp(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{ExtraNamespaces: 1})
	behaviours := map[string]simnodes.Behavior{
		"huge":    {Unschedulable: "0/3 nodes are available: 3 Insufficient cpu."},
		"missing": {ImagePullFails: true},
		"broken":  {CrashCode: 3},
		"slow":    {StartDelay: time.Hour},
	}
	u.Nodes.Behave(func(pod *corev1.Pod) simnodes.Behavior { return behaviours[pod.Labels[v1alpha1.LabelPool]] })
	jobs := map[string]string{}
	for pool := range behaviours {
		u.CreatePool(pool, world.Image("example.com/"+pool+":1"))
		jobs[pool] = u.queueURL(pool, simgithub.JobSpec{})
	}
	u.CreatePool("refused", world.Image("example.com/runner:1"), func(p *v1alpha1.RunnerPool) { p.Spec.Template.Spec.ServiceAccountName = "nobody" })
	u.CreatePool("keyless", world.Image("example.com/runner:1"), func(p *v1alpha1.RunnerPool) {
		key := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "registry"}, Key: "key"}
		p.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KEY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
	})
	u.why(u.queueURL("refused", simgithub.JobSpec{}), "PodRefused", `"nobody" not found`)
	u.why(u.queueURL("keyless", simgithub.JobSpec{}), "ContainerConfigInvalid", "registry")
	u.why(jobs["broken"], "BackingOff", "exited with code 3", "image and command")
	u.why(jobs["huge"], "Unschedulable", "3 Insufficient cpu", "kubectl describe")
	u.why(jobs["missing"], "ImagePullFailed", "example.com/missing:1", "pull secrets")
	u.why(jobs["slow"], "Starting", "(next in line)")

	u.namespace = u.RunnerNamespaces[1]
	u.fillQuota(u.namespace)
	u.CreatePool(u.namespace + "/rationed")
	u.why(u.queueURL("rationed", simgithub.JobSpec{}), "QuotaExceeded", "exceeded quota: tight")
	u.why(jobs["huge"][strings.LastIndex(jobs["huge"], "/")+1:], "Unknown", "-n "+u.Namespace)
}

func TestWhyTellsGitHubsDelaysFromDeadRunners(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.Nodes.Behave(simnodes.ForImage("example.com/cut-off:1", simnodes.Behavior{Runner: simgithub.RunnerProcess{NeverOnline: true}}))
	u.CreatePool("cut-off", world.Image("example.com/cut-off:1"))
	u.CreatePool("held")
	u.CreatePool("linux")
	held, offline := u.queueURL("held", simgithub.JobSpec{Held: true}), u.queueURL("cut-off", simgithub.JobSpec{})
	ids := u.QueueJobs("linux", 3, 0)
	u.AwaitRunners(v1alpha1.RunnerBusy, 3)
	u.AwaitRunners(v1alpha1.RunnerIdle, 2)
	starved, evicted, fine := u.GitHub.Job(ids[0]), u.GitHub.Job(ids[1]), u.GitHub.Job(ids[2])
	u.Must(u.Nodes.OutOfMemory(u.Namespace, starved.RunnerName))
	u.Must(u.Nodes.Evict(u.Namespace, evicted.RunnerName))
	u.GitHub.Finish(fine.ID)
	u.AwaitRunners(v1alpha1.RunnerFinished, 3)
	u.why(fine.URL, "Finished", "(success)", "exited normally")
	u.why(evicted.URL, "RunnerDied", evicted.RunnerName, "(Evicted)")

	u.Advance(70 * time.Second)
	u.Sweep()
	u.why(held, "HeldByGitHub", "is online with the job's labels", "max-parallel")
	u.why(offline, "RunnerOffline", "GitHub does not see it online", "network policy")

	// A failed runner's record outlives its job's.
	for _, job := range u.GitHub.Jobs() {
		if job.State == simgithub.JobQueued {
			u.GitHub.Cancel(job.ID)
		}
	}
	u.why(held, "Finished", "(cancelled) before any runner took it")
	u.Settle()
	u.Advance(20 * time.Minute)
	u.Eventually("the jobs' records to be pruned", func() bool { u.Sweep(); return len(u.Jobs()) == 0 })
	u.why(starved.URL, "RunnerDied", starved.RunnerName, "ran out of memory", "memory limit")
	u.tenant().why(fmt.Sprint(starved.ID), "RunnerDied", "ran out of memory", "the cluster's view alone")
}
