package poolfile

import (
	"strings"

	"startline.dev/startline/pkg/core/text"
)

// suggestion offers the known name that is nearest to a mistyped one, if any is near.
func suggestion(name string, known []string) string {
	name = strings.ToLower(text.Truncate(name, 100))
	nearest, least := "", len(name)*2/3+1
	for _, candidate := range known {
		if d := editDistance(name, strings.ToLower(candidate)); d < least {
			nearest, least = candidate, d
		}
	}
	if nearest == "" {
		return ""
	}
	return "; did you mean " + nearest + "?"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
