package cli

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"startline.dev/startline/pkg/core/text"
)

const columns = text.Columns

// style is the parameter of an ANSI escape.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// page gathers text for people. All that it is given is made harmless, whoever wrote it.
type page struct {
	strings.Builder
	out    io.Writer
	colour bool
}

func newPage(out io.Writer) *page {
	return &page{out: out, colour: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func (p *page) flush() error {
	defer p.Reset()
	_, err := io.WriteString(p.out, p.String())
	return err
}

func (p *page) paint(s style, words string) string {
	if !p.colour || s == plain || strings.TrimSpace(words) == "" {
		return words
	}
	return "\x1b[" + string(s) + "m" + words + "\x1b[0m"
}

func (p *page) line(painted string) { p.WriteString(painted + "\n") }

func (p *page) blank() { p.line("") }

// paragraph wraps words beside a label, and prints nothing if there are none.
func (p *page) paragraph(labelStyle style, label string, wordStyle style, words string) {
	label = text.Line(label)
	margin, lead := width(label), p.paint(labelStyle, label)
	for _, line := range text.Wrap(words, columns-margin) {
		p.line(lead + p.paint(wordStyle, line))
		lead = strings.Repeat(" ", margin)
	}
}

// command prints a command on one line, so that it can be copied.
func (p *page) command(margin int, command string) {
	if command != "" {
		p.line(strings.Repeat(" ", max(min(margin, columns-width(command)), 0)) + p.paint(bold, text.Line(command)))
	}
}

// row starts a line with a name in a column of its own. A name that is too long gets a line to itself.
func (p *page) row(s style, name string, nameWidth int, rest string) {
	if name = text.Line(name); width(name) > nameWidth {
		p.line(p.paint(s, name))
		name = ""
	}
	room := columns - nameWidth
	if rest = strings.TrimRight(text.Line(rest), " "); width(rest) > room {
		rest = string([]rune(rest)[:room-1]) + "…"
	}
	p.line(p.paint(s, name) + strings.Repeat(" ", nameWidth-width(name)) + rest)
}

func width(s string) int { return utf8.RuneCountInString(s) }
