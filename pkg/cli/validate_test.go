package cli

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const smallPoolFile = `apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata: {name: linux}
spec:
  github: {url: 'http://127.0.0.1:1/acme', credentials: [github]}
`

func runOnInput(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errOut)
	root.SetArgs(args)
	err = root.Execute()
	return out.String(), errOut.String(), err
}

func TestValidateCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.Mkdir("pools", 0o700),
		os.WriteFile("pools/a.YML", []byte(smallPoolFile), 0o600),
		os.WriteFile("pools/README.md", []byte("- not a manifest"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	valid := filepath.Join("pools", "a.YML") + ": pool linux is valid\n"
	for _, c := range []struct {
		args, stdin, want string
		err               error
	}{
		{"-f pools", "", valid, nil},
		{"-f - -f pools", smallPoolFile + "  maxRunner: 3\n", valid + "stdin:6: spec.maxRunner: unknown field; did you mean maxRunners?\n", errProblem},
		{"-f -", "", "-: holds no RunnerPool\n", errProblem},
		{"-f - -o yaml", smallPoolFile + "  maxRunners: -1\n",
			"pools: []\nproblems:\n- field: spec.maxRunners\n  file: stdin\n  line: 6\n  message: must be at least 0\nvalid: false\n", errProblem},
		{"-f missing.yaml", "", "", fs.ErrNotExist},
	} {
		got, _, err := runOnInput(c.stdin, strings.Fields("validate "+c.args)...)
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("validate %s: got %q and %v, want %q and %v", c.args, got, err, c.want, c.err)
		}
	}
}

func TestRenderCommand(t *testing.T) {
	out, _, err := runOnInput(smallPoolFile, "render", "-f", "-", "-n", "ci")
	var pod corev1.Pod
	if err := errors.Join(err, yaml.UnmarshalStrict([]byte(out), &pod)); err != nil || pod.Kind != "Pod" || pod.Name != "linux-00000-1" || pod.Namespace != "ci" {
		t.Errorf("one pool: got %v and\n%s", err, out)
	}

	out, _, err = runOnInput(smallPoolFile+"---\n"+smallPoolFile, "render", "-f", "-", "-o", "json")
	var list corev1.PodList
	if err := errors.Join(err, json.Unmarshal([]byte(out), &list)); err != nil || list.Kind != "List" || len(list.Items) != 2 {
		t.Errorf("two pools: got %v and\n%s", err, out)
	}

	out, complaint, err := runOnInput(smallPoolFile+"  containerMode: docker\n", "render", "-f", "-")
	if out != "" || complaint != "stdin:6: spec.containerMode: must be dind or kubernetes\n" || !errors.Is(err, errProblem) {
		t.Errorf("a bad pool: got %q, %q and %v", out, complaint, err)
	}
}
