package manifests_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
)

func TestLinuxSamplesServeTheUsualRunsOnLines(t *testing.T) {
	checked := 0
	for _, pool := range ofKind[v1alpha1.RunnerPool](t, load(t, "config/samples/*.yaml"), "startline.dev/v1alpha1 RunnerPool") {
		pod := corev1.PodSpec{}
		if pool.Spec.Template != nil {
			pod = pool.Spec.Template.Spec
		}
		if pod.OS != nil && pod.OS.Name == corev1.Windows {
			continue
		}
		checked++
		for _, runsOn := range [][]string{{"self-hosted"}, {"self-hosted", "linux"}, {"self-hosted", "Linux", "X64"}} {
			if missing := placement.Prepare(&pool).MissingLabels(&v1alpha1.WorkflowJobSpec{Labels: runsOn}); len(missing) > 0 {
				t.Errorf("%s lacks the labels %v", pool.Name, missing)
			}
		}
		if arch := pod.NodeSelector[corev1.LabelArchStable]; arch != "amd64" {
			t.Errorf("%s has the label x64, but selects the architecture %q", pool.Name, arch)
		}
	}
	if checked == 0 {
		t.Error("there is no sample")
	}
}
