package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/cli/poolfile"
)

var manifestExtensions = []string{"yaml", "yml", "json"}

// addPoolFilesFlag gives a command a repeatable -f.
func addPoolFilesFlag(cmd *cobra.Command) *[]string {
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file, a directory, or - for standard input")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	return paths
}

// readPoolFiles gives the valid pools and quotas of all paths, and the problems of the others. To find no
// pool is a problem, unless quotas suffice and there is one.
func readPoolFiles(paths []string, stdin io.Reader, quotasSuffice bool) (all poolfile.Contents, problems poolfile.Problems, err error) {
	if len(paths) == 0 {
		return all, nil, errors.New("name a file or a directory with -f, or - for standard input")
	}
	err = eachManifest(paths, stdin, func(name string, r io.Reader) error {
		found, err := poolfile.ReadLocated(name, r)
		all.Pools, all.Quotas = append(all.Pools, found.Pools...), append(all.Quotas, found.Quotas...)
		if more, ok := errors.AsType[poolfile.Problems](err); ok {
			problems = append(problems, more...)
			return nil
		}
		return err
	})
	if len(all.Pools) == 0 && len(problems) == 0 && (!quotasSuffice || len(all.Quotas) == 0) {
		problems = poolfile.Problems{{File: strings.Join(paths, ", "), Message: "holds no RunnerPool"}}
	}
	return all, problems, err
}

// eachManifest opens each file that the paths name or hold.
func eachManifest(paths []string, stdin io.Reader, read func(name string, r io.Reader) error) error {
	for _, path := range paths {
		if path == "-" {
			if err := read("stdin", stdin); err != nil {
				return err
			}
			continue
		}
		names, err := manifestsAt(path)
		if err != nil {
			return err
		}
		for _, name := range names {
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			if err := errors.Join(read(name, file), file.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

func manifestsAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	var names []string
	// The final separator makes the walk follow a link that the user named.
	root := path + string(filepath.Separator)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(name), ".")); {
		case err != nil || name == root:
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || isChartTemplates(name)):
			return filepath.SkipDir
		case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && slices.Contains(manifestExtensions, extension):
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file", path)
	}
	return names, nil
}

// isChartTemplates is true of a folder whose files are not YAML until Helm has rendered them.
func isChartTemplates(folder string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(folder), "Chart.yaml"))
	return err == nil && filepath.Base(folder) == "templates"
}
