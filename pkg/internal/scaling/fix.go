package scaling

import "startline.dev/startline/pkg/internal/record"

// Fix tells a pool's owner, in one sentence, what to do about a reason. It is empty for most.
func Fix(reason record.Reason) string {
	if fixes[reason] == "" {
		return ""
	}
	return fixes[reason] + "."
}
