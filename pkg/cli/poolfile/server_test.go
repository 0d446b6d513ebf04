package poolfile_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/test/controlplane"
)

const (
	namespace = "startline-runners"
	configDir = "../../../config"
)

type server struct {
	*controlplane.ControlPlane
	client *kube.Client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnARealServer(t *testing.T) {
	controlplane.SkipIfShort(t)
	cp, err := controlplane.Start(controlplane.Options{})
	must(t, err)
	t.Cleanup(cp.Stop)
	client, err := kube.New(cp.Config)
	must(t, errors.Join(err, cp.CreateNamespace(t.Context(), namespace)))
	for _, name := range []string{"startline", "team-web", "team-data", "team-platform"} {
		must(t, cp.CreateNamespace(t.Context(), name))
	}
	s := server{cp, client}

	t.Run("it and Read accept the same pools, with the same defaults", s.testGoodPools)
	t.Run("it and Read refuse the same pools", s.testBadPools)
	t.Run("it refuses the pods that Read says it would", s.testRefusedPods)
	t.Run("it and ReadLocated judge quotas alike", s.testQuotas)
	t.Run("a URL cannot change", s.testImmutableURL)
	t.Run("each sample's pods are accepted, as one equivalence group", s.testSamples)
	t.Run("kubectl applies the CRDs and shows their columns", s.testKubectl)
}

// dryRun creates a pool as kubectl does, and stores nothing.
func (s server) dryRun(t *testing.T, file string) (*v1alpha1.RunnerPool, error) {
	body, err := yaml.YAMLToJSON([]byte(file))
	must(t, err)
	result := s.Client.Discovery().RESTClient().Post().AbsPath("/apis/startline.dev/v1alpha1/namespaces", namespace, "runnerpools").
		Param("dryRun", "All").Param("fieldValidation", "Strict").SetHeader("Content-Type", "application/json").Body(body).Do(t.Context())
	if err := result.Error(); err != nil {
		return nil, err
	}
	stored, err := result.Raw()
	pool := &v1alpha1.RunnerPool{}
	must(t, errors.Join(err, yaml.Unmarshal(stored, pool)))
	return pool, nil
}

func (s server) testGoodPools(t *testing.T) {
	for _, file := range goodPools {
		if online, err := s.dryRun(t, file); err != nil {
			t.Errorf("%v, for\n%s", err, file)
		} else if offline := readOne(t, file); !equality.Semantic.DeepEqual(online.Spec, offline.Spec) {
			t.Errorf("the server has %+v\nand Read has %+v", online.Spec, offline.Spec)
		}
	}
	for _, unusable := range unusablePools {
		if _, err := s.dryRun(t, unusable.file); err != nil {
			t.Errorf("%v, for\n%s", err, unusable.file)
		}
	}
}

func (s server) testBadPools(t *testing.T) {
	for _, bad := range badPools {
		_, err := s.dryRun(t, bad.file)
		if message := fmt.Sprint(err); !strings.Contains(message, bad.field) || strings.Contains(message, "hunter2") {
			t.Errorf("got %v\nwant a refusal of %s, for\n%s", err, bad.field, bad.file)
		}
	}
}

func (s server) testImmutableURL(t *testing.T) {
	pools := s.client.Pools(namespace)
	pool, err := pools.Create(t.Context(), readOne(t, named("immutable")), metav1.CreateOptions{})
	must(t, err)
	pool.Spec.GitHub.Credentials = []string{"other"}
	pool, err = pools.Update(t.Context(), pool, metav1.UpdateOptions{})
	must(t, err)
	pool.Spec.GitHub.URL = "https://github.com/other"
	_, err = pools.Update(t.Context(), pool, metav1.UpdateOptions{})
	if message := fmt.Sprint(err); !strings.Contains(message, "spec.github.url") || !strings.Contains(message, "immutable") {
		t.Errorf("got %v", err)
	}
}

func (s server) testSamples(t *testing.T) {
	files, err := filepath.Glob(configDir + "/samples/*.yaml")
	must(t, err)
	checked := 0
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			must(t, err)
			pools, err := read(string(data))
			must(t, errors.Join(err, s.Apply(t.Context(), data)))
			for _, offline := range pools {
				pool, err := s.client.Pools(offline.Namespace).Get(t.Context(), offline.Name, metav1.GetOptions{})
				must(t, err)
				s.checkPods(t, pool)
				must(t, s.client.Pools(pool.Namespace).Delete(t.Context(), pool.Name, metav1.DeleteOptions{}))
				checked++
			}
		})
	}
	if checked == 0 {
		t.Error("found no sample pool")
	}
}

