package cli

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestStructuredOutputEscapesWhatATerminalWouldActOn(t *testing.T) {
	for format, controls := range map[outputFormat]string{formatJSON: "\x1b\x7f\u009b\u202e", formatYAML: "\x1b\x7f\u009b"} {
		name := "build " + controls + " ü🙂"
		var out strings.Builder
		var read string
		err := format.print(&out, name)
		if err != nil || strings.ContainsAny(out.String(), controls) || yaml.Unmarshal([]byte(out.String()), &read) != nil || read != name {
			t.Errorf("%s: printed %q, which reads as %q: %v", format, &out, read, err)
		}
	}
}
