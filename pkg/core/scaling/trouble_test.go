package scaling

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func withTwoJobs(change func(*scene)) func(*scene) {
	return func(s *scene) { times(2, s.queued); change(s) }
}

func TestBackOff(t *testing.T) {
	run(t, []row{
		{"two crashes are chance", withTwoJobs(func(s *scene) { s.crashes(2, sec) }), "target 2; create 3 4"},
		{"three are not", withTwoJobs(func(s *scene) { s.crashes(3, sec) }), "target 2; overflow 1 2; Crashed; next 9s"},
		{"a failed burst is one failure", withTwoJobs(func(s *scene) { s.crashes(50, 10*sec) }), "target 2; create 51; overflow 2; Crashed"},
		{"one probe at a time", withTwoJobs(func(s *scene) { s.crashes(3, minute); s.starting() }), "target 2; overflow 2; Crashed"},
		{"a failed probe doubles the wait", withTwoJobs(func(s *scene) { s.crashes(3, minute); s.crashes(1, 0) }), "target 2; overflow 1 2; Crashed; next 20s"},
		{"up to 5 minutes", withTwoJobs(func(s *scene) {
			for i := range time.Duration(80) {
				s.crashes(1, i*minute)
			}
		}), "target 2; overflow 1 2; Crashed; next 5m0s"},
		{"no demand, no timer", func(s *scene) { s.crashes(3, sec) }, "target 0; Crashed"},
		{"one outdated runner is enough", withTwoJobs(func(s *scene) { s.failed(record.Outdated, 0) }), "target 2; overflow 1 2; RunnerOutdated; next 10s"},
		{"so is one deadline", withTwoJobs(func(s *scene) { s.failed(record.StartTimeout, 0) }), "target 2; overflow 1 2; StartTimeout; next 10s"},
		{"evictions do not count", withTwoJobs(func(s *scene) { s.failed(record.Evicted, 0) }), "target 2; create 2 3"},
		{"nor an older revision", withTwoJobs(func(s *scene) { old(s.failed(record.Outdated, 0)) }), "target 2; create 2 3"},
		{"nor a runner that a job names", func(s *scene) {
			record.Advance(s.queued(), record.JobUpdate{Phase: v1alpha1.JobDone, Runner: s.failed(record.Outdated, 0).Name}, t0)
		}, "target 0"},
		{"a job forgives", withTwoJobs(func(s *scene) { s.crashes(3, minute); s.busySince(sec) }), "target 3; create 5 6"},
		{"but not on an older revision", func(s *scene) { s.crashes(3, minute); old(s.busySince(sec)) }, "target 1; Crashed"},
		{"coming online forgives", func(s *scene) { s.spec.MinRunners = 2; s.crashes(3, minute); s.online(sec) }, "target 2; create 5"},
		{"a new spec forgives", withTwoJobs(func(s *scene) { s.crashes(3, sec); s.Pool.Generation++ }), "target 2; create 4 5"},
		{"a success ends a row", withTwoJobs(func(s *scene) { s.crashes(2, 2*minute); s.busySince(minute); s.crashes(2, sec) }), "target 3; create 6 7"},
		{"one bad node among working runners", withTwoJobs(func(s *scene) {
			s.failed(record.StartTimeout, 0).RequestedAt = ago(10 * minute)
			s.busySince(9 * minute)
		}), "target 3; create 3 4"},
		{"a kubelet that rejects every pod", withTwoJobs(func(s *scene) {
			times(3, func() *record.Runner { return s.failed(record.PodRejected, sec) })
		}), "target 2; overflow 1 2; PodRejected; next 9s"},
		{"a node that takes many starting runners with it", withTwoJobs(func(s *scene) {
			times(5, func() *record.Runner { return s.failed(record.PodLost, sec) })
		}), "target 2; create 6 7"},
		{"any reason that ends one replacement after another", withTwoJobs(func(s *scene) {
			for i := range time.Duration(3) {
				s.failed("SomethingNew", 3*i*sec)
			}
		}), "target 2; overflow 1 2; SomethingNew; next 10s"},
		{"but not runners that were online", withTwoJobs(func(s *scene) {
			for i := range time.Duration(3) {
				s.failed(record.Evicted, 3*i*sec).OnlineAt = ago(time.Hour)
			}
		}), "target 2; create 4 5"},
	})
}

func TestForgivenessOutlivesTheRunnerThatWorked(t *testing.T) {
	s := newScene()
	s.crashes(3, minute-1)
	s.decide(t)
	s.busySince(sec)
	if !s.decide(t).Binding {
		t.Error("forgiving is not binding")
	}
	s.Runners, s.Jobs = s.Runners[:3], nil
	if got := actions(s.decide(t)); got != "" {
		t.Errorf("after pruning: %s", got)
	}
}

