package explain

import (
	"cmp"
	"fmt"

	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// actionRequired is a run's status, or the conclusion of one from a fork that GitHub lists as completed.
const actionRequired = "action_required"

func diagnoseEmptyRun(run *rest.Run) Diagnosis {
	switch {
	case run.Status == stateWaiting || run.Status == actionRequired || run.Conclusion == actionRequired:
		return Diagnosis{
			Cause: AwaitingApproval, Message: "The run waits for approval, and has no job until then.",
			Fix: "Have a maintainer or a reviewer approve it on its page.",
		}
	case run.Status == webhook.Completed:
		return Diagnosis{Cause: Finished, Message: fmt.Sprintf("The run has ended (%s) with no job; its page says why.", cmp.Or(run.Conclusion, "no conclusion"))}
	}
	return Diagnosis{
		Cause: HeldByGitHub, Message: fmt.Sprintf("GitHub lists the run as %s, and has created no job for it yet.", run.Status),
		Fix: "Look for an earlier run in its concurrency group. If there is none, and it stays so, cancel it and run it again.",
	}
}
