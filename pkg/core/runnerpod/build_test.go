package runnerpod

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func poolWith(t *testing.T, spec string) *v1alpha1.RunnerPool {
	t.Helper()
	return &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Name: "linux", Namespace: "ci", UID: "abcdef"},
		Spec:       decode[v1alpha1.RunnerPoolSpec](t, "{"+spec+"}"),
		Status:     v1alpha1.RunnerPoolStatus{Anchor: "anchor"},
	}
}

func buildWith(t *testing.T, spec string, inherited *v1alpha1.Proxy) *corev1.Pod {
	t.Helper()
	pool := poolWith(t, spec)
	pod, err := Build(pool, "linux-abcde-1", inherited)
	if err != nil {
		t.Fatal(err)
	}
	if !equality.Semantic.DeepEqual(pool, poolWith(t, spec)) {
		t.Error("Build changed the pool, which a cache may share")
	}
	return pod
}

func build(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	return buildWith(t, spec, nil)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// env gives the value that a container would see.
func env(container *corev1.Container, name string) (value string) {
	for _, variable := range container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

func names(containers []corev1.Container) (all []string) {
	for _, container := range containers {
		all = append(all, container.Name)
	}
	return all
}

func TestDefaultPod(t *testing.T) {
	equal(t, *build(t, ""), decode[corev1.Pod](t, `
metadata:
  name: linux-abcde-1
  namespace: ci
  labels: {startline.dev/pool: linux, startline.dev/disruption-budget: linux}
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    karpenter.sh/do-not-disrupt: 'true'
    startline.dev/revision: ca3d163bab
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: linux-abcde, uid: anchor, controller: true}]
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  nodeSelector: {kubernetes.io/os: linux}
  containers:
    - name: runner
      image: ghcr.io/actions/actions-runner:latest
      command: [/home/runner/run.sh]
      resources: {requests: {cpu: 500m, memory: 1Gi}}
      env:
        - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: linux-abcde-1, key: jitconfig}}}
        - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: '1'}
`))
}

func TestNoPodWithoutAnAnchor(t *testing.T) {
	pool := poolWith(t, "")
	pool.Status.Anchor = ""
	if _, err := Build(pool, "linux-abcde-1", nil); !errors.Is(err, ErrNoAnchor) {
		t.Errorf("got %v", err)
	}
}

func TestTheTemplateWins(t *testing.T) {
	pod := build(t, `template: {
  metadata: {labels: {team: a}, annotations: {karpenter.sh/do-not-disrupt: 'false'}},
		spec: {enableServiceLinks: true, containers: [{name: cache, image: cache}, {name: runner, image: mine, command: [start]}]}}`)
	equal(t, pod.Labels, map[string]string{"team": "a", v1alpha1.LabelDisruptionBudget: "linux", v1alpha1.LabelPool: "linux"})
	equal(t, pod.Annotations["karpenter.sh/do-not-disrupt"], "false")
	equal(t, *pod.Spec.EnableServiceLinks, true)
	equal(t, pod.Spec.Containers[0], corev1.Container{Name: "cache", Image: "cache"})
	equal(t, runnerOf(pod).Image, "mine")
	equal(t, runnerOf(pod).Command, []string{"start"})
}

func TestATokenOnlyOnRequest(t *testing.T) {
	for spec, want := range map[string]*bool{
		"containerMode: dind":                                    new(false),
		"containerMode: kubernetes":                              nil,
		"template: {spec: {serviceAccountName: deployer}}":       nil,
		"template: {spec: {automountServiceAccountToken: true}}": new(true),
	} {
		t.Run(spec, func(t *testing.T) { equal(t, build(t, spec).Spec.AutomountServiceAccountToken, want) })
	}
}

func TestDind(t *testing.T) {
	pod := build(t, "containerMode: dind, template: {spec: {containers: [{name: runner, image: mine}]}}")
	equal(t, pod.Spec.InitContainers, decode[[]corev1.Container](t, `
- name: init-dind-externals
  image: mine
  command: [cp, -r, /home/runner/externals/., /home/runner/tmpDir]
  resources: {requests: {cpu: 500m, memory: 1Gi}}
  volumeMounts: [{name: dind-externals, mountPath: /home/runner/tmpDir}]
- name: dind
  image: docker:dind
  args: [dockerd, --host=unix:///var/run/docker.sock, --group=$(DOCKER_GROUP_GID)]
  env: [{name: DOCKER_GROUP_GID, value: '123'}]
  restartPolicy: Always
  securityContext: {privileged: true}
  startupProbe: {exec: {command: [docker, info]}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
  volumeMounts:
    - {name: work, mountPath: /home/runner/_work}
    - {name: dind-sock, mountPath: /var/run}
    - {name: dind-externals, mountPath: /home/runner/externals}
`))
	equal(t, env(runnerOf(pod), "DOCKER_HOST"), dockerSocket)
	equal(t, runnerOf(pod).VolumeMounts, dindOf(pod).VolumeMounts[:2])
}

func TestChangingOneThingOfDindKeepsTheRest(t *testing.T) {
	for change, apply := range map[string]func(*corev1.Container){
		"image: mirror/dind":                   func(c *corev1.Container) { c.Image = "mirror/dind" },
		"args: [--mtu=1400]":                   func(c *corev1.Container) { c.Args = append(c.Args, "--mtu=1400") },
		"args: [dockerd, --registry-mirror=m]": func(c *corev1.Container) { c.Args = append(c.Args, "--registry-mirror=m") },
		"args: [--group=5]":                    func(c *corev1.Container) { c.Args[2] = "--group=5" },
		"securityContext: {runAsUser: 0}":      func(c *corev1.Container) { c.SecurityContext.RunAsUser = new(int64(0)) },
	} {
		for _, list := range []string{"containers", "initContainers"} {
			t.Run(list+" "+change, func(t *testing.T) {
				want := build(t, "containerMode: dind")
				apply(dindOf(want))
				equal(t, build(t, "containerMode: dind, template: {spec: {"+list+": [{name: dind, "+change+"}]}}").Spec, want.Spec)
			})
		}
	}
}

func TestACompleteDindIsLeftAsItIs(t *testing.T) {
	whole := build(t, "containerMode: dind").Spec
	runner := &whole.Containers[0]
	runner.Env = slices.DeleteFunc(runner.Env, func(v corev1.EnvVar) bool { return v.Name == envConfig })
	for _, mode := range []v1alpha1.ContainerMode{"", v1alpha1.ContainerModeDind} {
		pool := poolWith(t, "")
		pool.Spec.ContainerMode, pool.Spec.Template = mode, &v1alpha1.PodTemplate{Spec: whole}
		pod, err := Build(pool, "linux-abcde-1", nil)
		if err != nil {
			t.Fatal(err)
		}
		runnerOf(pod).Env = runnerOf(pod).Env[1:]
		equal(t, pod.Spec, whole)
	}
}

func TestADindOnAnotherSocket(t *testing.T) {
	pod := build(t, `containerMode: dind, template: {spec: {initContainers: [{name: prepare, image: tools}], containers: [
		{name: dind, args: [dockerd, '--host=unix:///run/docker/docker.sock'], volumeMounts: [{name: dind-sock, mountPath: /run/docker}]}]}}`)
	equal(t, names(pod.Spec.InitContainers), []string{externalsContainer, "prepare", DindContainer})
	equal(t, dindOf(pod).Args, []string{"dockerd", "--host=unix:///run/docker/docker.sock"})
	equal(t, dindOf(pod).StartupProbe, nil)
	equal(t, len(dindOf(pod).VolumeMounts), 3)
}

func TestKubernetesMode(t *testing.T) {
	for spec, hooks := range map[string]string{
		"":                    "/home/runner/k8s-novolume/index.js",
		"workVolumeClaim: {}": "/home/runner/k8s/index.js",
		"template: {spec: {volumes: [{name: work, ephemeral: {}}]}}": "/home/runner/k8s/index.js",
	} {
		t.Run(spec, func(t *testing.T) {
			pod := build(t, "containerMode: kubernetes, "+spec)
			runner := runnerOf(pod)
			equal(t, UsesHooks(pod), true)
			equal(t, pod.Spec.ServiceAccountName, "startline-hooks")
			equal(t, env(runner, envHooks), hooks)
			equal(t, slices.Contains(runner.VolumeMounts, workMount), spec != "")
			equal(t, env(runner, "ACTIONS_RUNNER_IMAGE") == DefaultImage, spec == "")

			mount := runner.VolumeMounts[len(runner.VolumeMounts)-1]
			file := FindVolume(&pod.Spec, mount.Name).DownwardAPI.Items[1]
			equal(t, env(runner, envHookTemplate), mount.MountPath+"/"+file.Path)
			equal(t, file.FieldRef.FieldPath, "metadata.annotations['startline.dev/hook-template']")
			equal(t, decode[corev1.Pod](t, pod.Annotations["startline.dev/hook-template"]).Annotations, doNotEvict)
		})
	}
	equal(t, UsesHooks(build(t, "containerMode: dind")), false)
}

func TestAWorkVolumeIsWritable(t *testing.T) {
	pod := build(t, "containerMode: dind, workVolumeClaim: {storageClassName: fast}")
	equal(t, *pod.Spec.SecurityContext.FSGroup, 1001)
	equal(t, FindVolume(&pod.Spec, "work").Ephemeral.VolumeClaimTemplate.Spec,
		decode[corev1.PersistentVolumeClaimSpec](t, "{storageClassName: fast, accessModes: [ReadWriteOnce]}"))
}

func TestProxy(t *testing.T) {
	inherited := &v1alpha1.Proxy{HTTPS: "http://inherited", NoProxy: []string{"a", "b"}}
	pod := buildWith(t, "containerMode: dind", inherited)
	for _, container := range []*corev1.Container{runnerOf(pod), dindOf(pod)} {
		equal(t, []string{env(container, "https_proxy"), env(container, "HTTPS_PROXY"), env(container, "no_proxy")},
			[]string{"http://inherited", "http://inherited", "a,b"})
	}
	for spec, want := range map[string]string{
		"proxy: {}":                    "",
		"proxy: {https: 'http://own'}": "http://own",
		"template: {spec: {containers: [{name: runner, env: [{name: HTTPS_PROXY, value: mine}]}]}}": "",
	} {
		equal(t, env(runnerOf(buildWith(t, spec, inherited)), "https_proxy"), want)
	}
	equal(t, env(runnerOf(buildWith(t, "containerMode: kubernetes", inherited)), "no_proxy"), "a,b,$(KUBERNETES_SERVICE_HOST)")
	equal(t, runnerOf(build(t, "proxy: {secretName: proxy}")).Env[2],
		decode[corev1.EnvVar](t, "{name: https_proxy, valueFrom: {secretKeyRef: {name: proxy, key: https_proxy, optional: false}}}"))
}

func TestProxyFromEnvironmentKeepsPasswords(t *testing.T) {
	variables := map[string]string{"HTTPS_PROXY": "http://me:secret@proxy:3128", "no_proxy": "a, b,"}
	getenv := func(name string) string { return variables[name] }
	equal(t, ProxyFromEnvironment(getenv), nil)
	variables["http_proxy"] = "http://proxy:3128"
	equal(t, ProxyFromEnvironment(getenv), &v1alpha1.Proxy{HTTP: "http://proxy:3128", NoProxy: []string{"a", "b"}})
}

func TestCABundle(t *testing.T) {
	pod := build(t, "containerMode: dind, caBundle: {name: company, key: root.pem}")
	runner, dind := runnerOf(pod), dindOf(pod)
	mount := runner.VolumeMounts[len(runner.VolumeMounts)-1]
	equal(t, *FindVolume(&pod.Spec, mount.Name).ConfigMap,
		decode[corev1.ConfigMapVolumeSource](t, "{name: company, items: [{key: root.pem, path: "+mount.SubPath+"}]}"))
	equal(t, mount.MountPath, "/usr/local/share/ca-certificates/startline.crt")
	equal(t, env(runner, "NODE_EXTRA_CA_CERTS"), mount.MountPath)
	equal(t, env(runner, "RUNNER_UPDATE_CA_CERTS"), "1")
	equal(t, dind.VolumeMounts[len(dind.VolumeMounts)-1].MountPath, "/etc/ssl/certs/startline.crt")
}

func TestCheck(t *testing.T) {
	for template, want := range map[string]string{
		"spec: {priority: 3000000000}":                                                 "",
		"metadata: {labels: {startline.dev/pool: x}}":                                  ".metadata.labels[startline.dev/pool]",
		"metadata: {annotations: {startline.dev/job: x}}":                              ".metadata.annotations[startline.dev/job]",
		"spec: {restartPolicy: OnFailure}":                                             ".spec.restartPolicy",
		"spec: {ephemeralContainers: [{name: debug}]}":                                 ".spec.ephemeralContainers",
		"spec: {containers: [{name: main, image: mine}]}":                              ".spec.containers",
		"spec: {containers: [{name: runner, restartPolicy: Always}]}":                  ".spec.containers[0].restartPolicy",
		"spec: {containers: [{name: runner, env: [{name: " + envConfig + "}]}]}":       ".spec.containers[0].env[0]",
		"spec: {containers: [{name: runner, env: [{name: " + envOutdatedExit + "}]}]}": ".spec.containers[0].env[0]",
		"spec: {initContainers: [{name: runner}]}":                                     ".spec.initContainers[0].name",
		"spec: {initContainers: [{name: prepare}]}":                                    ".spec.initContainers[0].image",
		"spec: {initContainers: [{name: dind}], containers: [{name: dind}]}":           ".spec.initContainers[0].name",
	} {
		_, err := Build(poolWith(t, "containerMode: dind, template: {"+template+"}"), "linux-abcde-1", nil)
		if fault, ok := errors.AsType[*field.Error](err); !ok || fault.Field != "spec.template"+want {
			t.Errorf("%s: got %v", template, err)
		}
	}
}

func TestWarning(t *testing.T) {
	for affinity, want := range map[string]bool{
		"podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}":      true,
		"podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}":  true,
		"podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}": false,
		"nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}":       false,
	} {
		equal(t, Warning(poolWith(t, "template: {spec: {affinity: {"+affinity+"}}}")) != nil, want)
	}
}

func TestRevision(t *testing.T) {
	// A release that changes this value replaces every idle runner of every install.
	equal(t, Revision(poolWith(t, `labels: [b, a], github: {runnerGroup: g}, containerMode: dind, workVolumeClaim: {}, proxy: {},
		caBundle: {name: ca, key: k}, template: {spec: {containers: [{name: runner}], volumes: [{name: v, emptyDir: {}}]}}`)), "d4f609f6dd")

	equal(t, Revision(poolWith(t, "labels: [a, b], maxRunners: 3, paused: true, github: {credentials: [other]}")), Revision(poolWith(t, "labels: [b, a]")))
	seen := map[string]bool{}
	for _, spec := range []string{
		"", "labels: [a]", "github: {runnerGroup: a}", "containerMode: dind", "workVolumeClaim: {}", "proxy: {}",
		"caBundle: {name: a}", "template: {metadata: {labels: {a: b}}}", "template: {spec: {nodeName: a}}",
	} {
		revision := Revision(poolWith(t, spec))
		if seen[revision] {
			t.Errorf("%s leaves the revision as it is", spec)
		}
		seen[revision] = true
	}
}
