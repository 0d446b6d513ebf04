package cli

import (
	"strings"
	"testing"
)

func TestAPageIsPaintedOnlyOnATerminalAndNeverByOthers(t *testing.T) {
	var out strings.Builder
	p := newPage(&out)
	words := "\x1b[2J" + strings.Repeat("é", 68) + " fits\r\nnot"
	p.paragraph(red, "Cause  ", plain, words)
	if want := "Cause  [2J" + strings.Repeat("é", 68) + "\n       fits not\n"; p.String() != want {
		t.Errorf("got %q, want %q", p.String(), want)
	}

	p.Reset()
	p.colour = true
	p.row(red, "linux", 8, strings.Repeat("x", 100))
	if want := "\x1b[31mlinux\x1b[0m   " + strings.Repeat("x", 71) + "…\n"; p.String() != want {
		t.Errorf("got %q, want %q", p.String(), want)
	}
}
