package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// scene is a world with the steps that the tests of faults share. Its pool is named linux.
type scene struct {
	*world.World
	t *testing.T
}

func newScene(t *testing.T, options world.Options) *scene {
	t.Helper()
	return &scene{world.New(t, options), t}
}

func (s *scene) queue() int64 { return s.QueueJobs("linux", 1, 0)[0] }

// queueIn leaves the repository's place among the recently active ones as it is.
func (s *scene) queueIn(repository string) int64 {
	return s.GitHub.Queue(simgithub.JobSpec{Repository: repository, Labels: []string{"self-hosted", "linux"}, NoPush: true})
}

func (s *scene) awaitJob(id int64, state simgithub.JobState) simgithub.Job {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("job %d to be %s", id, state), func() bool { return s.GitHub.Job(id).State == state })
	return s.GitHub.Job(id)
}

// startJob returns once the job runs and its runner's record says so.
func (s *scene) startJob() simgithub.Job {
	s.t.Helper()
	job := s.awaitJob(s.queue(), simgithub.JobInProgress)
	s.Eventually("the runner to be Busy, and seen running", func() bool {
		return s.phase(job.RunnerName) == v1alpha1.RunnerBusy && s.noted(job.RunnerName, "running-at") != ""
	})
	return job
}

// awaitIdle returns the names of exactly n runners that are Idle here and online at GitHub.
func (s *scene) awaitIdle(n int) (names []string) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("%d idle runners to be online", n), func() bool {
		idle := s.Runners(v1alpha1.RunnerIdle)
		names = nil
		for _, runner := range idle {
			if registration, exists := s.GitHub.Runner(runner.Name); exists && registration.Online && !registration.Busy {
				names = append(names, runner.Name)
			}
		}
		return len(names) == n && len(idle) == n
	})
	return names
}

// finishJobs ends the jobs as they start, and waits until nothing is left.
func (s *scene) finishJobs() {
	s.t.Helper()
	s.Eventually("every job to run", func() bool {
		s.GitHub.FinishAll()
		return len(s.Monitor.Unfinished()) == 0
	})
	s.AwaitClean()
}

// within sweeps once a minute until a condition holds, for no longer than the limit.
func (s *scene) within(limit time.Duration, what string, holds func() bool) {
	s.t.Helper()
	for passed := time.Duration(0); passed < limit && !holds(); passed += time.Minute {
		s.Pass(time.Minute)
	}
	s.Eventually(fmt.Sprintf("%s, within %s", what, limit), holds)
}

func (s *scene) runsWithin(limit time.Duration, job int64) {
	s.t.Helper()
	s.within(limit, fmt.Sprintf("job %d to start", job), func() bool { return s.GitHub.Job(job).RunnerName != "" })
}

func (s *scene) cleanWithin(limit time.Duration) {
	s.t.Helper()
	s.within(limit, "nothing to be left", func() bool {
		left, err := s.Monitor.Leftovers(s.t.Context())
		s.Must(err)
		return len(left) == 0
	})
}

func (s *scene) goneWithin(limit time.Duration, runner string) {
	s.t.Helper()
	s.within(limit, "the slot, pod, Secret and registration of "+runner+" to go", func() bool {
		phase := s.phase(runner)
		return (phase == "" || phase == v1alpha1.RunnerFinished) && !s.registered(runner) &&
			!s.exists(runner, &corev1.Pod{}) && !s.exists(runner, &corev1.Secret{})
	})
}

func (s *scene) passSteps(steps int, step time.Duration) {
	s.t.Helper()
	for range steps {
		s.Pass(step)
	}
}

func (s *scene) setWebhookFate(fate simgithub.Fate, actions ...string) {
	s.GitHub.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate {
		if len(actions) == 0 || slices.Contains(actions, d.Action) {
			return fate
		}
		return simgithub.Fate{}
	})
}

// exists reads an object of the runner namespace into the given one.
func (s *scene) exists(name string, object client.Object) bool {
	s.t.Helper()
	err := s.Kube.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return false
	}
	s.Must(err)
	return true
}

func (s *scene) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: name}
}

func (s *scene) registered(runner string) bool {
	_, exists := s.GitHub.Runner(runner)
	return exists
}

// phase is empty for a runner with no record.
func (s *scene) phase(runner string) v1alpha1.RunnerPhase {
	s.t.Helper()
	var record v1alpha1.EphemeralRunner
	if !s.exists(runner, &record) {
		return ""
	}
	return record.Phase()
}

// noted reads an annotation of a runner's record.
func (s *scene) noted(runner, key string) string {
	s.t.Helper()
	var record v1alpha1.EphemeralRunner
	s.exists(runner, &record)
	return record.Annotations["startline.dev/"+key]
}

// ticket names the runner of pool linux with a number.
func (s *scene) ticket(number int) string {
	s.t.Helper()
	return fmt.Sprintf("linux-%.5s-%d", s.Pool("linux").UID, number)
}

func (s *scene) readiness() metav1.Condition {
	s.t.Helper()
	if ready := meta.FindStatusCondition(s.Pool("linux").Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func (s *scene) awaitReadiness(reason string) metav1.Condition {
	s.t.Helper()
	var ready metav1.Condition
	s.Await(func() error {
		if ready = s.readiness(); ready.Reason != reason {
			return fmt.Errorf("the pool's condition is %s (%s), want %s", ready.Reason, ready.Message, reason)
		}
		return nil
	})
	return ready
}

// poolEvents are the Kubernetes Events with a reason.
func (s *scene) poolEvents(reason string) []corev1.Event {
	s.t.Helper()
	var list corev1.EventList
	s.Must(s.Kube.List(s.t.Context(), &list, client.InNamespace(s.Namespace)))
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.Reason != reason })
}

// expectTrouble checks that the pool's condition and an Event give a reason, and hold each of some words.
func (s *scene) expectTrouble(reason string, words ...string) {
	s.t.Helper()
	ready := s.awaitReadiness(reason)
	s.Eventually("an Event with the reason "+reason, func() bool { return len(s.poolEvents(reason)) > 0 })
	event := s.poolEvents(reason)[0]
	if ready.Status != metav1.ConditionFalse || event.Type != corev1.EventTypeWarning {
		s.t.Errorf("Ready is %s and the Event's type %s, want False and Warning", ready.Status, event.Type)
	}
	for _, word := range words {
		if !strings.Contains(ready.Message, word) || !strings.Contains(event.Message, word) {
			s.t.Errorf("the condition says %q and the Event %q; both must hold %q", ready.Message, event.Message, word)
		}
	}
}

func (s *scene) expectRunning(job int64) {
	s.t.Helper()
	if now := s.GitHub.Job(job); now.State != simgithub.JobInProgress || !s.exists(now.RunnerName, &corev1.Pod{}) {
		s.t.Fatalf("job %d is %s on %q, want it running in its pod", job, now.State, now.RunnerName)
	}
}