func TestRefusals(t *testing.T) {
	run(t, []row{
		{"quota", withTwoJobs(func(s *scene) { waits(s.requested(), record.QuotaExceeded, 0) }), "target 2; overflow 1 2; probe 1; QuotaExceeded; next 3s"},
		{"the oldest is tried, ever more slowly", withTwoJobs(func(s *scene) {
			waits(s.requested(), record.PodRefused, sec)
			waits(s.requested(), record.PodRefused, time.Hour)
		}), "target 2; overflow 1 2; probe 2; PodRefused; next 1m0s"},
		{"an error may pass", withTwoJobs(func(s *scene) { waits(s.requested(), record.PodCreationFailed, 0) }), "target 2; create 2; probe 1; next 3s"},
		{"or last", withTwoJobs(func(s *scene) { waits(s.requested(), record.PodCreationFailed, 20*sec) }), "target 2; overflow 1 2; probe 1; PodCreationFailed; next 10s"},
		{"unless others get through", withTwoJobs(func(s *scene) {
			waits(s.requested(), record.RegistrationFailed, 20*sec)
			s.idle().RegisteredAt = t0
		}), "target 2; probe 1; next 10s"},
		{"refused records", withTwoJobs(func(s *scene) { s.status.Scaling.Refusal = &v1alpha1.Problem{Reason: ReasonWriteRefused} }), "target 2; overflow 1 2; WriteRefused; next 20s"},
		{"a surplus runner is not tried", func(s *scene) { waits(s.requested(), record.QuotaExceeded, 0) }, "target 0; retire 1:Surplus; QuotaExceeded"},
		{"a rate limit is no refusal", withTwoJobs(func(s *scene) { waits(s.requested(), ReasonRateLimited, 0) }), "target 2; create 2"},
		{"an image error shows at once", withTwoJobs(func(s *scene) { waits(s.starting(), record.ImagePull, 0) }), "target 2; create 2; overflow 2; ImagePullFailed; next 10m0s"},
		{"and allows one probe only", withTwoJobs(func(s *scene) {
			s.queued()
			waits(s.starting(), record.ImagePull, minute)
			waits(s.starting(), record.ImagePull, 0).RequestedAt = ago(sec)
		}), "target 3; overflow 1 2 3; ImagePullFailed; next 9m0s"},
		{"until another runner starts", withTwoJobs(func(s *scene) { waits(s.starting(), record.ImagePull, minute); s.idle().RunningAt = t0 }), "target 2; next 30s"},
		{"a runner that cannot connect", withTwoJobs(func(s *scene) { s.idle().ConnectError = "no route" }), "target 2; overflow 1 2; NeverOnline"},
		{"unless another has", withTwoJobs(func(s *scene) { s.idle().ConnectError = "no route"; s.busySince(sec) }), "target 3; create 3"},
		{"no access", withTwoJobs(func(s *scene) { s.status.Access.Reason = "Revoked" }), "target 2; create 1; overflow 2; Revoked"},
		{"no access, with a probe", withTwoJobs(func(s *scene) { s.status.Access.Reason = "Revoked"; s.requested() }), "target 2; overflow 2; Revoked"},
		{"no access for an older spec", withTwoJobs(func(s *scene) { s.status.Access.Reason = "Revoked"; s.Pool.Generation++ }), "target 2; create 1 2"},
		{"never checked", withTwoJobs(func(s *scene) { s.status.Access = nil }), "target 2; create 1 2; Checking"},
		{"rate limited", withTwoJobs(func(s *scene) { s.status.Access.RateLimitedUntil = &metav1.Time{Time: t0.Add(8 * minute)} }), "target 2; create 1 2; RateLimited; next 8m0s"},
		{"no longer", func(s *scene) { s.status.Access.RateLimitedUntil = &metav1.Time{Time: t0} }, "target 0"},
		{"a bad template", withTwoJobs(func(s *scene) {
			s.spec.Template = &v1alpha1.PodTemplate{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}}
			old(s.idle())
		}), "target 2; overflow 2; InvalidTemplate"},
		{"a bad metric strands no job", withTwoJobs(func(s *scene) { s.metric(busy, step, "lots", "") }), "target 2; create 1 2; InvalidPolicy"},
	})
}

func TestReadyGivesTheCauseAndTheFix(t *testing.T) {
	for want, given := range map[string]func(*scene){
		"linux-abcde-1 failed to start: it broke. Use a newer runner image": func(s *scene) { s.failed(record.Outdated, 0) },
		"no luck. Check the image's name":                                   func(s *scene) { waits(s.starting(), record.ImagePull, 0) },
		"Make a new token":                                                  func(s *scene) { s.status.Access.Reason, s.status.Access.Message = "Revoked", "Make a new token" },
		"resumes at 2026-03-02T12:01:00Z":                                   func(s *scene) { s.status.Access.RateLimitedUntil = &metav1.Time{Time: t0.Add(minute)} },
	} {
		s := newScene()
		given(s)
		if got := readyOf(s.decide(t)).Message; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestWarningFollowsTheTemplate(t *testing.T) {
	s := newScene()
	s.spec.Template = &v1alpha1.PodTemplate{Spec: corev1.PodSpec{Affinity: &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{}}},
	}}}
	if d := s.decide(t); !meta.IsStatusConditionTrue(d.Status.Conditions, v1alpha1.ConditionWarning) || actions(d) != "" {
		t.Errorf("want a ready pool with a warning, got %v", d.Status.Conditions)
	}
	s.spec.Template = nil
	if d := s.decide(t); len(d.Status.Conditions) != 1 {
		t.Errorf("the warning stays: %v", d.Status.Conditions)
	}
}
