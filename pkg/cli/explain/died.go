package explain

import (
	"cmp"
	"fmt"
	"strings"

	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/scaling"
	"startline.dev/startline/pkg/core/text"
)

// nodeSilent tells whether a runner's node stopped answering before anything else ended the runner.
func nodeSilent(r *record.Runner) bool {
	return !r.InterruptedAt.IsZero() && (r.Reason == "" || r.Reason == record.Lingering && r.InterruptedAt.Before(r.RetiredAt))
}

func (q *joinedJob) died(r *record.Runner) Diagnosis {
	where := ""
	if r.Node != "" {
		where = " on node " + r.Node
	}
	reason, how := r.Reason, strings.TrimPrefix(cmp.Or(r.Message, "no more is known"), string(r.Reason)+": ")
	if nodeSilent(r) {
		reason, how = record.PodLost, "its node stopped answering"
	}
	v := Diagnosis{Cause: RunnerDied, Message: fmt.Sprintf("The job's runner %s died%s (%s): %s", r.Name, where, reason, text.Sentence(how))}
	again := "The job needs to be run again."
	switch {
	case r.Rerun == record.RerunRequested:
		again = "The job has been run again."
	case r.Rerun == record.RerunDeclined:
		v.Notes = []string{"startline did not run it again: " + text.Sentence(r.RerunMessage)}
	case r.InterruptedAt.IsZero() || q.pool == nil:
	case r.Rerun == record.RerunPending || r.Live() && q.pool.Spec.MaxReruns > 0:
		again = "startline will run the job again once its workflow run has ended."
	case q.pool.Spec.MaxReruns == 0:
		v.Notes = []string{"A pool with spec.maxReruns does that by itself."}
	}
	v.Fix = scaling.Fix(reason) + " " + again
	return v
}
