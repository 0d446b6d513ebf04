package cli

import (
	"runtime/debug"
	"testing"
)

func TestDescribeBuild(t *testing.T) {
	for want, build := range map[string]debug.BuildInfo{
		"startline (devel) (commit unknown) go1.26.0": {GoVersion: "go1.26.0"},
		"startline v1.2.0+dirty (commit 5cbcec9, modified) go1.26.0": {
			GoVersion: "go1.26.0",
			Main:      debug.Module{Version: "v1.2.0+dirty"},
			Settings:  []debug.BuildSetting{{Key: "vcs.revision", Value: "5cbcec9"}, {Key: "vcs.modified", Value: "true"}},
		},
	} {
		if got := describeBuild(&build); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
