package e2e_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// startFault is one reason why a pool's runners cannot start.
type startFault struct {
	// pool and cause bring it about. The pool's image is runner:bad.
	pool  world.PoolChange
	cause func(*scene)
	// The pool shows the reason, and words that give the cause and the fix, within the time.
	reason string
	words  []string
	within time.Duration
	// Either heal ends it from outside, or edit does.
	heal func(*scene)
	edit world.PoolChange
}

func badImageDoes(behavior simnodes.Behavior) func(*scene) {
	return func(s *scene) { s.Nodes.Behave(simnodes.ForImage("runner:bad", behavior)) }
}

func (s *scene) healNodes() { s.Nodes.Behave(nil) }

func (s *scene) enforcePodSecurity(level string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"`+level+`"}}}`))
	s.Must(s.Kube.Patch(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, patch))
}

func inRunnerGroup(name string) world.PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup = name }
}

var startFaults = map[string]startFault{
	"an image that cannot be pulled": {
		cause: badImageDoes(simnodes.Behavior{ImagePullFails: true}), heal: (*scene).healNodes,
		reason: "ImagePullFailed", words: []string{"runner:bad", "pull secrets"},
	},
	"a crash at the start": {
		cause: badImageDoes(simnodes.Behavior{CrashCode: 127}), edit: world.Image("runner:good"),
		reason: "Crashed", words: []string{"code 127", "command"}, within: time.Minute,
	},
	"a runner that never comes online": {
		cause: badImageDoes(simnodes.Behavior{Runner: simgithub.RunnerProcess{NeverOnline: true}}), heal: (*scene).healNodes,
		reason: "NeverOnline", words: []string{"online", "network policy"}, within: 6 * time.Minute,
	},
	"an outdated runner that exits": {
		cause: badImageDoes(simnodes.Behavior{Runner: simgithub.RunnerProcess{Outdated: true}}), edit: world.Image("runner:good"),
		reason: "RunnerOutdated", words: []string{"version", "newer runner image"},
	},
	"an outdated runner that keeps retrying": {
		cause: badImageDoes(simnodes.Behavior{Runner: simgithub.RunnerProcess{NeverTakesJob: true}}), edit: world.Image("runner:good"),
		reason: "RunnerOutdated", words: []string{"log", "version", "newer runner image"}, within: 4 * time.Minute,
	},
	"a missing Secret": {
		pool: func(p *v1alpha1.RunnerPool) {
			key := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "mirror"}, Key: "password"}
			p.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
		},
		edit:   world.Image("runner:good"),
		reason: "ContainerConfigInvalid", words: []string{"mirror", "Create the Secret"}, within: time.Minute,
	},
	"a pod that admission refuses": {
		pool: func(p *v1alpha1.RunnerPool) {
			p.Spec.Template.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		},
		cause: func(s *scene) { s.enforcePodSecurity("baseline") }, heal: func(s *scene) { s.enforcePodSecurity("privileged") },
		reason: "PodRefused", words: []string{"PodSecurity", "admission policy"},
	},
	"a revoked credential": {
		cause: func(s *scene) { s.GitHub.RevokeToken(s.Token) }, heal: func(s *scene) { s.GitHub.AddToken(s.Token) },
		reason: "CredentialRejected", words: []string{"Secret github"},
	},
	"a credential that may not manage runners": {
		cause:  func(s *scene) { s.GitHub.AddToken(s.Token, simgithub.WithPermissions(simgithub.ReadActions)) },
		heal:   func(s *scene) { s.GitHub.AddToken(s.Token) },
		reason: "PermissionDenied", words: []string{"Secret github", "Self-hosted runners: write"},
	},
	"a runner group that is made later": {
		pool: inRunnerGroup("builders"), heal: func(s *scene) { s.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "builders"}) },
		reason: "RunnerGroupNotFound", words: []string{"builders"},
	},
	"a misspelt runner group": {
		pool: inRunnerGroup("Deflt"), edit: inRunnerGroup("Default"),
		reason: "RunnerGroupNotFound", words: []string{"runnerGroup"},
	},
}

func TestAPoolWhoseRunnersCannotStartBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	const jobs, steps, step = 3, 4, 5 * time.Minute
	for name, fault := range startFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{})
			if fault.cause != nil {
				fault.cause(s)
			}
			changes := []world.PoolChange{world.Image("runner:bad")}
			if fault.pool != nil {
				changes = append(changes, fault.pool)
			}
			s.CreatePool("linux", changes...)
			s.QueueJobs("linux", jobs, 0)
			s.within(fault.within, "the reason "+fault.reason, func() bool { return s.readiness().Reason == fault.reason })
			s.expectTrouble(fault.reason, fault.words...)

			// The runners of the first attempt have until the start-up deadline.
			s.passSteps(2, 6*time.Minute)
			runners, calls := s.Monitor.Runners(), s.GitHub.QuotaUsed(s.Token)
			for range steps {
				if s.Pass(step); len(s.GitHub.Runners()) > 2 {
					t.Fatalf("the pool has %d registrations, want a probe and at most one on its way out", len(s.GitHub.Runners()))
				}
			}
			if probes, spent := s.Monitor.Runners()-runners, s.GitHub.QuotaUsed(s.Token)-calls; probes > steps || spent > 5*steps {
				t.Errorf("%d sweeps of a broken pool cost %d runners and %d calls", steps, probes, spent)
			}
			s.awaitReadiness(fault.reason)

			if fault.edit != nil {
				s.UpdatePool("linux", fault.edit)
			} else {
				fault.heal(s)
				s.within(10*time.Minute, "the jobs to run", func() bool { return s.CountJobs(simgithub.JobInProgress) == jobs })
			}
			s.AwaitJobs(simgithub.JobInProgress, jobs)
			s.awaitReadiness("Ready")
			s.Eventually("an Event about the recovery", func() bool { return len(s.poolEvents("Recovered")) > 0 })
			s.GitHub.FinishAll()
			// A runner that was deregistered and runs on is left alone for ten minutes.
			s.Pass(10 * time.Minute)
			s.AwaitClean()
		})
	}
}

func TestACrashLoopOfAnHourCostsFewRunnersAndCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{CrashCode: 1, CrashAfter: 2 * time.Second}))
	s.CreatePool("linux")
	s.QueueJobs("linux", 5, 0)
	s.Eventually("five runners to have crashed", func() bool { return len(s.Runners(v1alpha1.RunnerFinished)) >= 5 })
	s.passSteps(2, time.Minute)
	s.expectTrouble("Crashed", "code 1")

	for range 58 {
		if s.Pass(time.Minute); len(s.Runners(v1alpha1.RunnerRequested, v1alpha1.RunnerStarting, v1alpha1.RunnerIdle)) > 1 {
			t.Fatal("the pool probes with more than one runner")
		}
	}
	runners, calls := s.Monitor.Runners(), s.GitHub.QuotaUsed(s.Token)
	t.Logf("an hour cost %d runners and %d calls", runners, calls)
	if runners < 10 || runners > 25 || calls > 125 || len(s.GitHub.Runners()) > 1 {
		t.Errorf("an hour cost %d runners and %d calls, and left %d registrations", runners, calls, len(s.GitHub.Runners()))
	}

	s.healNodes()
	s.within(8*time.Minute, "the jobs to run", func() bool { return s.CountJobs(simgithub.JobInProgress) == 5 })
	s.finishJobs()
}

func TestAPodWhoseImageIsMissingGoesAtTheDeadlineAndTheJobRunsOnceItIsCorrected(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	badImageDoes(simnodes.Behavior{ImagePullFails: true})(s)
	s.CreatePool("linux", world.MaxRunners(1), world.Image("runner:bad"))
	job := s.queue()
	s.expectTrouble("ImagePullFailed", "runner:bad")
	first := s.AwaitRunners(v1alpha1.RunnerStarting, 1)[0].Name

	if s.Pass(8 * time.Minute); s.phase(first) != v1alpha1.RunnerStarting {
		t.Errorf("the runner is %s before its deadline", s.phase(first))
	}
	s.goneWithin(3*time.Minute, first)
	s.within(2*time.Minute, "a probe", func() bool { return len(s.Runners(v1alpha1.RunnerStarting)) == 1 })
	s.UpdatePool("linux", world.Image("runner:good"))
	s.awaitJob(job, simgithub.JobInProgress)
	s.finishJobs()
}

func TestWaitingForANodeIsNoFailure(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{Unschedulable: "0/3 nodes are available: 3 Insufficient cpu."}))
	s.CreatePool("linux")
	s.QueueJobs("linux", 3, 0)
	s.AwaitRunners(v1alpha1.RunnerStarting, 3)
	s.passSteps(3, 15*time.Minute)
	s.awaitReadiness("Ready")
	s.queue()
	s.AwaitRunners(v1alpha1.RunnerStarting, 4)

	// The start-up deadline runs from the node's arrival.
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{StartDelay: 3 * time.Minute}))
	s.within(6*time.Minute, "the jobs to run", func() bool { return s.CountJobs(simgithub.JobInProgress) == 4 })
	s.finishJobs()
	s.ExpectRunners(4)
}
