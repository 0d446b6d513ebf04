package manifests_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	funchttp "knative.dev/func-go/http"

	function "startline.dev/startline"
	"startline.dev/startline/test/child"
	"startline.dev/startline/test/world"
)

// asFunction makes the test binary act as the program that `kn func` builds.
const asFunction = "STARTLINE_TEST_AS_FUNCTION"

func runUnderFuncGo() int {
	if err := funchttp.Start(function.New()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func TestRootEntryServesTheDocumentedInvokeUnderFuncGo(t *testing.T) {
	w := world.New(t, world.Options{ControlPlane: cluster(t), Topology: world.AllInOne, Replicas: map[world.Role]int{world.All: 0}, MonitorOff: true})
	kubeconfig, err := w.Services.Kubeconfig(t.Context(), world.All)
	must(t, err)
	must(t, w.Kube.Create(t.Context(), w.NewPool("linux", world.MinRunners(1))))
	address, err := child.FreeAddress()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	var log bytes.Buffer
	program := exec.CommandContext(t.Context(), self)
	program.Stderr, program.Env = &log, []string{
		asFunction + "=1", "LISTEN_ADDRESS=" + address, "K_SINK=" + w.Broker.URL(), "KUBECONFIG=" + kubeconfig,
		"SYSTEM_NAMESPACE=" + w.SystemNamespace, "RUNNER_NAMESPACE=" + w.Namespace,
	}
	must(t, program.Start())
	for _, path := range []string{"/health/liveness", "/health/readiness"} {
		w.Eventually(path, func() bool {
			response, err := http.Get("http://" + address + path)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}

	// With this format, `func invoke` sends its flags through the SDK's client.
	line := regexp.MustCompile(`(?s)func invoke --format cloudevent .*?--type (\S+).*?--data '(.*?)'`).FindSubmatch(readFile(t, root, "docs/reference/events.md"))
	if line == nil {
		t.Fatal("the event reference has no `func invoke` line")
	}
	event := cloudevents.NewEvent()
	event.SetSource("/boson/fn")
	event.SetType(string(line[1]))
	must(t, event.SetData("application/json", bytes.ReplaceAll(line[2], []byte("startline-runners"), []byte(w.Namespace))))
	client, err := cloudevents.NewClientHTTP(cloudevents.WithTarget("http://" + address))
	must(t, err)
	if result := client.Send(t.Context(), event); !cloudevents.IsACK(result) {
		t.Errorf("the event was answered with %v", result)
	}
	w.Eventually("a runner", func() bool { return len(w.Runners()) == 1 })

	must(t, program.Process.Signal(syscall.SIGTERM))
	if err := program.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v\n%s", err, &log)
	}
}
