package e2e_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/world"
)

func TestRunnersStartAgainAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	cluster := world.PrivateControlPlane(t, controlplane.Options{})
	s := newScene(t, world.Options{ControlPlane: cluster, Topology: world.StandaloneOnly, NodesOff: true, MonitorOff: true})
	s.CreatePool("linux")
	s.awaitReadiness("Ready")
	s.Must(cluster.BackUp(t.Context()))
	// Other programs' writes put the versions that score sees far ahead of the backup's.
	for i := range 200 {
		s.Must(s.Kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.named(fmt.Sprint("other-", i))}))
	}
	s.CreatePool("forgotten", world.MinRunners(1))
	job := s.queue()
	s.Eventually("two Secrets", func() bool { return len(s.Secrets()) == 2 })
	s.GitHub.Cancel(job)
	s.Settle()

	s.Must(cluster.Restore(t.Context()))
	s.QueueJobs("linux", 3, 0)

	s.Eventually("three runners to have their Secrets", func() bool { return len(s.Secrets()) == 3 })
	s.Eventually("the registrations that the backup does not know to go", func() bool { return len(s.GitHub.Runners()) == 3 })
}
