package e2e_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// runInstalled runs a command of the program in an empty directory, with no environment.
func runInstalled(t *testing.T, binary, stdin string, args ...string) (stdout []byte, stderr string, code int) {
	t.Helper()
	var report bytes.Buffer
	command := exec.CommandContext(t.Context(), binary, args...)
	command.Dir = t.TempDir()
	command.Env, command.Stdin, command.Stderr = []string{"HOME=" + command.Dir}, strings.NewReader(stdin), &report
	stdout, err := command.Output()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return stdout, report.String(), command.ProcessState.ExitCode()
}

// importIntoWorld applies what import prints, with GitHub's host replaced by the simulator's.
func importIntoWorld(t *testing.T, w *world.World, stdin string, args ...string) {
	t.Helper()
	binary, err := world.Build()
	w.Must(err)
	args = append([]string{"import", "--github-url", w.GitHubURL, "--credential", world.DefaultCredential}, args...)
	pools, report, code := runInstalled(t, binary, stdin, args...)
	if code != 0 {
		t.Fatalf("%v exits with %d:\n%s", args, code, report)
	}
	w.Must(w.Apply(t.Context(), pools))
}

func deleteEveryPool(t *testing.T, w *world.World) {
	t.Helper()
	w.Must(w.Kube.DeleteAllOf(t.Context(), &v1alpha1.RunnerPool{}, client.InNamespace(w.Namespace)))
}

type arcSample struct {
	// repository is where its jobs come from.
	repository string
	// scaleSet is true if jobs name the release alone, and not the labels of legacy runners.
	scaleSet bool
	// missing has the flags that import must ask for.
	missing []string
}

var arcSamples = map[string]arcSample{
	"hra-percentage-busy.yaml":          {repository: "example/myrepo"},
	"hra-queued-runs.yaml":              {repository: "example/myrepo"},
	"hra-webhook.yaml":                  {repository: "example/myrepo"},
	"hra-two-metrics.yaml":              {repository: "example/myrepo", missing: []string{"--github-url"}},
	"hra-weekly-override.yaml":          {repository: "example/myrepo", missing: []string{"--github-url"}},
	"runnerdeployment-minimal.yaml":     {repository: "actions/actions-runner-controller"},
	"runnerdeployment-many-fields.yaml": {repository: "mumoshu/actions-runner-controller-ci", missing: []string{"--runner-image"}},
	"runnerset.yaml":                    {repository: "mumoshu/actions-runner-controller-ci"},
	"values.yaml":                       {repository: "example/myrepo", scaleSet: true, missing: []string{"--name", "--github-url", "--credential"}},
	"values_dind_merge_spec.yaml":       {repository: "actions/actions-runner-controller", scaleSet: true, missing: []string{"--name"}},
	"values_k8s_merge_spec.yaml":        {repository: "actions/actions-runner-controller", scaleSet: true, missing: []string{"--name"}},
}

