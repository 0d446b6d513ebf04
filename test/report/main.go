// Command report reads `go test -json`, and prints each package's result and the output of what failed.
// At the end it names the tests that were skipped, which plain `go test` passes over in silence.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// event is a line of `go test -json`. Test is empty in one that is about the whole package.
type event struct{ Action, Package, Test, Output string }

func main() {
	if err := report(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(1)
	}
}

func report(in io.Reader, out io.Writer) error {
	var failed, skipped []string
	// unresolved has the output of each package's tests that have not passed, by package and then test.
	unresolved := map[string]map[string][]string{}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Action: "build-output", Output: lines.Text() + "\n"}
		}
		if unresolved[e.Package] == nil {
			unresolved[e.Package] = map[string][]string{}
		}
		tests, text := unresolved[e.Package], ""
		switch {
		case e.Action == "build-output":
			text = e.Output
		case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
			tests[e.Test] = append(tests[e.Test], e.Output)
		case e.Action == "fail" && e.Test != "":
			failed = append(failed, e.Package+" "+e.Test)
		case e.Action == "fail":
			failed, text = append(failed, e.Package), joined(tests)
		case e.Action == "pass" && e.Test == "":
			text = fromEnd(tests[""], 1)
		case e.Action == "skip" && e.Test != "":
			// The last line says SKIP, and the one before it why.
			skipped = append(skipped, e.Package+" "+e.Test+"\n      "+strings.TrimSpace(fromEnd(tests[e.Test], 2)))
			delete(tests, e.Test)
		case e.Action == "pass":
			delete(tests, e.Test)
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	if _, err := io.WriteString(out, list("Skipped", skipped)+list("Failed", failed)); err != nil {
		return err
	}
	return lines.Err()
}

// joined also has the tests that a panic or a time-out cut short. The package's own lines come last.
func joined(tests map[string][]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		if name != "" {
			lines = append(lines, tests[name]...)
		}
	}
	return strings.Join(append(lines, tests[""]...), "")
}

func fromEnd(lines []string, n int) string {
	if len(lines) < n {
		return ""
	}
	return lines[len(lines)-n]
}

func list(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "\n" + title + ":\n  " + strings.Join(items, "\n  ") + "\n"
}
