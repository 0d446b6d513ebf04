package e2e_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/world"
)

func TestStandbyAboveANewOrLoweredQuotaGoes(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Score}})
	s.CreatePool("warm", world.MinRunners(3))
	s.awaitIdle(3)
	s.CreateQuota(s.NewQuota(2))
	s.awaitIdle(2)
	s.SetLimits(world.Resources("runners", "1"))
	s.awaitIdle(1)
	s.awaitTargetReason("warm", "2 waiting for quota fleet")
	s.ExpectRunners(3)
}

func TestALoweredLimitHoldsAgainstRoomThatWasGrantedAhead(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 2}})
	s.CreateQuota(s.NewQuota(100))
	s.CreatePool("linux")
	s.awaitRunning(s.QueueJobs("linux", 1, 0), 1)
	s.SetLimits(world.Resources("runners", "2"))
	s.awaitRunning(s.QueueJobs("linux", 4, 0), 1)
	s.finishJobs()
	s.expectPeak(2)
}

func TestAnInstallWithNoRightsOnQuotasWorksAndHeedsThemOnceItHas(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 0}})
	var roles rbacv1.RoleList
	s.Must(s.Kube.List(t.Context(), &roles, client.InNamespace(s.SystemNamespace)))
	for i := range roles.Items {
		role := roles.Items[i].DeepCopy()
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Equal(rule.Resources, []string{"runnerquotas"}) })
		s.Must(s.Kube.Update(t.Context(), role))
		roles.Items[i].ResourceVersion = role.ResourceVersion
	}
	s.Must(s.Services.Add(t.Context(), world.Score))
	s.Must(s.Kube.Create(t.Context(), s.NewQuota(1)))
	s.CreatePool("linux")
	s.awaitRunning(s.QueueJobs("linux", 2, 0), 2)
	s.Sweep()

	for _, role := range roles.Items {
		s.Must(s.Kube.Update(t.Context(), &role))
	}
	s.Eventually("score to see the quota", func() bool { return s.Quota().Status.Usage == "runners 2/1" })
	s.QueueJobs("linux", 1, 0)
	s.awaitTargetReason("linux", "1 waiting for quota fleet")
	s.finishJobs()
}

func TestAPlainPoolLeavesRoomInAResourceQuotaForAnotherPoolsJobPods(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Must(s.Kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.named("startline-hooks")}))
	quota := &corev1.ResourceQuota{ObjectMeta: s.named("three"), Spec: corev1.ResourceQuotaSpec{Hard: world.Resources("pods", "3")}}
	s.Must(s.Kube.Create(t.Context(), quota))
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: world.Resources("pods", "0")}
	s.Must(s.Kube.Status().Update(t.Context(), quota))
	s.CreatePool("hooks", func(p *v1alpha1.RunnerPool) { p.Spec.ContainerMode = v1alpha1.ContainerModeKubernetes })
	s.CreatePool("linux")
	s.awaitRunning(s.QueueJobs("hooks", 1, 0), 1)
	s.awaitRunning(s.QueueJobs("linux", 2, 0), 1)
	s.expectTrouble("QuotaExceeded", "three", "room for the pods of the runners' jobs")
}