// What the cluster of the sample with many fields has already.
const arcSampleClasses = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: runc}, handler: runc}
`

func (s arcSample) expectVerdict(t *testing.T, binary, file string) {
	t.Helper()
	_, report, code := runInstalled(t, binary, "", "import", file)
	if want := min(len(s.missing), 1); code != want {
		t.Errorf("importing %s exits with %d, want %d:\n%s", file, code, want, report)
	}
	for _, flag := range s.missing {
		if !slices.ContainsFunc(strings.Split(strings.ReplaceAll(report, "\n    ", " "), "\n"), func(line string) bool { return strings.Contains(line, "missing:") && strings.Contains(line, flag) }) {
			t.Errorf("importing %s does not ask for %s:\n%s", file, flag, report)
		}
	}
}

func TestEverySampleOfARCRunsAJobOnceImportHasWhatItAsksFor(t *testing.T) {
	t.Parallel()
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(root, "..", "shared", "arc-samples", "*.yaml"))
	if len(files) == 0 {
		t.Skip("ARC's samples are not beside the repository")
	}
	w := world.New(t, world.Options{})
	binary, err := world.Build()
	w.Must(err)
	hooks, err := os.ReadFile(filepath.Join(root, "config", "hooks", "hooks.yaml"))
	w.Must(err)
	w.Must(w.Apply(t.Context(), append(hooks, "---"+arcSampleClasses...)))
	for _, name := range []string{"example/myrepo", "actions/actions-runner-controller", "mumoshu/actions-runner-controller-ci"} {
		w.GitHub.AddRepository(simgithub.Repository{Name: name})
	}

	jobs := map[int64]string{}
	for _, file := range files {
		sample, known := arcSamples[filepath.Base(file)]
		if !known {
			t.Fatalf("%s is not in the table of samples", file)
		}
		sample.expectVerdict(t, binary, file)

		// The samples share names and repositories, so each gets a name and a label of its own.
		name := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(file), ".yaml"), "_", "-")
		args, runsOn := []string{file, "--name", name}, []string{name}
		if !sample.scaleSet {
			args, runsOn = append(args, "--label", name), append(runsOn, "self-hosted", "Linux", "X64")
		}
		if slices.Contains(sample.missing, "--github-url") {
			args = append(args, "--github-url", w.GitHubURL+"/example")
		}
		if slices.Contains(sample.missing, "--runner-image") {
			args = append(args, "--runner-image", "registry.example.com/ci/runner:2")
		}
		importIntoWorld(t, w, "", args...)
		w.Eventually("score to count pool "+name, func() bool { return w.Pool(name).Status.ObservedGeneration > 0 })
		jobs[w.GitHub.Queue(simgithub.JobSpec{Repository: sample.repository, Labels: runsOn})] = name
	}
	for job, pool := range jobs {
		awaitServedBy(t, w, w.GitHub, job, pool)
	}
	deleteEveryPool(t, w)
	w.GitHub.FinishAll()
	w.AwaitClean()
}

const arcInService = `
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: builders}
spec:
  template:
    spec: {organization: acme, labels: [build]}
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: builders}
spec:
  scaleTargetRef: {name: builders}
  minReplicas: 0
  maxReplicas: 5
  scaleDownDelaySecondsAfterScaleOut: 60
  scaleUpTriggers: [{githubEvent: {workflowJob: {}}, duration: 30m}]
`

func TestAnImportedPoolWorksBesideARCAndCanBeTakenAwayAgain(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	labels := []string{"self-hosted", "linux", "x64", "build"}
	// ARC's runners are named after the same deployment, and their suffix may well be all digits.
	foreign := []string{"builders-x7k2p-24567", "builders-x7k2p-q9w4z"}
	w.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: foreign[0], Labels: labels, Offline: true})
	w.GitHub.AddForeignRunner(simgithub.RunnerSpec{Name: foreign[1], Labels: labels, Persistent: true})
	importIntoWorld(t, w, arcInService)
	w.Eventually("score to count the pool", func() bool { return w.Pool("builders").Status.ObservedGeneration > 0 })
	expectOnARC := func(job int64) {
		t.Helper()
		w.Eventually("ARC's runner to take a job", func() bool { return w.GitHub.Job(job).RunnerName == foreign[1] })
	}

	theirs := w.GitHub.Queue(simgithub.JobSpec{Labels: labels})
	expectOnARC(theirs)
	ours := w.GitHub.Queue(simgithub.JobSpec{Labels: labels})
	awaitServedBy(t, w, w.GitHub, ours, "builders")
	// A runner that was made for the job that ARC took is surplus.
	w.Pass(2 * time.Minute)
	w.Pass(15 * time.Minute)
	w.AwaitPods(1)

	deleteEveryPool(t, w)
	w.Pass(time.Minute)
	w.GitHub.Finish(theirs)
	later := w.GitHub.Queue(simgithub.JobSpec{Labels: labels})
	expectOnARC(later)
	if finished := w.GitHub.FinishAll(); finished != 2 {
		t.Errorf("%d jobs were still running, want one on each side", finished)
	}
	w.AwaitClean()
	for _, name := range foreign {
		if _, exists := w.GitHub.Runner(name); !exists {
			t.Errorf("ARC's runner %s is gone", name)
		}
	}
}
