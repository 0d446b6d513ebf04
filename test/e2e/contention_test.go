package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func registrationCalls(s *scene) int {
	return len(slices.DeleteFunc(s.GitHub.Calls(), func(c simgithub.Call) bool { return !c.IsRegistration() }))
}

func bodyHas(r *http.Request, text string) bool {
	if r.GetBody == nil {
		return false
	}
	body, err := r.GetBody()
	if err != nil {
		return false
	}
	content, _ := io.ReadAll(body)
	return bytes.Contains(content, []byte(text))
}

func TestAPoolWhoseCallsHangDelaysNoOther(t *testing.T) {
	t.Parallel()
	for resource, role := range map[string]world.Role{"workflowjobs": world.Score, "ephemeralrunners": world.Score, "pods": world.Provision} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{NodesOff: true})
			s.CreatePool("stuck")
			s.CreatePool("linux")
			s.awaitReadiness("Ready")
			var hanging, givenUp atomic.Int64
			s.Services.Intercept(role, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/"+resource) || !bodyHas(r, "stuck") {
					return next.RoundTrip(r)
				}
				hanging.Add(1)
				<-r.Context().Done()
				givenUp.Add(1)
				return nil, r.Context().Err()
			})
			s.QueueJobs("stuck", 34, 0)
			s.Eventually("the first pool to fill the queue", func() bool {
				return s.GitHub.PendingDeliveries() == 0 && hanging.Load() >= map[string]int64{"workflowjobs": 8, "ephemeralrunners": 1, "pods": 32}[resource]
			})

			s.queue()

			s.Eventually("the other pool's Secret", func() bool { return len(s.Secrets()) == 1 })
			if n := givenUp.Load(); n > 0 {
				t.Errorf("the other pool got its runner only after %d hanging calls had timed out", n)
			}
		})
	}
}

func TestTwoStandaloneReplicasSpendBothBudgetsAndWasteNoCall(t *testing.T) {
	t.Parallel()
	const perReplica, burst = 6, 36
	s := newScene(t, world.Options{
		Topology: world.StandaloneOnly, Replicas: map[world.Role]int{world.Standalone: 2}, NodesOff: true,
		WritesPerMinute: perReplica, GitHub: simgithub.Options{Latency: 150 * time.Millisecond},
	})
	s.CreatePool("linux")
	s.awaitReadiness("Ready")
	s.QueueJobs("linux", burst, 0)
	s.AwaitPods(burst)
	for registered := 2 * perReplica; registered <= burst; registered += 2 * perReplica {
		s.Eventually(fmt.Sprint(registered, " Secrets"), func() bool { return len(s.Secrets()) >= registered || registrationCalls(s) >= registered })
		s.Settle()
		if secrets, calls := len(s.Secrets()), registrationCalls(s); secrets != registered || calls != registered {
			t.Fatalf("%d Secrets for %d calls, want %d of each", secrets, calls, registered)
		}
		s.Advance(61 * time.Second)
	}
	s.ExpectRunners(burst)
}

// The time-outs run on the real clock, so this takes two of GitHub's slowest answers.
func TestASlowGitHubCutsOffNoRegistration(t *testing.T) {
	t.Parallel()
	const budget = 36
	s := newScene(t, world.Options{NodesOff: true, WritesPerMinute: budget})
	s.CreatePool("linux", world.MaxRunners(2*budget), world.MinRunners(2*budget))
	s.AwaitPods(2 * budget)
	s.AwaitRunners(v1alpha1.RunnerStarting, budget)
	s.Settle()
	var cut atomic.Int64
	s.Services.Intercept(world.Provision, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil || !strings.HasSuffix(r.URL.Path, "/generate-jitconfig") {
			return response, err
		}
		select {
		case <-time.After(10 * time.Second):
			return response, nil
		case <-r.Context().Done():
			cut.Add(1)
			_ = response.Body.Close()
			return nil, r.Context().Err()
		}
	})

	s.Advance(61 * time.Second)

	s.Eventually("every Secret", func() bool { return len(s.Secrets()) == 2*budget || cut.Load() > 0 })
	if calls := registrationCalls(s); cut.Load() > 0 || calls != 2*budget {
		t.Errorf("%d of %d registrations were cut off, want none of %d", cut.Load(), calls, 2*budget)
	}
}

func TestAPodWithASlowImagePullIsWokenAtMostThreeTimes(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 2}})
	s.CreatePool("linux")
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{PullTime: time.Minute}))
	missed := make(chan struct{})
	var wakes atomic.Int64
	for _, role := range []world.Role{world.Score, world.Provision} {
		s.Services.Intercept(role, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") {
				select {
				case <-missed:
				case <-r.Context().Done():
				}
			}
			response, err := next.RoundTrip(r)
			if err == nil && response.StatusCode == http.StatusOK && bodyHas(r, "woken-at") {
				wakes.Add(1)
			}
			return response, err
		})
	}
	job := s.queue()
	s.Eventually("the pull to begin", func() bool { return len(s.AwaitPods(1)[0].Status.ContainerStatuses) > 0 })
	s.Eventually("the kubelet to miss the Secret", func() bool {
		s.Advance(10 * time.Second)
		return s.Pods()[0].Status.ContainerStatuses[0].State.Waiting.Reason == "CreateContainerConfigError"
	})
	close(missed)

	s.Eventually("a wake", func() bool { return wakes.Load() > 0 })
	s.Eventually("the wakes to end", func() bool {
		s.Advance(time.Second)
		return wakes.Load() > 3 || len(s.Broker.InFlight()) == 0 || s.Pods()[0].Annotations["startline.dev/wakes"] == "2"
	})
	if wakes.Load() <= 3 {
		s.Settle()
	}
	if wakes.Load() > 3 {
		t.Fatalf("the pod was woken %d times", wakes.Load())
	}
	s.runsWithin(2*time.Minute, job)
}

func TestOneOfTwoStandaloneReplicasSweeps(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Topology: world.StandaloneOnly, NodesOff: true})
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.SystemNamespace, Name: "standalone-sweep"}}
	s.Await(func() error { return s.Kube.Get(t.Context(), client.ObjectKeyFromObject(lease), lease) })
	s.Settle()
	var sweeps atomic.Int64
	s.Services.Intercept(world.Standalone, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/"+s.Namespace+"/configmaps") && r.Method == http.MethodGet {
			sweeps.Add(1)
		}
		return next.RoundTrip(r)
	})
	s.Must(s.Services.Add(t.Context(), world.Standalone))
	s.Eventually("the sweep of a new replica", func() bool { return sweeps.Load() > 0 })
	s.Settle()
	sweeps.Store(0)
	minute := func(want int64) {
		t.Helper()
		s.Advance(time.Minute)
		s.Eventually("a sweep", func() bool { return sweeps.Load() >= want })
		if s.Settle(); sweeps.Load() != want {
			t.Fatalf("%d sweeps, want %d", sweeps.Load(), want)
		}
	}
	minute(1)
	minute(2)

	s.Must(s.Kube.Patch(t.Context(), lease, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":"a replica that died"}}`))))
	s.Advance(time.Minute)
	s.Settle()
	sweeps.Store(0)
	minute(1)
}
