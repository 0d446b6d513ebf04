package runnerpod

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// isWindows goes by os.name, or else by the nodes that the pod selects.
func isWindows(spec *corev1.PodSpec) bool {
	if spec.OS != nil {
		return spec.OS.Name == corev1.Windows
	}
	return spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows) || slices.Equal(osesByAffinity(spec), []string{string(corev1.Windows)})
}

// windowsHome is the folder of run.cmd. GitHub has no Windows image, so the default is the one that
// its instructions for a Windows runner recommend.
func windowsHome(runner *corev1.Container) string {
	return strings.TrimRight(strings.ReplaceAll(cmp.Or(runner.WorkingDir, `C:\actions-runner`), "/", `\`), `\`)
}

func checkOS(pool *v1alpha1.RunnerPool) error {
	spec := templateOf(pool)
	runner := cmp.Or(find(spec.Containers, Container), &corev1.Container{})
	switch selected := spec.NodeSelector[corev1.LabelOSStable]; {
	case spec.OS != nil && selected != "" && selected != string(spec.OS.Name):
		return field.Invalid(podSpecPath.Child("nodeSelector").Key(corev1.LabelOSStable), selected, "must be the same as os.name")
	case !isWindows(spec):
		return nil
	case pool.Spec.ContainerMode != "":
		return field.Forbidden(field.NewPath("spec", "containerMode"), "GitHub runs a job's containers only on Linux")
	case isGitHubsImage(runner.Image):
		return field.Required(podSpecPath.Child("containers"), "the container named runner needs an image for Windows; GitHub's is for Linux")
	}
	return nil
}
