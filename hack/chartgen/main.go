// Command chartgen writes the generated part of the Helm chart from what `startline manifests` prints,
// so that the chart installs the same objects.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

const header = "# Written by `make generate`. Do not edit.\n"

func main() {
	program := flag.String("program", "", "the startline program")
	config := flag.String("config", "config", "the directory of the manifests, which holds the chart")
	flag.Parse()
	if err := generate(*program, *config); err != nil {
		log.Fatal(err)
	}
}

func generate(program, config string) error {
	entries, err := collect(program)
	if err != nil {
		return err
	}
	objects := []byte(header)
	for _, e := range entries {
		line, err := json.Marshal(e)
		if err != nil {
			return err
		}
		objects = fmt.Appendf(objects, "- %s\n", line)
	}
	files := map[string][]byte{"generated/objects.yaml": objects}
	// Helm reads no file outside the chart.
	for pattern, dir := range map[string]string{"crd/*.yaml": "crds", "monitoring/alerts.yml": "generated", "monitoring/dashboard.json": "generated"} {
		sources, err := filepath.Glob(filepath.Join(config, pattern))
		if err != nil || len(sources) == 0 {
			return fmt.Errorf("no file matches %s", pattern)
		}
		for _, source := range sources {
			if files[filepath.Join(dir, filepath.Base(source))], err = os.ReadFile(source); err != nil {
				return err
			}
		}
	}
	chart := filepath.Join(config, "chart")
	errs := []error{os.RemoveAll(filepath.Join(chart, "crds")), os.RemoveAll(filepath.Join(chart, "generated"))}
	for name, content := range files {
		path := filepath.Join(chart, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	}
	return errors.Join(errs...)
}
