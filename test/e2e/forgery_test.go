package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// forgeJob tells score something about a job that GitHub never said. server is its repository's.
func (s *scene) forgeJob(action string, id int64, runner, server, repository string) {
	s.t.Helper()
	payload := fmt.Appendf(nil, `{
		"action": %[1]q,
		"workflow_job": {"id": %[2]d, "run_id": 1, "status": %[1]q, "labels": ["self-hosted", "linux"], "runner_name": %[3]q,
			"url": "%[4]s/api/v3/repos/%[5]s/actions/jobs/%[2]d", "html_url": "%[4]s/%[5]s/actions/runs/1/job/%[2]d"},
		"repository": {"full_name": %[5]q, "private": true, "html_url": "%[4]s/%[5]s", "url": "%[4]s/api/v3/repos/%[5]s"},
		"organization": {"login": "acme"}
	}`, action, id, runner, server, repository)
	if reply := s.Deliver(world.Score, world.NewEvent("com.github.workflow_job."+action, payload)); reply.Status != http.StatusAccepted {
		s.t.Fatalf("the forgery was too crude: %d %s", reply.Status, reply.Body)
	}
}

// forgeRunner sends every event that can name a runner, each with the worst that it could say.
func (s *scene) forgeRunner(namespace, name string) {
	s.t.Helper()
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.LabelPool: "linux"}},
	}
	for _, state := range []corev1.ContainerState{
		{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError"}},
		{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}},
	} {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "runner", State: state}}
		s.Deliver(world.Score, world.NewEvent(events.ResourceUpdated, pod))
	}
	s.Deliver(world.Score, world.NewEvent(events.ResourceDeleted, pod))
	s.Deliver(world.Provision, world.NewEvent(events.RunnerRequested, events.Ref{Namespace: namespace, Name: name}))
	s.Deliver(world.Reap, world.NewEvent(events.RunnerRetired, events.Ref{Namespace: namespace, Name: name}))
}

func TestForgedEventsCannotEndARunningJob(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	pool := s.CreatePool("linux")
	job := s.startJob()
	pool.Kind, pool.DeletionTimestamp = "RunnerPool", new(metav1.Now())
	s.Deliver(world.Score, world.NewEvent(events.ResourceDeleted, pool))
	outage := func(simgithub.Request) simgithub.Outcome { return simgithub.Outcome{Status: http.StatusBadGateway} }

	for _, stage := range []struct {
		github string
		begin  func()
	}{
		{"works", func() {}},
		{"never says busy", func() { s.GitHub.SetFaults(simgithub.Faults{StaleBusy: true}) }},
		{"rejects the credential", func() { s.GitHub.RevokeToken(s.Token) }},
		{"is down", func() { s.GitHub.AddToken(s.Token); s.GitHub.Intercept(outage) }},
		{"has dropped the runner", func() { s.GitHub.Intercept(nil); s.GitHub.RemoveRunner(job.RunnerName) }},
	} {
		t.Log("while GitHub", stage.github)
		stage.begin()
		for range 3 {
			s.forgeJob("completed", job.ID, job.RunnerName, s.GitHubURL, simgithub.DefaultRepository)
			s.forgeRunner(s.Namespace, job.RunnerName)
			s.Pass(11 * time.Minute)
		}
		s.expectRunning(job.ID)
	}
	s.GitHub.FinishAll()
	s.cleanWithin(time.Minute)
}

func TestForgedEventsCannotStrandAQueuedJob(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MaxRunners(0))
	s.setWebhookFate(simgithub.Fate{Hold: true}, "queued")
	forgeries := []struct{ action, runner, repository string }{
		{"completed", "", "acme/web"},
		{"in_progress", "someone-else", "acme/web"},
		{"in_progress", s.ticket(1), "acme/web"},
		{"completed", s.ticket(2), "acme/api"},
		{"queued", "", "acme/api"},
		{"in_progress", s.ticket(3), "elsewhere/other"},
	}
	for _, forged := range forgeries {
		s.forgeJob(forged.action, s.queue(), forged.runner, s.GitHubURL, forged.repository)
	}
	s.releaseWebhooks("queued", len(forgeries))

	s.UpdatePool("linux", world.MaxRunners(10))
	s.within(3*time.Minute, "every job to run", func() bool { return s.CountJobs(simgithub.JobInProgress) == len(forgeries) })
	s.GitHub.FinishAll()
	s.cleanWithin(3 * time.Minute)
}

func TestForgedEventsCannotExceedTheMaximumAndTheirDemandFades(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 2}})
	pool := s.CreatePool("linux", world.MaxRunners(2))
	pool.Kind, pool.Spec.MinRunners, pool.Spec.MaxRunners = "RunnerPool", 50, new(int32(50))
	s.Deliver(world.Score, world.NewEvent(events.ResourceUpdated, pool))
	for i := range 5 {
		s.forgeJob("queued", int64(9000+i), "", s.GitHubURL, simgithub.DefaultRepository)
	}
	for _, runner := range s.awaitIdle(2) {
		s.forgeRunner(s.Namespace, runner)
	}
	s.forgeRunner(s.Namespace, s.ticket(3))
	s.ExpectRunners(2)
	if pods, registrations := len(s.Pods()), s.GitHub.Registrations(); pods != 2 || registrations != 2 {
		t.Errorf("there are %d pods and %d registrations, want 2 of each", pods, registrations)
	}
	s.cleanWithin(3 * time.Minute)
}

