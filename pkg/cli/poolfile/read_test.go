package poolfile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scope"
)

func read(file string) ([]*v1alpha1.RunnerPool, error) {
	return poolfile.Read("pool.yaml", strings.NewReader(file))
}

func readOne(t *testing.T, file string) *v1alpha1.RunnerPool {
	t.Helper()
	pools, err := read(file)
	if err != nil || len(pools) != 1 {
		t.Fatalf("got %d pools and %v from\n%s", len(pools), err, file)
	}
	return pools[0]
}

func TestBadPoolsNameTheFieldAndWhatIsAllowed(t *testing.T) {
	for _, bad := range slices.Concat(badPools, unusablePools) {
		pools, err := read(bad.file)
		problems, _ := errors.AsType[poolfile.Problems](err)
		if len(pools) > 0 || len(problems) != 1 || !strings.HasPrefix(problems[0].Field, bad.field) ||
			!strings.Contains(problems[0].Message, bad.says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v\nwant one problem at %s that says %q, for\n%s", err, bad.field, bad.says, bad.file)
		}
	}
}

func TestDefaults(t *testing.T) {
	spec := readOne(t, named("linux")).Spec
	if *spec.MaxRunners != 100 || spec.ScaleDownDelay.Duration != time.Minute || spec.StartupTimeout.Duration != 10*time.Minute {
		t.Errorf("got %+v", spec)
	}
	if got := *readOne(t, withSpec("maxRunners: 0")).Spec.MaxRunners; got != 0 {
		t.Errorf("maxRunners: 0 became %d", got)
	}
}

func TestProblemsHaveLinesAndSpareOtherPools(t *testing.T) {
	pools, err := read(named("good") + "---\n" + header + `metadata:
  name: bad
spec:
  github:
    url: https://github.com/acme
  minrunners: 2
  labels:
    - linux
    - 24
  template:
    spec:
      nodeSelector:
        example.com/fast: true
`)
	want := `pool.yaml:11: spec.github.credentials: is required
pool.yaml:13: spec.minrunners: unknown field; did you mean minRunners?
pool.yaml:16: spec.labels[1]: must be a string, not an integer; put it in quotes
pool.yaml:20: spec.template.spec.nodeSelector[example.com/fast]: must be a string, not true or false; put it in quotes`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
	if len(pools) != 1 || pools[0].Name != "good" {
		t.Errorf("got pools %v", pools)
	}
}

func TestEveryWayToSaveAFileGivesTheSamePool(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(fullPool))
	if err != nil {
		t.Fatal(err)
	}
	asUTF16, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+fullPool)))
	if err != nil {
		t.Fatal(err)
	}
	want := readOne(t, fullPool)
	for name, file := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(fullPool, "\n", "\r\n"),
		"UTF-16":          string(asUTF16),
		"empty documents": "---\n# nothing\n---\n" + fullPool + "---\n",
		"other kinds":     "apiVersion: v1\nkind: Namespace\n---\n" + fullPool,
		"status":          fullPool + "status: {busy: 3}\n",
		"merge key":       strings.Replace(fullPool, "priority: 10", "<<: {priority: 10}", 1),
		"JSON":            string(asJSON),
		"JSON with tabs":  strings.ReplaceAll(string(asJSON), "{", "{\n\t"),
		"escaped slashes": "\ufeff" + strings.ReplaceAll(string(asJSON), "/", `\/`),
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + string(asJSON) + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			if got := readOne(t, file); !equality.Semantic.DeepEqual(want, got) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestJSONValuesMayFollowEachOtherAndKeepTheirLines(t *testing.T) {
	const pool = `{"apiVersion": "startline.dev\/v1alpha1", "kind": "RunnerPool",
 "metadata": {"name": "no", "labels": null, "annotations": {"note": "\ud83d\ude80"}},
 "spec": {"github": {"url": "https://github.com/acme", "credentials": ["github"]},
  "paused": true, "minRunners": 2}}`
	pools, err := read(pool + pool + "\n" + strings.Replace(pool, "minRunners", "minrunners", 1))
	if want := "pool.yaml:11: spec.minrunners: unknown field; did you mean minRunners?"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if len(pools) != 2 || pools[1].Name != "no" || pools[1].Annotations["note"] != "🚀" || !pools[1].Spec.Paused {
		t.Errorf("got %+v", pools)
	}
}

func TestBadFiles(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for _, c := range []struct{ file, want string }{
		{header + "spec:\n\tlabels: []\n", "pool.yaml:4: cannot be read as YAML or JSON: found character that cannot start any token (indent with spaces"},
		{named("a") + "spec: {}\n", `pool.yaml:5: cannot be read as YAML or JSON: mapping key "spec" already defined at line 4`},
		{header + "metadata:\n  name: {{ .Values.name }}\n", "pool.yaml:4: cannot be read as YAML or JSON: a field's name must be text"},
		{`{"kind": "A"} {"kind": "B"`, "cannot be read as YAML or JSON"},
		{`{"kind": "A", "kind": "B"}`, `"kind" already defined`},
		{strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000), "max depth"},
		{"- a\n", "expected an object with apiVersion and kind, found a list"},
		{"spec: {}\n", "pool.yaml:1: kind: is required"},
		{strings.Replace(named("a"), "RunnerPool", "runnerpool", 1), "pool.yaml:2: kind: unknown kind; did you mean RunnerPool?"},
		{strings.Replace(named("a"), "v1alpha1", "v1", 1), "pool.yaml:1: apiVersion: must be startline.dev/v1alpha1"},
		{"kind: List\nitems:\n- apiVersion: startline.dev/v1alpha1\n  kind: RunnerPool\n  metadata:\n    nme: a\n", "pool.yaml:6: metadata.nme: unknown field; did you mean name?"},
		{withSpec(`"\e[2J": 1`), "spec. [2J: unknown field"},
		{strings.Repeat("#", poolfile.MaxSize+1), "pool.yaml: is larger than 8 MiB"},
		{laughs, "excessive aliasing"},
		{"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 90) + "]", "aliases expand"},
	} {
		if _, err := read(c.file); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// FuzzRead holds that the services can use whatever Read accepts.
func FuzzRead(f *testing.F) {
	for _, file := range goodPools {
		f.Add(file)
	}
	f.Add(`{"kind": "a\/b", "items": [1e3, null, true]} {}`)
	for _, bad := range badPools {
		f.Add(bad.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		pools, err := read(file)
		if _, ok := errors.AsType[poolfile.Problems](err); err != nil && !ok {
			t.Fatalf("a fault in the content came as %T: %v", err, err)
		}
		for _, pool := range pools {
			pool.Status.Anchor = "anchor"
			_, urlErr := scope.Parse(pool.Spec.GitHub.URL)
			_, podErr := runnerpod.Build(pool, "runner", nil)
			if err := errors.Join(urlErr, podErr); err != nil {
				t.Fatal(err)
			}
		}
	})
}
