package text

import "strings"

// Cell keeps a name in a CSV file from being taken for a formula, also where cells are split at semicolons.
func Cell(name string) string {
	parts := strings.Split(Line(name), ";")
	for i, part := range parts {
		if start := strings.TrimLeft(part, ` "`); start != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(start)[0]) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