func TestForgedEventsCannotTouchWhatIsNotOurs(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(func(pod *corev1.Pod) simnodes.Behavior {
		return simnodes.Behavior{Ignored: pod.Spec.Containers[0].Name == "app"}
	})
	s.CreatePool("linux")
	owned := s.named("linux-00000-2")
	owned.Labels = map[string]string{v1alpha1.LabelPool: "linux"}
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app", UID: "1", Controller: new(true)}}
	var others []client.Object
	// The last has the name of the pool's next runner.
	for _, meta := range []metav1.ObjectMeta{
		s.named("database"), s.named("linux-00000-1"), owned, {Namespace: s.SystemNamespace, Name: s.ticket(5)}, s.named(s.ticket(1)),
	} {
		others = append(others,
			&corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}},
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name}})
	}
	for _, object := range others {
		s.Must(s.Kube.Create(t.Context(), object))
	}

	s.runsWithin(time.Minute, s.queue())
	for i, object := range others {
		s.forgeRunner(object.GetNamespace(), object.GetName())
		s.forgeJob("in_progress", int64(9000+i), object.GetName(), s.GitHubURL, simgithub.DefaultRepository)
	}
	s.passSteps(2, 11*time.Minute)
	s.Settle()
	for _, object := range others {
		version := object.GetResourceVersion()
		if err := s.Kube.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil || object.GetResourceVersion() != version {
			t.Errorf("the %T %s was changed or deleted: %v", object, object.GetName(), err)
		}
	}
}

func TestNoEventOrPoolSendsACredentialToAnotherHost(t *testing.T) {
	t.Parallel()
	var visits atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer other.Close()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", world.MinRunners(1))
	runner := s.awaitIdle(1)[0]

	s.CreatePool("elsewhere", world.MinRunners(1), func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.URL = other.URL + "/acme" })
	s.Eventually("the other host's pool to be refused", func() bool {
		access := s.Pool("elsewhere").Status.Access
		return access != nil && access.Reason == "HostMismatch"
	})
	s.forgeJob("queued", 9001, "", other.URL, simgithub.DefaultRepository)
	s.forgeJob("in_progress", 9002, runner, other.URL, simgithub.DefaultRepository)
	s.forgeJob("completed", 9002, runner, other.URL, simgithub.DefaultRepository)
	// This job is real, but for its own URLs.
	s.setWebhookFate(simgithub.Fate{Drop: true})
	s.GitHub.PauseAssignment()
	payload := s.GitHub.Payload(s.queue(), "queued")
	s.Post(world.NewEvent(events.JobQueued, bytes.ReplaceAll(payload, []byte(s.GitHubURL+"/api/"), []byte(other.URL+"/api/"))))
	s.Post(world.NewEvent(events.RegistrationDue, events.Registration{Credential: world.DefaultCredential, At: s.Clock.Now()}))
	s.passSteps(4, 6*time.Minute)

	s.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		return simgithub.Outcome{Status: http.StatusTemporaryRedirect, Header: http.Header{"Location": {other.URL + r.Path}}}
	})
	s.Pass(time.Minute)
	if n := visits.Load(); n > 0 {
		t.Errorf("the other host got %d requests", n)
	}
}

func TestAJobsPodHoldsOnlyItsOwnConfig(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux")
	s.startJob()
	s.startJob()

	configs := map[string]bool{}
	for _, pod := range s.Pods() {
		if mount := pod.Spec.AutomountServiceAccountToken; mount == nil || *mount || len(pod.Spec.Volumes) > 0 {
			t.Errorf("pod %s may get a token, or has volumes: %v", pod.Name, pod.Spec.Volumes)
		}
		for _, container := range pod.Spec.Containers {
			for _, variable := range container.Env {
				if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Name != pod.Name || len(container.EnvFrom) > 0 {
					t.Errorf("pod %s reads a Secret that is not its own", pod.Name)
				}
			}
		}
		var secret corev1.Secret
		if !s.exists(pod.Name, &secret) || len(secret.Data) != 1 {
			t.Fatalf("the Secret of pod %s has %d keys, want only its config", pod.Name, len(secret.Data))
		}
		spec, err := json.Marshal(pod)
		s.Must(err)
		for _, config := range secret.Data {
			configs[string(config)] = true
			if all := string(spec) + string(config); strings.Contains(all, s.Token) || strings.Contains(all, s.WebhookSecret) {
				t.Errorf("pod %s holds a credential", pod.Name)
			}
		}
	}
	if len(configs) != 2 {
		t.Errorf("two pods have %d different configs", len(configs))
	}
}
