package text

import (
	"testing"
	"unicode/utf8"
)

func TestTruncateKeepsToTheLimitAndCutsBetweenCharacters(t *testing.T) {
	const s = "aü日本語🙂z"
	for limit := range len(s) + 2 {
		got := Truncate(s, limit)
		if len(got) > limit || !utf8.ValidString(got) || (got == s) != (limit >= len(s)) {
			t.Errorf("Truncate(%q, %d) = %q", s, limit, got)
		}
	}
	if got := Truncate(s, 10); got != "aü日…" {
		t.Errorf("got %q, want aü日…", got)
	}
}

func TestLineLeavesOnlyPrintableText(t *testing.T) {
	if got, want := Line("a\r\nb\x1b[31m\t\"ü\"\u202e日\x00"), "a  b [31m \"ü\" 日 "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
