package cli

import (
	"bytes"
	"strings"
	"testing"

	"startline.dev/startline/pkg/cli/simulate"
	"startline.dev/startline/test/simgithub"
)

func TestTraceWritesWhatSimulateReadsOrSaysWhyNot(t *testing.T) {
	github := simgithub.New(simgithub.Options{})
	defer github.Close()
	github.AddToken("good")
	for _, label := range []string{"Linux", "linux", "windows"} {
		github.Finish(github.Queue(simgithub.JobSpec{Labels: []string{label}, Hosted: true}))
	}
	server := strings.TrimSuffix(github.APIURL(), "/api/v3")
	t.Setenv("GITHUB_TOKEN", "")
	t.Setenv("GH_ENTERPRISE_TOKEN", "")
	run := func(token, path string, flags ...string) (*bytes.Buffer, error) {
		t.Setenv("GH_TOKEN", token)
		var out, progress bytes.Buffer
		root := newRootCommand()
		root.SetOut(&out)
		root.SetErr(&progress)
		root.SetArgs(append([]string{"trace", server + path, "--kubeconfig", "absent"}, flags...))
		return &out, root.ExecuteContext(t.Context())
	}
	out, err := run("good\n", "/acme", "--label", "linux")
	if read, readErr := simulate.ReadTrace("trace", out); err != nil || readErr != nil || len(read.Jobs) != 2 {
		t.Errorf("got %+v, %v, %v", read, err, readErr)
	}
	for _, c := range []struct{ token, path, since, want string }{
		{"", "/acme", "7d", "set GH_TOKEN"},
		{"hunter2", "/acme", "7d", "rejects the token"},
		{"good", "/nobody", "7d", "no organisation nobody"},
		{"good", "/acme/absent", "12h", "runs of acme/absent"},
		{"good", "/enterprises/big", "7d", "one of its organisations"},
		{"good", "/acme", "999d", "--since"},
		{"good", "/acme", "soon", "--since"},
	} {
		out, err := run(c.token, c.path, "--since", c.since)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || out.Len() > 0 {
			t.Errorf("%+v: got %v and %q", c, err, out)
		}
	}
}
