package runnerpod

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAJobsPodIsPlacedAsItsRunnerIs(t *testing.T) {
	const placement = `nodeSelector: {kubernetes.io/os: linux, pool: spot}, tolerations: [{key: spot}], runtimeClassName: gvisor,
		affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}`
	pod := build(t, "containerMode: kubernetes, template: {spec: {"+placement+", imagePullSecrets: [{name: registry}]}}")
	for annotation, want := range map[string]string{
		"hook-template":                  placement + ", imagePullSecrets: [{name: registry}]",
		"hook-template-with-credentials": placement,
	} {
		template := pod.Annotations["startline.dev/"+annotation]
		equal(t, decode[corev1.Pod](t, template).Spec, decode[corev1.PodSpec](t, "{"+want+"}"))
		equal(t, strings.Contains(template, "containers"), false)
	}
}

func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is missing", name)
	}
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

func TestTheRunnerStartsOnlyIfTheAPIServerCanBeReached(t *testing.T) {
	runner := runnerOf(build(t, "containerMode: kubernetes, "+withRunner(`command: [sh, -c, 'echo $ACTIONS_RUNNER_CONTAINER_HOOKS $STARTLINE_CONTAINER_HOOKS']`)))
	if script := runner.Command[2]; strings.Contains(script, "$(") || strings.Contains(script, "$$") {
		t.Error("the kubelet would expand part of the script")
	}
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	start := func() (string, error) {
		cmd := program(t, runner.Command[0], runner.Command[1:]...)
		cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port, envHooks+"=/real.js", "STARTLINE_API_WAIT_SECONDS=0")
		out, err := cmd.Output()
		return string(out), err
	}
	if out, err := start(); err != nil || out != "/etc/startline/hooks/adapter.js /real.js\n" {
		t.Errorf("printed %q: %v", out, err)
	}
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	out, err := start()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != ExitNoAPIServer || out != "" {
		t.Errorf("printed %q: %v", out, err)
	}
}

func TestTheHooksAreAskedForNoHostPort(t *testing.T) {
	// Like GitHub's, these hooks read a line, append their answer to a file, and exit.
	const hooks = `require('readline').createInterface({input: process.stdin}).on('line', line => {
		const {args, responseFile} = JSON.parse(line)
		console.log(String([args.container, ...args.services].map(c => c.portMappings)), process.env.ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE)
		require('fs').appendFileSync(responseFile, JSON.stringify({context: {services: args.services.map(() => ({ports: {}}))}}))
		process.exit(0)
	})`
	for registry, template := range map[string]string{"null": "usual", `{"username": "me"}`: "other"} {
		folder := t.TempDir()
		for name, content := range map[string]string{"adapter.js": adapter, "hooks.js": hooks, "response": ""} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cmd := program(t, "node", "adapter.js")
		cmd.Dir, cmd.Env = folder, append(cmd.Env, "STARTLINE_CONTAINER_HOOKS="+filepath.Join(folder, "hooks.js"), envHookTemplate+"=usual", envCredentialsTemplate+"=other")
		cmd.Stdin = strings.NewReader(`{"responseFile": "response", "args": {"container": {"portMappings": ["80:8080"], "registry": ` + registry + `},
			"services": [{"portMappings": ["5432:5432", "53:53/udp", "6379"]}]}}`)
		out, err := cmd.CombinedOutput()
		equal(t, err, nil)
		equal(t, string(out), "8080,5432,53/udp,6379 "+template+"\n")
		response, err := os.ReadFile(filepath.Join(folder, "response"))
		equal(t, err, nil)
		equal(t, string(response), `{"context":{"services":[{"ports":{"53":"53","5432":"5432","6379":"6379"}}]}}`)
	}
}
