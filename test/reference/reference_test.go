// Package reference_test checks that the reference pages that are not generated name all that the code does.
package reference_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

func TestPagesNameEverything(t *testing.T) {
	for what, tc := range map[string]struct{ page, sources, pattern, prefix string }{
		"event types":        {"reference/events.md", "pkg/events", `= "((?:com|dev)\.[\w.]+)"`, ""},
		"event data":         {"reference/events.md", "pkg/events", `json:"(\w+)`, ""},
		"event extensions":   {"reference/events.md", "pkg/runtime/bus", `Extension\w+ += "(\w+)"`, ""},
		"runner annotations": {"reference/records.md", "pkg/core/record", `\{p \+ "([\w-]+)"`, "startline.dev/"},
		"other metadata":     {"reference/records.md", "pkg", `"(startline\.dev/[a-z-]+)"`, ""},
		"runner reasons":     {"reference/records.md", "pkg/core/record", `Reason += "(\w+)"`, ""},
		"access reasons":     {"reference/records.md", "pkg/github/errors.go", `(?m)^\t\w+ += "(\w+)"`, ""},
		"pool reasons":       {"reference/records.md", "pkg/core/scaling", `Reason\w+ += "(\w+)"`, ""},
		"phases":             {"reference/records.md", "pkg/apis", `Phase += "(\w+)"`, ""},
		"job fields":         {"reference/records.md", "pkg/apis/v1alpha1/workflowjob.go", `(?m)//.*\n\t\w+ .*json:"(\w+)`, ""},
		"metrics":            {"monitoring.md", "functions/exporter", `(?:describe|counter|histogram)\("(\w+)"`, "startline_"},
	} {
		t.Run(what, func(t *testing.T) {
			page, err := fs.ReadFile(repository, "docs/"+tc.page)
			if err != nil {
				t.Fatal(err)
			}
			names := regexp.MustCompile(tc.pattern).FindAllStringSubmatch(code(t, tc.sources), -1)
			if len(names) == 0 {
				t.Fatalf("%s finds nothing in %s", tc.pattern, tc.sources)
			}
			for _, name := range names {
				if !strings.Contains(string(page), "`"+tc.prefix+name[1]+"`") {
					t.Errorf("docs/%s lacks `%s%s`", tc.page, tc.prefix, name[1])
				}
			}
		})
	}
}

// code joins the Go files under a path, tests aside.
func code(t *testing.T, root string) string {
	t.Helper()
	var all strings.Builder
	err := fs.WalkDir(repository, root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		content, err := fs.ReadFile(repository, path)
		all.Write(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}
