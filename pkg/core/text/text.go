// Package text keeps other people's text short and harmless.
package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Truncate cuts s to at most limit bytes, between characters, and marks the cut.
func Truncate(s string, limit int) string {
	const mark = "…"
	if len(s) <= limit {
		return s
	}
	if limit < len(mark) {
		return ""
	}
	return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
}

// Line makes s safe on one line of a terminal: whatever is not printable becomes a space.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// Sentence ends s with one full stop.
func Sentence(s string) string { return strings.TrimRight(s, ". ") + "." }

// Columns is the width of what is printed for people.
const Columns = 80

// Wrap makes s safe, as Line does, and breaks it into lines of at most width characters. A word that is
// too long, such as a URL, stays whole.
func Wrap(s string, width int) (lines []string) {
	for word := range strings.FieldsSeq(Line(s)) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
