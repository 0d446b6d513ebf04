package world

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/simgithub"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

// The test plays a careless autoscaler, so that each of the monitor's checks is seen to fail.
func TestMonitorSeesBrokenPromises(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	install, err := Start(ctx, Options{
		ControlPlane:    SharedControlPlane(t),
		ExtraNamespaces: 1,
		Replicas:        map[Role]int{Source: 0, Score: 0, Provision: 0, Reap: 0, Sweep: 0},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(install.Stop)
	w := &World{Install: install, t: t}
	namespace := w.RunnerNamespaces[1]
	pool := w.NewPool("linux", MaxRunners(1))
	pool.Namespace = namespace
	w.Must(w.Kube.Create(ctx, pool))

	for n := range 2 {
		object := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("runner-", n), Labels: map[string]string{v1alpha1.LabelPool: "linux"}}
		_, config := w.GitHub.Register(simgithub.RunnerSpec{Name: object.Name, Labels: pool.Spec.Labels})
		w.Must(w.Kube.Create(ctx, &v1alpha1.EphemeralRunner{ObjectMeta: object}))
		w.Must(w.Kube.Create(ctx, &corev1.Pod{ObjectMeta: object, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "runner", Image: "runner", Command: []string{"run.sh"}, Env: []corev1.EnvVar{{Name: simgithub.JITConfigVariable, Value: config}},
		}}}}))
	}
	w.QueueJobs("linux", 3, 0)
	w.AwaitJobs(simgithub.JobInProgress, 2)
	w.Must(w.Kube.Delete(ctx, &w.Pods()[0]))
	w.AwaitPods(1)
	w.Must(os.WriteFile(w.Services.LogFile(Reap), []byte("token "+w.Token), 0o600))
	w.Eventually("the ApiServerSource's events", func() bool { return len(w.Broker.Events(events.ResourceDeleted)) == 1 })
	w.Eventually("the monitor's watches", func() bool {
		seen := w.Monitor.Pool(namespace, "linux")
		return seen.MaxRunners == 1 && seen.PeakPods == 2 && seen.PeakRunners == 2
	})

	report := w.Report()
	for _, check := range []struct {
		name string
		got  []string
		want int
	}{
		{"killed", report.Killed, 1},
		{"over the cap", report.OverCap, 1},
		{"unfinished", report.Unfinished, 2},
		{"left: a registration, a pod, two records", report.Leftovers, 4},
		{"leaked: three event types, the pods, the log", report.Leaks, 5},
	} {
		if len(check.got) != check.want {
			t.Errorf("%s: got %q, want %d", check.name, check.got, check.want)
		}
	}
}
