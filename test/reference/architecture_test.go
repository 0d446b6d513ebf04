package reference_test

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	content, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestEveryPathInTheArchitectureExists(t *testing.T) {
	paths := regexp.MustCompile("`((?:cmd|config|docs|eventing|functions|hack|pkg|test)/[^`]*|[^` ]+\\.go)`").FindAllStringSubmatch(readPage(t, "docs/architecture.md"), -1)
	if len(paths) == 0 {
		t.Fatal("docs/architecture.md names no path")
	}
	for _, named := range paths {
		pattern := strings.ReplaceAll(path.Clean(named[1]), "ROLE", "*")
		if found, err := fs.Glob(repository, pattern); err != nil || len(found) == 0 {
			t.Errorf("docs/architecture.md names %s, which does not exist", named[1])
		}
	}
}

func TestEveryPackageIsInTheArchitecturesMap(t *testing.T) {
	_, rest, _ := strings.Cut(readPage(t, "docs/architecture.md"), "\n## Packages\n")
	packages, _, _ := strings.Cut(rest, "\n## ")
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir() || name == ".":
			return err
		case entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		}
		files, err := fs.Glob(repository, name+"/*.go")
		if len(files) > 0 && !strings.Contains(packages, "`"+name+"`") {
			t.Errorf("the section Packages of docs/architecture.md lacks `%s`", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
