package cli

import (
	"fmt"

	"startline.dev/startline/pkg/cli/overview"
)

func (p *page) crash(crash *overview.Crash) {
	if crash == nil {
		return
	}
	kept := ""
	if crash.PodKept {
		kept = "; its pod is kept"
	}
	p.paragraph(yellow, "  Last output: ", plain, fmt.Sprintf("of runner %s (%s%s)", crash.Runner, crash.Reason, kept))
	for _, line := range crash.Output {
		p.paragraph(faint, "    | ", plain, line)
	}
}
