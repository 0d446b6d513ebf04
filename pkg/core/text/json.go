package text

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// JSON's encoders leave these as they are: DEL, the C1 controls, and the marks that reorder text.
var terminalControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// EscapeJSON escapes the characters in encoded JSON that a terminal would act on. The value stays the same.
func EscapeJSON(encoded []byte) []byte {
	return terminalControls.ReplaceAllFunc(encoded, func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, r)
	})
}
