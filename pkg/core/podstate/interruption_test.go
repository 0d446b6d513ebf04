package podstate

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestOnlyTheClusterInterruptsARunner(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	pod := func(state corev1.ContainerState, reason, message string, conditions ...corev1.PodCondition) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{
			Reason: reason, Message: message, Conditions: conditions, ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: state}},
		}}
	}
	exit := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}}
	}
	runs := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	target := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "PreemptionByScheduler"}
	unready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
	containers := func(status corev1.ConditionStatus) corev1.PodCondition {
		return corev1.PodCondition{Type: corev1.ContainersReady, Status: status}
	}
	deleted := pod(exit(143, ""), "", "")
	deleted.DeletionTimestamp = &metav1.Time{Time: at}
	silent := pod(runs, "", "", unready, containers(corev1.ConditionTrue))
	for name, c := range map[string]struct {
		seen        []*corev1.Pod
		interrupted bool
	}{
		"preempted":                       {[]*corev1.Pod{pod(exit(143, ""), "", "", target)}, true},
		"preempted, with a clean exit":    {[]*corev1.Pod{pod(exit(0, ""), "", "", target)}, true},
		"evicted under pressure":          {[]*corev1.Pod{pod(exit(137, ""), "Evicted", "The node was low on resource: memory.")}, true},
		"its node shut down":              {[]*corev1.Pod{pod(exit(143, ""), "Terminated", "")}, true},
		"its node is silent":              {[]*corev1.Pod{silent}, true},
		"its silent node's pod vanished":  {[]*corev1.Pod{silent, nil}, true},
		"its node came back":              {[]*corev1.Pod{silent, pod(runs, "", "")}, false},
		"its node came back after a job":  {[]*corev1.Pod{silent, pod(exit(0, ""), "", "")}, false},
		"a sidecar is not ready":          {[]*corev1.Pod{pod(runs, "", "", unready, containers(corev1.ConditionFalse))}, false},
		"it filled its own disk":          {[]*corev1.Pod{pod(exit(137, ""), "Evicted", "Container runner exceeded its local ephemeral storage limit")}, false},
		"it passed its deadline":          {[]*corev1.Pod{pod(exit(137, ""), "DeadlineExceeded", "")}, false},
		"it ran out of memory":            {[]*corev1.Pod{pod(exit(137, "OOMKilled"), "", "")}, false},
		"a person deleted it":             {[]*corev1.Pod{deleted, nil}, false},
		"it exited, and then was deleted": {[]*corev1.Pod{pod(exit(0, ""), "", ""), nil}, false},
	} {
		r := &record.Runner{Phase: v1alpha1.RunnerBusy, BusyAt: at, RunningAt: at}
		for _, pod := range c.seen {
			Observe(r, pod, at)
		}
		if got := !r.InterruptedAt.IsZero(); got != c.interrupted || got && r.Ending() && !r.Failed() {
			t.Errorf("%s: interrupted = %t, with reason %s", name, got, r.Reason)
		}
	}
}

func TestAVanishedPodIsAnInterruptionOnlyOnEvidence(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	last := func(state corev1.ContainerState, disruption string) *corev1.Pod {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: state}}}}
		pod.DeletionTimestamp = &metav1.Time{Time: at}
		if disruption != "" {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: disruption}}
		}
		return pod
	}
	runs, killed := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}
	silent := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}}
	healthy := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	for name, c := range map[string]struct {
		last        *corev1.Pod
		node        *corev1.Node
		interrupted bool
		reason      record.Reason
	}{
		"a person deleted it":                {last(killed, ""), healthy, false, record.PodLost},
		"a person deleted it by force":       {last(runs, ""), healthy, false, record.PodLost},
		"a person deleted it, then its node": {last(killed, ""), nil, false, record.PodLost},
		"it was preempted":                   {last(killed, "PreemptionByScheduler"), healthy, true, record.Evicted},
		"it was evicted with no grace":       {last(runs, "EvictionByEvictionAPI"), healthy, true, record.Evicted},
		"unseen, on a healthy node":          {&corev1.Pod{}, healthy, false, record.PodLost},
		"unseen, on a silent node":           {&corev1.Pod{}, silent, true, record.PodLost},
		"unseen, with its node":              {&corev1.Pod{}, nil, true, record.PodLost},
	} {
		r := &record.Runner{Phase: v1alpha1.RunnerBusy, BusyAt: at, RunningAt: at}
		NoteVanished(r, c.last, NodeLost(c.node), at)
		Observe(r, nil, at)
		if got := !r.InterruptedAt.IsZero(); got != c.interrupted || r.Reason != c.reason {
			t.Errorf("%s: interrupted = %t, with reason %s", name, got, r.Reason)
		}
	}

	// With no webhook yet, a runner that has a job looks idle, and is retired as soon as its pod is being deleted.
	r := &record.Runner{Phase: v1alpha1.RunnerIdle, RunningAt: at}
	Observe(r, last(runs, "PreemptionByScheduler"), at)
	Observe(r, last(killed, "PreemptionByScheduler"), at)
	if r.InterruptedAt.IsZero() {
		t.Error("the preemption of a runner that looked idle was missed")
	}
}

func TestARunnerThatIsDeletedInAJobHasNotExitedNormally(t *testing.T) {
	at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	clean := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runner", State: clean}}}}
	pod.DeletionTimestamp = &metav1.Time{Time: at}
	r := &record.Runner{Phase: v1alpha1.RunnerBusy, BusyAt: at, RunningAt: at}
	if Observe(r, pod, at); r.Reason != record.PodLost || !r.InterruptedAt.IsZero() {
		t.Errorf("got the reason %s, and an interruption at %v", r.Reason, r.InterruptedAt)
	}
}

func TestDraining(t *testing.T) {
	for want, specs := range map[bool][]corev1.NodeSpec{
		true:  {{Unschedulable: true}, {Taints: []corev1.Taint{{Key: "karpenter.sh/disrupted"}}}},
		false: {{}, {Taints: []corev1.Taint{{Key: "dedicated"}}}},
	} {
		for _, spec := range specs {
			if Draining(&corev1.Node{Spec: spec}) != want {
				t.Errorf("%+v: want %t", spec, want)
			}
		}
	}
}

func TestOutputHasNoSecretAndNoJob(t *testing.T) {
	config := strings.Repeat("eyJhIjoi", 600) + "QUJDREVGR0hJSktM=="
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Env: []corev1.EnvVar{
		{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{}}},
	}}}}}
	for log, want := range map[string]string{
		"--jitconfig " + config[:4000] + " x":                 "--jitconfig [removed] x",
		config[:76] + "\n" + config[len(config)-18:]:          "[removed]\n[removed]==",
		"config:" + config[:40] + "|":                         "config:[removed]|",
		"key:" + strings.Repeat("Ab+/", 50):                   "key:[removed]",
		"export PASSWORD=two words":                           "export PASSWORD=[removed]",
		"via http://me:pw@proxy:3128":                         "via http://[removed]@proxy:3128",
		"token ghs_" + strings.Repeat("a", 36):                "token [removed]",
		"\x1b[31mno /home/runner/run.sh\n\n":                  " [31mno /home/runner/run.sh",
		"first\n" + strings.Repeat("x\n", 10):                 strings.Repeat("x\n", 9) + "x",
		"2026-01-01 12:00:00Z: Running job: build\nits words": "",
	} {
		output := &Output{Config: config, Pod: pod}
		for line := range strings.SplitSeq(log, "\n") {
			output.Add(line)
		}
		if got := output.String(); got != want {
			t.Errorf("%.60q gave %.100q, want %q", log, got, want)
		}
	}
}
