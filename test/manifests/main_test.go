// Package manifests_test checks the manifests, the func.yaml files, the deploy script and the commands that print manifests.
package manifests_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/cli"
	"startline.dev/startline/test/controlplane"
)

const (
	root    = "../.."
	schemas = root + "/../shared/schemas"
	// asCommand makes the test binary act as the startline command, which saves building it.
	asCommand = "STARTLINE_TEST_AS_COMMAND"
)

type object = *unstructured.Unstructured

var stopCluster = func() {}

var startCluster = sync.OnceValues(func() (*controlplane.ControlPlane, error) {
	cp, err := controlplane.Start(controlplane.Options{})
	if err == nil {
		stopCluster = cp.Stop
	}
	return cp, err
})

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main())
	}
	if os.Getenv(asFunction) != "" {
		os.Exit(runUnderFuncGo())
	}
	defer func() { stopCluster() }()
	m.Run()
}

func cluster(t *testing.T) *controlplane.ControlPlane {
	t.Helper()
	controlplane.SkipIfShort(t)
	cp, err := startCluster()
	must(t, err)
	return cp
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs the startline command away from the checkout.
func run(t *testing.T, arguments string) (stdout []byte, stderr string, err error) {
	t.Helper()
	return runWith(t, nil, arguments)
}

func runWith(t *testing.T, stdin io.Reader, arguments string) (stdout []byte, stderr string, err error) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	var messages bytes.Buffer
	command := exec.CommandContext(t.Context(), self, strings.Fields(arguments)...)
	command.Dir, command.Stdin, command.Stderr = t.TempDir(), stdin, &messages
	command.Env = []string{asCommand + "=1", "GORACE=atexit_sleep_ms=0"}
	stdout, err = command.Output()
	return stdout, messages.String(), err
}

func render(t *testing.T, arguments string) []object {
	t.Helper()
	stdout, stderr, err := run(t, "manifests "+arguments)
	if err != nil {
		t.Fatalf("manifests %s: %v: %s", arguments, err, stderr)
	}
	objects, err := controlplane.Decode(stdout)
	must(t, err)
	return objects
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(root, pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return files
}

// load reads the objects in the repository's files that match the patterns.
func load(t *testing.T, patterns ...string) []object {
	t.Helper()
	var all []object
	for _, pattern := range patterns {
		for _, file := range glob(t, pattern) {
			objects, err := controlplane.Decode(readFile(t, file))
			must(t, err)
			all = append(all, objects...)
		}
	}
	return all
}

// ofKind decodes the objects of one "APIVERSION KIND", and fails on a field that T lacks.
func ofKind[T any](t *testing.T, objects []object, kind string) []T {
	t.Helper()
	var found []T
	for _, o := range objects {
		if o.GetAPIVersion()+" "+o.GetKind() != kind {
			continue
		}
		content, err := o.MarshalJSON()
		must(t, err)
		var decoded T
		if err := yaml.UnmarshalStrict(content, &decoded); err != nil {
			t.Fatalf("%s %s: %v", kind, o.GetName(), err)
		}
		found = append(found, decoded)
	}
	return found
}

func only[T any](t *testing.T, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("found %d of %T, want one", len(items), items)
	}
	return items[0]
}

func needSchemas(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(schemas); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("Knative's schemas are not in %s", schemas)
	}
}