func (s server) checkPods(t *testing.T, pool *v1alpha1.RunnerPool) {
	pool.Status.Anchor = "anchor-of-" + pool.UID
	var shapes []podShape
	for number := range int64(2) {
		pod, err := runnerpod.Build(pool, record.TicketName(record.Prefix(pool), number+1), nil)
		must(t, err)
		pod, err = s.client.Pods(pool.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		must(t, err)
		hasToken := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access-") })
		if hasToken != runnerpod.UsesHooks(pod) {
			t.Errorf("has a service-account token: %t", hasToken)
		}
		shapes = append(shapes, shapeOf(pod))
	}
	if shapes[0].Controller == "" || !equality.Semantic.DeepEqual(shapes[0], shapes[1]) {
		t.Errorf("two groups:\n%+v\n%+v", shapes[0], shapes[1])
	}
}

// podShape is what cluster-autoscaler 1.32 and later compares to group pending pods.
type podShape struct {
	Controller types.UID
	Labels     map[string]string
	Spec       corev1.PodSpec
}

func shapeOf(pod *corev1.Pod) podShape {
	shape := podShape{Labels: pod.Labels, Spec: *pod.Spec.DeepCopy()}
	if controller := metav1.GetControllerOf(pod); controller != nil {
		shape.Controller = controller.UID
	}
	projected := map[string]bool{}
	shape.Spec.Hostname = ""
	shape.Spec.Volumes = slices.DeleteFunc(shape.Spec.Volumes, func(v corev1.Volume) bool {
		projected[v.Name] = v.Projected != nil
		return projected[v.Name]
	})
	for _, containers := range [][]corev1.Container{shape.Spec.InitContainers, shape.Spec.Containers} {
		for i := range containers {
			containers[i].Env = nil
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(m corev1.VolumeMount) bool { return projected[m.Name] })
		}
	}
	return shape
}

func (s server) testKubectl(t *testing.T) {
	assets, err := controlplane.Assets()
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, errors.Join(err, controlplane.WriteKubeconfig(kubeconfig, s.Config, namespace)))
	kubectl := func(args ...string) string {
		args = append(args, "--kubeconfig", kubeconfig, "--cache-dir", dir)
		out, err := exec.CommandContext(t.Context(), filepath.Join(assets, "kubectl"), args...).CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %v: %v\n%s", args, err, out)
		}
		return strings.Join(strings.Fields(string(out)), " ")
	}
	kubectl("apply", "-f", configDir+"/crd")

	pool, err := s.client.Pools(namespace).Create(t.Context(), readOne(t, named("shown")), metav1.CreateOptions{})
	must(t, err)
	pool.Status = v1alpha1.RunnerPoolStatus{Queued: 1, Starting: 2, Idle: 3, Busy: 4, Target: 9, Conditions: []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready", LastTransitionTime: metav1.Now()},
	}}
	_, poolErr := s.client.Pools(namespace).UpdateStatus(t.Context(), pool, metav1.UpdateOptions{})
	runner := record.Runner{ObjectMeta: metav1.ObjectMeta{Name: "shown-1"}, Pool: "shown", Phase: v1alpha1.RunnerBusy, Job: "github-com-7"}
	_, runnerErr := s.client.Runners(namespace).Create(t.Context(), runner.Object(), metav1.CreateOptions{})
	job := &v1alpha1.WorkflowJob{}
	record.Advance(job, record.JobUpdate{
		Job: v1alpha1.WorkflowJobSpec{Host: "github.com", ID: 7, Repository: "acme/web", Name: "build"}, Phase: v1alpha1.JobStarted, Runner: "shown-1",
	}, pool.CreationTimestamp.Time)
	_, jobErr := s.client.Jobs(namespace).Create(t.Context(), job, metav1.CreateOptions{})
	must(t, errors.Join(poolErr, runnerErr, jobErr))

	s.createShownQuota(t)

	table := kubectl("get", "slpool,slrunner,sljob,slquota")
	for _, row := range []string{"shown True 1 2 3 4 9 100", "shown-1 shown Busy github-com-7", "github-com-7 Started acme/web build shown-1", "shown runners 4/4 web 4 3 deploy"} {
		if !strings.Contains(table, row) {
			t.Errorf("no row %q in %s", row, table)
		}
	}
}
