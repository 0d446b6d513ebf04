package runtime

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"startline.dev/startline/pkg/runtime/logs"
)

func tidyConfig(t *testing.T, variables map[string]string) (Config, error) {
	for field := range reflect.TypeFor[Config]().Fields() {
		t.Setenv(field.Tag.Get("envconfig"), "")
	}
	config, err := readConfig(variables)
	if err == nil {
		err = config.tidy()
	}
	return config, err
}

func TestEmptyVariablesGiveTheDefaults(t *testing.T) {
	want := Config{
		Role: "all", ListenAddress: ":8080", SystemNamespace: "startline", RunnerNamespaces: []string{"startline-runners"},
		WritesPerMinute: 180, MaxQueuedJobs: 50_000, EventsAddress: "127.0.0.1:0", LogLevel: "info",
	}
	if got, err := tidyConfig(t, map[string]string{"GITHUB_WRITES_PER_MINUTE": " "}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestValuesAreReadAsTheyAreTyped(t *testing.T) {
	want := Config{
		Role: "all", ListenAddress: ":9000", Sink: "http://broker", Kubeconfig: "/etc/kube config", SystemNamespace: "ops", RunnerNamespaces: []string{"a", "b"},
		MaxQueuedJobs: 10, EventsAddress: "127.0.0.1:0", LogLevel: "info",
	}
	got, err := tidyConfig(t, map[string]string{
		"LISTEN_ADDRESS": ":9000\n", "K_SINK": " http://broker\r\n", "KUBECONFIG": "/etc/kube config\n", "SYSTEM_NAMESPACE": "ops\n",
		"RUNNER_NAMESPACE": "b, a,b,\n", "GITHUB_WRITES_PER_MINUTE": "0\n", "MAX_QUEUED_JOBS": " 10",
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	for _, c := range [][2]string{
		{"SYSTEM_NAMESPACE", "Ops"}, {"RUNNER_NAMESPACE", ","}, {"RUNNER_NAMESPACE", "a;b"},
		{"GITHUB_WRITES_PER_MINUTE", "many"}, {"GITHUB_WRITES_PER_MINUTE", "-1"}, {"MAX_QUEUED_JOBS", "-1"},
	} {
		if _, err := tidyConfig(t, map[string]string{c[0]: c[1]}); err == nil || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%s=%s: got %v", c[0], c[1], err)
		}
	}
	if _, err := logs.New("loud"); err == nil || !strings.Contains(err.Error(), "LOG_LEVEL") {
		t.Errorf("LOG_LEVEL=loud: got %v", err)
	}
}

func TestAddressesAreChecked(t *testing.T) {
	for sink, ok := range map[string]bool{"http://broker/startline": true, "https://broker": true, "": false, "broker:80": false, "ftp://broker": false} {
		if err := (&Config{Sink: sink}).checkSink(); (err == nil) != ok {
			t.Errorf("K_SINK=%s: got %v", sink, err)
		}
	}
	for address, ok := range map[string]bool{"127.0.0.1:0": true, "[::1]:81": true, "localhost:81": true, ":81": false, "0.0.0.0:81": false, "127.0.0.1": false} {
		if err := (&Config{EventsAddress: address}).checkEventsAddress(); (err == nil) != ok {
			t.Errorf("EVENTS_ADDRESS=%s: got %v", address, err)
		}
	}
}

func TestGivenVariablesWinAndTheEnvironmentStaysAsItIs(t *testing.T) {
	t.Setenv("SYSTEM_NAMESPACE", "from-env")
	t.Setenv("MAX_QUEUED_JOBS", " 7\n")
	config, err := readConfig(map[string]string{"SYSTEM_NAMESPACE": "given"})
	if err != nil || config.SystemNamespace != "given" || config.MaxQueuedJobs != 7 {
		t.Errorf("got %+v, %v", config, err)
	}
	if os.Getenv("SYSTEM_NAMESPACE") != "from-env" || os.Getenv("MAX_QUEUED_JOBS") != " 7\n" {
		t.Error("the environment was changed")
	}
}
