package poolfile_test

import (
	"runtime"
	"strings"
	"testing"

	"startline.dev/startline/pkg/cli/poolfile"
)

func TestAFileThatWouldTakeTooMuchMemoryIsRefusedBeforeItIsDecoded(t *testing.T) {
	for name, c := range map[string]struct{ file, want string }{
		"aliases of binary data": {"a: &a !!binary " + strings.Repeat("QUFB", 25_000) + "\nb: [" + strings.Repeat("*a, ", 20_000) + "]", "aliases expand"},
		"aliases of empty maps":  {"a: &a [" + strings.Repeat("{}, ", 1000) + "]\nb: [" + strings.Repeat("*a, ", 1000) + "]", "excessive aliasing"},
		"an anchor in itself":    {"a: &a [*a]", "contains itself"},
		"tiny items":             {"a: [" + strings.Repeat("0,", 4e6) + "]", "split it"},
		"tiny lines":             {strings.Repeat("-\n", 4e6), "split it"},
		"tiny comments":          {strings.Repeat("#\n\n", 2e6), "split it"},
		"tiny documents":         {strings.Repeat("---\na: 1\n", 20_000), "10000 documents"},
		"deep nesting":           {strings.Repeat("- ", 5000), "nested"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := poolfile.Documents("pool.yaml", strings.NewReader(c.file))
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), c.want) || allocated > 100 {
			t.Errorf("%s: got %.200v after allocating %d MiB, want %q", name, err, allocated, c.want)
		}
	}
}
