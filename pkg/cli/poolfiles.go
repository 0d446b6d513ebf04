package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/poolfile"
)

var manifestExtensions = []string{"yaml", "yml", "json"}

// filedPool is a pool and the file that it came from.
type filedPool struct {
	file string
	*v1alpha1.RunnerPool
}

// addPoolFilesFlag gives a command a required, repeatable -f.
func addPoolFilesFlag(cmd *cobra.Command) *[]string {
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file, a directory, or - for standard input")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("filename"), cmd.MarkFlagFilename("filename", manifestExtensions...)))
	return paths
}

// readPoolFiles gives the valid pools of all paths, and the problems of the others. To find no pool at all is a problem.
func readPoolFiles(paths []string, stdin io.Reader) (pools []filedPool, problems poolfile.Problems, err error) {
	err = eachManifest(paths, stdin, func(name string, r io.Reader) error {
		found, err := poolfile.Read(name, r)
		for _, pool := range found {
			pools = append(pools, filedPool{name, pool})
		}
		if more, ok := errors.AsType[poolfile.Problems](err); ok {
			problems = append(problems, more...)
			return nil
		}
		return err
	})
	if len(pools) == 0 && len(problems) == 0 {
		problems = poolfile.Problems{{File: strings.Join(paths, ", "), Message: "holds no RunnerPool"}}
	}
	return pools, problems, err
}

// eachManifest opens what -f names. Like kubectl, it takes a directory's manifests but not its subdirectories.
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
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(entry.Name()), "."))
		if !entry.IsDir() && slices.Contains(manifestExtensions, extension) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file", path)
	}
	return names, nil
}
