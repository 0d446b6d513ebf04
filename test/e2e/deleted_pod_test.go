package e2e_test

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/test/world"
)

func TestAJobWhosePodAPersonDeletedDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.CreatePool("linux", maxReruns(1))
	start := func() string {
		runner := s.startJob().RunnerName
		s.Eventually("the runner's node to be noted", func() bool { return s.noted(runner, "node") != "" })
		return runner
	}
	deleted, forced, lost := start(), start(), start()
	s.Must(s.Nodes.DeletePod(s.Namespace, deleted))
	// Silence keeps the kubelet from reporting an end, as with kubectl delete --force. The Node stays.
	s.Must(s.Nodes.LoseNode(s.Namespace, forced))
	s.Must(s.ControlPlane.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), forced, *metav1.NewDeleteOptions(0)))
	s.Must(s.Nodes.RemoveNode(s.Namespace, lost))

	s.within(time.Minute, "the runners to finish", func() bool {
		return !slices.ContainsFunc([]string{deleted, forced, lost}, func(runner string) bool { return s.noted(runner, "finished-at") == "" })
	})
	for runner, want := range map[string]bool{deleted: false, forced: false, lost: true} {
		if got := s.noted(runner, "rerun"); (got != "") != want {
			t.Errorf("%s has the re-run %q; want one: %t", runner, got, want)
		}
	}
}
