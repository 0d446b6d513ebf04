package e2e_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// cliUser runs the program against one install.
type cliUser struct {
	t *testing.T
	*world.World
	kubeconfig string
	// namespace is the value of -n, or empty for none.
	namespace string
}

type cliResult struct {
	stdout, stderr string
	code           int
}

// newCLIUser gives -n, since installs share a control plane.
func newCLIUser(t *testing.T, options world.Options) cliUser {
	w := world.New(t, options)
	return cliUser{t, w, w.Kubeconfig, w.Namespace}
}

// tenant may use pools, runners and pods in the runner namespace, and do nothing else.
func (u cliUser) tenant() cliUser {
	u.Must(u.Apply(u.t.Context(), []byte(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: startline-runners}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenant, namespace: startline-runners}
rules: [{apiGroups: [startline.dev, ""], resources: [runnerpools, ephemeralrunners, pods], verbs: [get, list, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: startline-runners}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: ServiceAccount, name: tenant, namespace: startline-runners}]
`)))
	config, err := u.ControlPlane.ServiceAccountConfig(u.t.Context(), u.Namespace, "tenant")
	u.Must(err)
	u.kubeconfig = filepath.Join(u.t.TempDir(), "kubeconfig")
	u.Must(controlplane.WriteKubeconfig(u.kubeconfig, config, u.Namespace))
	u.Eventually("the tenant's rights", func() bool { return u.run("status").code == 0 })
	return u
}

func (u cliUser) command(args ...string) *exec.Cmd {
	program, err := world.Build()
	u.Must(err)
	flags := []string{"--kubeconfig", u.kubeconfig, "--system-namespace", u.SystemNamespace, "--namespace=" + u.namespace}
	cmd := exec.CommandContext(u.t.Context(), program, append(append(args[:1:1], flags...), args[1:]...)...)
	cmd.Env = append(os.Environ(), "TZ=UTC")
	return cmd
}

func (u cliUser) run(args ...string) cliResult { return u.finish(u.command(args...)) }

func (u cliUser) finish(cmd *exec.Cmd) cliResult {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		u.Must(err)
	}
	if all := stdout.String() + stderr.String(); strings.Contains(all, u.Token) || strings.Contains(all, u.WebhookSecret) {
		u.t.Errorf("%v printed a secret", cmd.Args)
	}
	return cliResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u cliUser) decode(into any, args ...string) (code int, err error) {
	result := u.run(append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(result.stdout), into); err != nil || result.stderr != "" {
		return result.code, fmt.Errorf("%v: %+v", args, result)
	}
	return result.code, nil
}

// expect checks the exit code, that the words appear however they are wrapped, and that the text suits a terminal.
func (u cliUser) expect(result cliResult, code int, phrases ...string) {
	u.t.Helper()
	flat := strings.Join(strings.Fields(result.stdout+result.stderr), " ")
	for _, phrase := range phrases {
		if !strings.Contains(flat, phrase) {
			u.t.Errorf("%q is missing from:\n%s%s", phrase, result.stdout, result.stderr)
		}
	}
	if result.code != code {
		u.t.Errorf("exit code %d, want %d:\n%s%s", result.code, code, result.stdout, result.stderr)
	}
	for line := range strings.SplitSeq(result.stdout, "\n") {
		words := strings.Fields(line)
		unbroken := len(words) == 1 || len(words) > 1 && words[0] == "kubectl"
		if utf8.RuneCountInString(line) > 80 && !unbroken || strings.ContainsFunc(line, unicode.IsControl) {
			u.t.Errorf("this line does not suit an 80-column terminal: %q", line)
		}
	}
	u.t.Logf("\n%s%s", result.stdout, result.stderr)
}

// follow starts a command, and gives a function that reads its output up to a line with a phrase.
func (u cliUser) follow(cmd *exec.Cmd) (until func(phrase string)) {
	stdout, err := cmd.StdoutPipe()
	u.Must(err)
	u.Must(cmd.Start())
	lines := bufio.NewScanner(stdout)
	return func(phrase string) {
		u.t.Helper()
		defer time.AfterFunc(world.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
		for lines.Scan() {
			if strings.Contains(strings.Join(strings.Fields(lines.Text()), " "), phrase) {
				return
			}
		}
		u.t.Fatalf("%v ended without printing %q", cmd.Args, phrase)
	}
}

func TestStatusShowsPoolsRunnersAndWaits(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.expect(u.run("status"), 0, "No pools found in "+u.Namespace)
	long := strings.Repeat("long-", 12) + "end"
	u.CreatePool(long, world.MinRunners(1))
	u.CreatePool("linux", world.MaxRunners(2))

	watch := u.command("status", "--watch")
	until := u.follow(watch)
	until("linux 0 0 0 0 0 0 2 - -")
	u.GitHub.PauseAssignment()
	for range 2 {
		u.GitHub.Queue(simgithub.JobSpec{Labels: []string{"linux"}, Name: "build \x1b[31m\n" + strings.Repeat("é", 100)})
	}
	u.AwaitRunners(v1alpha1.RunnerIdle, 3)
	u.Advance(20 * time.Second)
	u.GitHub.ResumeAssignment()
	busy := u.AwaitRunners(v1alpha1.RunnerBusy, 2)
	u.QueueJobs("linux", 1, 0)
	until("linux 1 0 0 2 2 0 2 ")
	u.Must(watch.Process.Signal(os.Interrupt))
	u.Must(watch.Wait())

	u.expect(u.run("status"), 0, "POOL QUEUED STARTING IDLE BUSY TARGET MIN MAX P50 P95", "capped at 2", long+" 0 0 1 0 1 1 100")
	u.expect(u.run("status", "linux"), 0, busy[0].Name+" Busy", busy[1].Name+" Busy", "acme/web > build")
	var status struct {
		Pools []struct {
			Queued, Busy, MaxRunners int
			Wait                     struct{ Jobs, P50Seconds, P95Seconds float64 }
			Runners                  []struct{ Job struct{ Repository string } }
		}
	}
	u.Must(yaml.Unmarshal([]byte(u.run("status", "linux", "-o", "yaml").stdout), &status))
	pool := status.Pools[0]
	if pool.Queued != 1 || pool.Busy != 2 || pool.MaxRunners != 2 || len(pool.Runners) != 2 || pool.Runners[0].Job.Repository != "acme/web" ||
		pool.Wait.Jobs != 2 || pool.Wait.P50Seconds < 20 || pool.Wait.P95Seconds < pool.Wait.P50Seconds {
		t.Errorf("status of linux: %+v", status)
	}

	u.expect(u.run("status", "linus"), 2, `there is no pool "linus"`)
	u.expect(u.run("status", "--context", "nowhere"), 2, `context "nowhere" does not exist`)
	u.expect(u.tenant().run("status", "linux"), 0, busy[0].Name+" Busy")
}

func TestDrainWaitsForJobsAndResumeServesTheRest(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{ExtraNamespaces: 1})
	u.CreatePool("linux", world.MinRunners(1))
	u.QueueJobs("linux", 1, 0)
	u.AwaitRunners(v1alpha1.RunnerBusy, 1)
	u.AwaitRunners(v1alpha1.RunnerIdle, 1)

	u.expect(u.run("pause"), 2, "name the pools, or give --all")
	u.expect(u.run("pause", "linux", "typo"), 2, `no pool "typo"`)
	if u.Pool("linux").Spec.Paused {
		t.Error("a command that failed paused a pool")
	}
	u.expect(u.run("pause", "linux"), 0, "linux paused")
	u.expect(u.run("drain", "--all", "--wait", "--timeout", "1ms"), 1, "is paused already", "1 busy", "Stopped waiting")

	drain := u.command("drain", "linux", "--wait")
	until := u.follow(drain)
	until("linux: 1 busy, 0 to be removed")
	waiting := u.QueueJobs("linux", 1, 0)[0]
	u.GitHub.FinishAll()
	until("linux: drained")
	u.Must(drain.Wait())
	if pods := u.Pods(); len(pods) > 0 || u.GitHub.Job(waiting).State != simgithub.JobQueued {
		t.Errorf("a drained pool has %d pods, and its new job is %s", len(pods), u.GitHub.Job(waiting).State)
	}
	u.expect(u.run("resume", "linux"), 0, "linux resumed")
	u.AwaitJobs(simgithub.JobInProgress, 1)

	// Without -n, a name is looked for everywhere.
	u.namespace = ""
	twin := u.SystemNamespace + "-twin"
	for _, namespace := range u.RunnerNamespaces {
		u.CreatePool(namespace + "/" + twin)
	}
	u.expect(u.run("pause", twin), 2, "choose with -n")
	u.expect(u.run("pause", u.RunnerNamespaces[1]+"/"+twin), 0, twin+" paused")
}

// behindProxy reaches the API server through a proxy, which answers 503 while down is set.
func (u cliUser) behindProxy(down *atomic.Bool) cliUser {
	config, err := clientcmd.BuildConfigFromFlags("", u.kubeconfig)
	u.Must(err)
	server, err := url.Parse(config.Host)
	u.Must(err)
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.Transport, err = rest.TransportFor(config)
	u.Must(err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	u.t.Cleanup(proxy.Close)
	u.kubeconfig = filepath.Join(u.t.TempDir(), "kubeconfig")
	u.Must(controlplane.WriteKubeconfig(u.kubeconfig, &rest.Config{Host: proxy.URL}, u.Namespace))
	return u
}

func TestDrainOutlastsAnOutageButNotAResume(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.CreatePool("linux")
	u.QueueJobs("linux", 1, 0)
	u.AwaitRunners(v1alpha1.RunnerBusy, 1)

	var down atomic.Bool
	drain := u.behindProxy(&down).command("drain", "linux", "--wait")
	var stderr bytes.Buffer
	drain.Stderr = &stderr
	until := u.follow(drain)
	until("linux: 1 busy")
	down.Store(true)
	until("linux: cannot be read just now")
	down.Store(false)
	until("linux: 1 busy")
	u.expect(u.run("resume", "linux"), 0, "linux resumed")
	defer time.AfterFunc(world.Timeout, func() { _ = drain.Process.Kill() }).Stop()
	if err := drain.Wait(); drain.ProcessState.ExitCode() != 2 || !strings.Contains(stderr.String(), "pool linux was resumed") {
		t.Errorf("after a resume: got %v and %q", err, &stderr)
	}
}

func TestHelpFitsATerminal(t *testing.T) {
	t.Parallel()
	program, err := world.Build()
	if err != nil {
		t.Fatal(err)
	}
	root, _, _ := runInstalled(t, program, "", "--help")
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllSubmatch(root, -1)
	if len(commands) == 0 {
		t.Fatalf("the help lists no command:\n%s", root)
	}
	all := string(root)
	for _, command := range commands {
		// Its help is cobra's own. A template to shorten it would add 12 MB to the program.
		if string(command[1]) == "completion" {
			continue
		}
		help, _, _ := runInstalled(t, program, "", string(command[1]), "--help")
		all += string(help)
	}
	for line := range strings.SplitSeq(all, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("over 80 columns: %q", line)
		}
	}
}

func TestTheProgramIsAKubectlPluginThatCompletesPoolNames(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{Topology: world.StandaloneOnly})
	for _, name := range []string{"linux", "linux-large", "windows"} {
		u.CreatePool(name)
	}
	program, err := world.Build()
	u.Must(err)
	assets, err := controlplane.Assets()
	u.Must(err)
	dir := t.TempDir()
	u.Must(os.Symlink(program, filepath.Join(dir, "kubectl-startline")))
	u.Must(os.Symlink(program, filepath.Join(dir, "kubectl_complete-startline")))
	kubectl := func(args ...string) cliResult {
		cmd := exec.Command(filepath.Join(assets, "kubectl"), args...)
		cmd.Env = append(os.Environ(), "PATH="+dir, "KUBECONFIG="+u.kubeconfig)
		return u.finish(cmd)
	}

	u.expect(kubectl("startline", "status", "-n", u.Namespace), 0, "linux-large")
	if help := kubectl("startline", "why", "--help").stdout; !strings.Contains(help, "kubectl startline why JOB") {
		t.Errorf("the help does not name the plugin:\n%s", help)
	}
	if offered := kubectl("__complete", "startline", "pause", "-n", u.Namespace, "linux", "li").stdout; offered != "linux-large\n:4\n" {
		t.Errorf("completion offered %q", offered)
	}
}
