package podstate

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const (
	onNode        = "spec: {nodeName: node-1}\n"
	deleting      = "metadata: {deletionTimestamp: '2026-01-01T12:00:00Z'}\n"
	deletedBefore = "metadata: {deletionTimestamp: '2026-01-01T11:59:00Z'}\n"
	unschedulable = "status: {conditions: [{type: PodScheduled, status: 'False', message: no node}]}"
)

var running = runnerIs("running: {}")

func runnerIs(state string) string {
	return onNode + "status: {containerStatuses: [{name: runner, state: {" + state + "}}]}"
}

// podOf gives nil for the empty text.
func podOf(t *testing.T, text string) *corev1.Pod {
	if text == "" {
		return nil
	}
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	pod.Name = "linux-3f9c2-1"
	return pod
}

func TestRead(t *testing.T) {
	ended := func(reason record.Reason) State { return State{Ended: true, Reason: reason} }
	for text, want := range map[string]State{
		"":                      ended(record.PodLost),
		onNode:                  {},
		unschedulable:           {Reason: record.Unschedulable},
		running:                 {Running: true},
		deleting + running:      {Running: true},
		deletedBefore + running: ended(record.PodLost),

		runnerIs("terminated: {exitCode: 0}"):                      ended(record.Exited),
		runnerIs("terminated: {exitCode: 1}"):                      ended(record.Crashed),
		runnerIs("terminated: {exitCode: 69}"):                     ended(record.APIServerUnreachable),
		runnerIs("terminated: {exitCode: 7}"):                      ended(record.Outdated),
		runnerIs("terminated: {exitCode: 137, reason: OOMKilled}"): ended(record.OutOfMemory),
		deleting + runnerIs("terminated: {exitCode: 143}"):         ended(record.PodLost),

		runnerIs("waiting: {reason: ImagePullBackOff}"):                                                                                         {Reason: record.ImagePull},
		runnerIs("waiting: {reason: CreateContainerConfigError, message: 'secret \"linux-3f9c2-1\" not found'}"):                                {MissedSecret: true},
		runnerIs(`waiting: {reason: CreateContainerConfigError, message: 'runAsNonRoot (pod: "linux-3f9c2-1_ci(7)")'}`):                         {Reason: record.ContainerConfig},
		runnerIs("waiting: {reason: SomethingNew}"):                                                                                             {Reason: record.ContainerConfig},
		runnerIs("waiting: {reason: ContainerCreating}"):                                                                                        {},
		"status: {initContainerStatuses: [{name: dind, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}]}": {Reason: record.ContainerCrashing},
		"status: {phase: Failed, reason: SysctlForbidden}":                                                                                      ended(record.PodRejected),
		runnerIs("waiting: {reason: CreateContainerConfigError, message: secret npm absent}"):                                                   {Reason: record.ContainerConfig},

		"status: {phase: Failed, reason: Evicted}":                                                                     ended(record.Evicted),
		"status: {phase: Failed, conditions: [{type: DisruptionTarget, status: 'True'}]}":                              ended(record.Evicted),
		"status: {phase: Failed, initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 2}}}]}":          ended(record.Crashed),
		"status: {containerStatuses: [{name: runner, state: {running: {}}}, {name: dind, state: {terminated: {}}}]}":   {Running: true},
		"status: {containerStatuses: [{name: runner, state: {terminated: {}}}, {name: dind, state: {running: {}}}]}\n": ended(record.Exited),
	} {
		pod := podOf(t, text)
		got := Read(pod, noon)
		if pod != nil && !reflect.DeepEqual(Read(Essence(pod), noon), got) {
			t.Errorf("%s\nreads %+v, but its essence %+v", text, got, Read(Essence(pod), noon))
		}
		if got.Message, got.ExitCode = "", nil; got != want {
			t.Errorf("%s\nreads %+v, want %+v", text, got, want)
		}
	}
}

func TestWhatAJobMayHaveWrittenIsNotKept(t *testing.T) {
	pod := podOf(t, runnerIs("terminated: {exitCode: 1, reason: Error, message: hunter2}"))
	pod.Annotations = map[string]string{"note": "hunter2"}
	pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "TOKEN", Value: "hunter2"}}}}
	if kept, err := json.Marshal([]any{Essence(pod), Read(pod, noon)}); err != nil || strings.Contains(string(kept), "hunter2") {
		t.Errorf("kept %s, %v", kept, err)
	}
}

func TestObserve(t *testing.T) {
	exited := runnerIs("terminated: {exitCode: 0}")
	for name, c := range map[string]struct {
		from    v1alpha1.RunnerPhase
		age     time.Duration
		pod     string
		to      v1alpha1.RunnerPhase
		changed bool
	}{
		"no pod yet":                       {"Requested", 0, "", "Requested", false},
		"a short wait for a node":          {"Starting", 0, unschedulable, "Starting", false},
		"a long wait for a node":           {"Starting", Slow, unschedulable, "Starting", true},
		"a quick start on a node":          {"Starting", 0, onNode, "Starting", false},
		"a slow start on a node":           {"Starting", Slow, onNode, "Starting", true},
		"the container runs":               {"Starting", 0, running, "Idle", true},
		"its job was heard of first":       {"Busy", 0, running, "Busy", true},
		"it runs after it was retired":     {"Retiring", 0, running, "Retiring", false},
		"an idle pod is being deleted":     {"Idle", 0, deleting + running, "Retiring", true},
		"a busy pod uses its grace period": {"Busy", 0, deleting + running, "Busy", false},
		"the container exits":              {"Busy", 0, exited, "Retiring", true},
		"the pod is gone":                  {"Busy", 0, "", "Retiring", true},
		"late news of a finished runner":   {"Finished", 0, exited, "Finished", false},
	} {
		r, pod := &record.Runner{Phase: c.from, RequestedAt: noon.Add(-c.age)}, podOf(t, c.pod)
		differs := Differs(r, pod, noon)
		if changed := Observe(r, pod, noon); changed != c.changed || differs != c.changed || r.Phase != c.to {
			t.Errorf("%s: %s, changed = %t, differs = %t; want %s and %t", name, r.Phase, changed, differs, c.to, c.changed)
		}
		if Differs(r, pod, noon) {
			t.Errorf("%s: the same pod would change the runner again", name)
		}
	}
}

func TestOursRefusesOtherPeoplesPods(t *testing.T) {
	pool := map[string]string{v1alpha1.LabelPool: "linux"}
	for _, c := range []struct {
		pod  metav1.ObjectMeta
		want bool
	}{
		{metav1.ObjectMeta{Name: "linux-3f9c2-1", Labels: pool, OwnerReferences: []metav1.OwnerReference{{Name: "linux-3f9c2"}}}, true},
		{metav1.ObjectMeta{Name: "linux-3f9c2-1", Labels: pool}, true},
		{metav1.ObjectMeta{Name: "linux-3f9c2-1", Labels: pool, OwnerReferences: []metav1.OwnerReference{{Name: "database"}}}, false},
		{metav1.ObjectMeta{Name: "linux-3f9c2-1"}, false},
		{metav1.ObjectMeta{Name: "database-0", Labels: pool}, false},
	} {
		if Ours(&corev1.Pod{ObjectMeta: c.pod}) != c.want {
			t.Errorf("Ours is %t for %v", !c.want, &c.pod)
		}
	}
}
