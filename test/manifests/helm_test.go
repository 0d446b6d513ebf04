package manifests_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// jobRunner stands in for the Job controller and the kubelet: it runs each Job's command under the Job's own account.
type jobRunner struct {
	cp  *controlplane.ControlPlane
	dir string

	mu  sync.Mutex
	ran []string
}

func (r *jobRunner) names() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ran)
}

// poll tries a Job that failed again the next time, as the Job controller does.
func (r *jobRunner) poll(ctx context.Context) error {
	jobs, err := r.cp.Client.BatchV1().Jobs("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, job := range jobs.Items {
		if job.Status.Succeeded == 0 {
			if err := r.run(ctx, &job); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *jobRunner) run(ctx context.Context, job *batchv1.Job) error {
	pod := job.Spec.Template.Spec
	config, err := r.cp.ServiceAccountConfig(ctx, job.Namespace, pod.ServiceAccountName)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(r.dir, "kubeconfig")
	if err := controlplane.WriteKubeconfig(kubeconfig, config, job.Namespace); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, self, pod.Containers[0].Args...)
	command.Env = []string{asCommand + "=1", "KUBECONFIG=" + kubeconfig}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", job.Name, err, output)
	}
	r.mu.Lock()
	r.ran = append(r.ran, job.Name)
	r.mu.Unlock()
	now := metav1.Now()
	job.Status = batchv1.JobStatus{Succeeded: 1, StartTime: &now, CompletionTime: &now, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	_, err = r.cp.Client.BatchV1().Jobs(job.Namespace).UpdateStatus(ctx, job, metav1.UpdateOptions{})
	return err
}

func runJobs(t *testing.T, cp *controlplane.ControlPlane) *jobRunner {
	r := &jobRunner{cp: cp, dir: t.TempDir()}
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			if err := r.poll(ctx); err != nil && ctx.Err() == nil {
				t.Log(err)
			}
		}, 200*time.Millisecond)
	})
	t.Cleanup(running.Wait)
	return r
}

// documentedValues is the values file of the install guide.
func documentedValues(t *testing.T) string {
	t.Helper()
	_, rest, _ := bytes.Cut(readFile(t, root, "docs/install.md"), []byte("```yaml\n# values.yaml\n"))
	values, _, found := bytes.Cut(rest, []byte("```"))
	if !found {
		t.Fatal("the install guide has no values.yaml")
	}
	return string(values)
}

func TestHelmInstallsUpgradesAndUninstallsAroundARunningJob(t *testing.T) {
	t.Parallel()
	ctx, cp := t.Context(), world.PrivateControlPlane(t, controlplane.Options{})
	k, jobs := knativeCluster{cp, t, clientEnv(t, cp)}, runJobs(t, cp)
	kubectl := func(arguments ...string) string {
		t.Helper()
		output, err := k.kubectl(nil, arguments...)
		if err != nil {
			t.Fatalf("kubectl %v: %v: %s", arguments, err, output)
		}
		return string(output)
	}
	github := "http://127.0.0.1:1/nobody"
	deploy := func(flags string) (string, error) {
		values := strings.ReplaceAll(documentedValues(t), "https://github.com/acme", github)
		_, stderr, err := helm(t, k.env, values, "upgrade --install startline "+chart+" --namespace startline --values - --set image="+chartImage+" "+flags)
		return stderr, err
	}
	mustDeploy := func(flags string) {
		t.Helper()
		if stderr, err := deploy(flags); err != nil {
			t.Fatalf("helm upgrade %s: %v: %s", flags, err, stderr)
		}
	}
	mustRefuse := func(flags, want string) {
		t.Helper()
		if stderr, err := deploy(flags); err == nil || !strings.Contains(stderr, want) {
			t.Fatalf("helm upgrade %s: got %v and %q, want %q", flags, err, stderr, want)
		}
	}

	// The first install makes the CRDs and pools together, and takes namespaces that exist as they are.
	kubectl("delete", "crd", "--all")
	kubectl("create", "namespace", "startline")
	kubectl("create", "namespace", "theirs")
	mustRefuse("--set runnerNamespaces={startline-runners,theirs} --set hooksNamespaces={theirs}", "kubectl label")
	mustDeploy("--set runnerNamespaces={startline-runners,theirs}")
	kubectl("delete", "runnerpools", "--all", "--all-namespaces")

	w := world.New(t, world.Options{ControlPlane: cp, DefaultNamespaces: true, Topology: world.StandaloneOnly})
	github = w.GitHubURL + "/" + simgithub.DefaultOrganization
	mustDeploy("")
	w.CreatePool("by-hand", world.MinRunners(1))
	job := w.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", "linux", "x64", "large"}})
	w.AwaitJobs(simgithub.JobInProgress, 1)
	w.AwaitRunners(v1alpha1.RunnerIdle, 2)
	if ran := jobs.names(); len(ran) > 0 {
		t.Errorf("%v ran, though the CRDs were current", ran)
	}

	// An upgrade brings the CRDs up to date, and strands no pool.
	const field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/paused"
	kubectl("patch", "crd", "runnerpools.startline.dev", "--type=json", "--patch", `[{"op": "remove", "path": "`+field+`"}]`)
	mustDeploy("--set image=example.com/ci/startline:v2")
	if !strings.Contains(kubectl("get", "crd", "runnerpools.startline.dev", "--output", "json"), `"paused": {`) {
		t.Error("the upgrade left the CRD as it was")
	}
	mustRefuse("--set runnerNamespaces={theirs}", "still exists")

	// An uninstall that runs out of time leaves the services to finish, and can be run again.
	if _, stderr, err := helm(t, k.env, "", "uninstall startline --namespace startline --timeout 3s"); err == nil {
		t.Fatalf("the uninstall did not wait for the job: %s", stderr)
	}
	w.Eventually("the idle runners to go", func() bool { return len(w.GitHub.Runners()) == 1 })
	kubectl("get", "deployment", "startline", "--namespace", "startline")
	if !w.GitHub.Finish(job) {
		t.Fatal("the job did not outlast the uninstall's start")
	}
	if _, stderr, err := helm(t, k.env, "", "uninstall startline --namespace startline"); err != nil {
		t.Fatalf("helm uninstall: %v: %s", err, stderr)
	}
	w.AwaitClean()
	if _, err := cp.Client.AppsV1().Deployments("startline").Get(ctx, "startline", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Deployment is left: %v", err)
	}
	left := kubectl("get", "runnerpools,roles,clusterroles,clusterrolebindings,serviceaccounts,jobs", "--all-namespaces", "--output", "name")
	if strings.Contains(left, "startline") {
		t.Errorf("something of startline's is left among:\n%s", left)
	}
	kubectl("get", "secret", "github", "--namespace", "startline")
	if phase := kubectl("get", "namespace", "startline-runners", "theirs", "--output", "jsonpath={.items[*].status.phase}"); phase != "Active Active" {
		t.Errorf("the runner namespaces are %s", phase)
	}
}
