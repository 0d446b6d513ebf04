package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

func TestTheDefaultPodRequestsResourcesUnderAnyLimitRange(t *testing.T) {
	t.Parallel()
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	for want, limits := range map[string]corev1.LimitRangeItem{
		"1Gi":   {Default: memory("8Gi")},
		"256Mi": {Default: memory("256Mi")},
		"2Gi":   {Min: memory("2Gi")},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{})
			limits.Type = corev1.LimitTypeContainer
			s.Must(s.Kube.Create(t.Context(), &corev1.LimitRange{ObjectMeta: s.named("limits"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{limits}}}))
			s.CreatePool("linux")
			s.startJob()
			if got := s.Pods()[0].Spec.Containers[0].Resources.Requests.Memory().String(); got != want {
				t.Errorf("the runner requests %s", got)
			}
		})
	}
}

func TestARunnerStartsWhateverItsUserOrSystem(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]corev1.PodSpec{
		"runAsNonRoot": {SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)}},
		"root":         {SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(0))}},
		"Windows":      {OS: &corev1.PodOS{Name: corev1.Windows}, Containers: []corev1.Container{{Name: "runner", Image: "example.test/windows"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{})
			s.CreatePool("linux", func(p *v1alpha1.RunnerPool) {
				p.Spec.Template = &v1alpha1.PodTemplate{Spec: spec}
				p.Spec.WorkVolumeClaim = &corev1.PersistentVolumeClaimSpec{
					Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
				}
			})
			s.startJob()
			s.ExpectRunners(1)
		})
	}
}

func TestARunnerThatCannotReachTheAPIServerTakesNoJob(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{})
	s.Must(s.Kube.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.named("own")}))
	s.Nodes.Behave(simnodes.Always(simnodes.Behavior{CrashCode: 69}))
	s.CreatePool("linux", func(p *v1alpha1.RunnerPool) {
		p.Spec.ContainerMode, p.Spec.Template = v1alpha1.ContainerModeKubernetes, &v1alpha1.PodTemplate{Spec: corev1.PodSpec{ServiceAccountName: "own"}}
	})
	job := s.queue()
	s.expectTrouble("APIServerUnreachable", "network policy")
	s.expectWhy(job, "cannot reach the API server")
	if state := s.GitHub.Job(job).State; state != simgithub.JobQueued {
		t.Errorf("the job is %s", state)
	}
}
