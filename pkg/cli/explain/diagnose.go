package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

const doctorCommand = "startline doctor"

func (q *joinedJob) diagnose() Diagnosis {
	switch q.state {
	case webhook.InProgress, webhook.Completed:
		return q.afterStart()
	case webhook.Queued:
		return q.whileQueued()
	case stateWaiting:
		return Diagnosis{
			Cause: AwaitingApproval, Message: "The job waits for approval, or for another rule of its environment.",
			Fix: "Have a reviewer approve the deployment on the run's page.",
		}
	case stateUnknown:
		return q.onlyURLKnown()
	}
	return Diagnosis{
		Cause: HeldByGitHub, Message: fmt.Sprintf("GitHub lists the job as %s, and offers it to no runner yet.", q.state), Fix: heldFix,
	}
}

func (q *joinedJob) whileQueued() Diagnosis {
	fitting := slices.DeleteFunc(slices.Clone(q.index.Pools()), func(pool *placement.Pool) bool { return fitOf(pool, q.Spec) != placement.Fits })
	switch {
	case q.Record == nil && len(fitting) > 0 && !slices.ContainsFunc(fitting, q.served):
		return Diagnosis{
			Cause: NamespaceNotServed, Command: doctorCommand,
			Message: fmt.Sprintf("Pool %s fits the job, but startline has never seen it: namespace %s is not served, or score does not run.", fitting[0].Name, fitting[0].Namespace),
			Fix:     "Move the pool to a runner namespace, or add its namespace to the install. This tells which are served:",
		}
	case q.pool != nil && !q.pool.TakesWebhooks() && !assigned(&q.Spec):
		// A webhook has told of the job, but GitHub has not given it to the set.
		return q.unassigned(q.pool)
	case q.queue != nil && (assigned(&q.Spec) || fitOf(q.pool, q.Spec) == placement.Fits):
		return q.inPool()
	case q.Record != nil && q.pool == nil && !q.seesNamespaceOf(q.Record.Status.Pool):
		return Diagnosis{
			Cause: Unknown, Message: fmt.Sprintf("The job belongs to pool %s, which is gone or in another namespace.", q.Record.Status.Pool),
			Fix: "Ask again with -n " + record.ParseRef(q.Record.Status.Pool).Namespace + ", or create a pool for the job.",
		}
	case q.bestFitting() == nil:
		return q.misfit()
	case q.Record == nil && !q.bestFitting().TakesWebhooks():
		return q.unassigned(q.bestFitting())
	case q.Record == nil:
		return q.webhookMissing()
	}
	return Diagnosis{
		Cause: Stalled, Message: fmt.Sprintf("Pool %s can no longer serve the job, which has yet to move to pool %s.", q.Record.Status.Pool, q.bestFitting().Name),
		Fix: "It moves when that pool has room.", Command: poolCommand("status", q.bestFitting()),
	}
}

// served tells whether score has counted a pool, or has not had the time to.
func (q *joinedJob) served(pool *placement.Pool) bool {
	return pool.Status.ObservedGeneration > 0 || pool.Generation == 0 || q.Now.Sub(pool.CreationTimestamp.Time) < podstate.Slow
}

func (q *joinedJob) seesNamespaceOf(key string) bool {
	return slices.ContainsFunc(q.index.Pools(), func(pool *placement.Pool) bool { return pool.Namespace == record.ParseRef(key).Namespace })
}

// webhookMissing is a job that GitHub has queued, that a pool fits, and that has no record.
func (q *joinedJob) webhookMissing() Diagnosis {
	pool := q.bestFitting()
	v := Diagnosis{
		Cause:   WebhookMissing,
		Message: fmt.Sprintf("The job's webhook never arrived: GitHub queued it %s ago and pool %s fits it, but startline has no record of it.", q.age(q.queuedAt()), pool.Name),
		Fix:     "Sweep will find the job by itself. To spare later jobs that wait, check the webhook and the services:", Command: doctorCommand,
	}
	if pool.CreationTimestamp.After(q.queuedAt()) {
		v.Message = fmt.Sprintf("The job was queued before pool %s existed, so its webhook was ignored.", pool.Name)
		v.Fix, v.Command = "None is needed: sweep will find the job by itself.", ""
	}
	if q.HooksKnown && len(q.Hooks) == 0 {
		v.Notes = append(v.Notes, "No webhook for Workflow jobs was found where the pool's credential can look.")
	}
	for _, hook := range q.Hooks {
		if lost, _ := hook.Lost(q.queuedAt()); !hook.Active {
			v.Notes = append(v.Notes, fmt.Sprintf("The webhook of %s to %s is switched off.", hook.Owner, hook.Host))
		} else if len(lost) > 0 {
			v.Notes = append(v.Notes, fmt.Sprintf("The webhook of %s to %s has lost %s since then; the last: %s",
				hook.Owner, hook.Host, count(len(lost), "event"), text.Sentence(lost[0].Outcome)))
		}
	}
	return v
}

// onlyURLKnown is a job of which only the URL is known.
func (q *joinedJob) onlyURLKnown() Diagnosis {
	if q.GitHubFault == nil {
		return q.outOfScope()
	}
	if wait, ok := errors.AsType[*github.WaitError](q.GitHubFault); ok {
		v := q.rateLimited(wait.Until)
		v.Notes = []string{"startline has no record of the job, and neither sweep nor this command can ask GitHub about it until then."}
		return v
	}
	known := "startline has no record of the job"
	if q.JobsHidden {
		known = "You may not read the jobs' records"
	}
	return Diagnosis{
		Cause: Unknown, Message: known + ", and GitHub could not be asked: " + text.Sentence(q.GitHubFault.Error()), Notes: q.describePools(),
		Fix: "Compare the job's runs-on with the pools' labels, or ask again with a working credential and the right to read it.",
	}
}

// describePools describes the pools that may be the job's, and that keep jobs waiting.
func (q *joinedJob) describePools() (notes []string) {
	for _, pool := range q.index.Pools() {
		switch problem := cmp.Or(q.Polling(pool.RunnerPool).Problem, overview.Problem(pool.RunnerPool)); {
		case !mayCover(pool, &q.Spec):
		case problem != nil:
			notes = append(notes, fmt.Sprintf("Pool %s is not ready: %s", pool.Name, problem.Message()))
		case pool.Status.Queued > 0:
			notes = append(notes, fmt.Sprintf("Pool %s has %s; its target: %s", pool.Name, count(int(pool.Status.Queued), "queued job"), text.Sentence(pool.Status.TargetReason)))
		}
	}
	return notes
}

func (q *joinedJob) afterStart() Diagnosis {
	name, conclusion := q.runnerName(), q.conclusion()
	if r := q.runner; r != nil {
		name = r.Name
		if (r.Failed() && r.Reason != record.Lingering || nodeSilent(r)) && conclusion != "success" {
			return q.died(r)
		}
	}
	switch {
	case q.state == webhook.InProgress && q.runner == nil && !record.IsTicket(name):
		return Diagnosis{Cause: Running, Message: fmt.Sprintf("The job is running on %q, which is not one of startline's runners.", name)}
	case q.state == webhook.InProgress:
		return Diagnosis{Cause: Running, Message: fmt.Sprintf("The job is running on %s.", name)}
	}
	ended := "The job has ended"
	if conclusion != "" {
		ended += " (" + conclusion + ")"
	}
	switch {
	case name == "":
		ended += " before any runner took it."
	case q.runner != nil && q.runner.ExitedAt.IsZero():
		ended += fmt.Sprintf("; its runner %s reported no trouble.", name)
	case q.runner != nil:
		ended += fmt.Sprintf(", and its runner %s exited normally.", name)
	case record.IsTicket(name):
		ended += fmt.Sprintf(" on runner %s, whose record was not found; that of a failed runner is kept for 24 hours.", name)
	default:
		ended += fmt.Sprintf(" on %q, which is not one of startline's runners.", name)
	}
	return Diagnosis{Cause: Finished, Message: ended}
}

func (q *joinedJob) conclusion() string {
	switch {
	case q.GitHub != nil && q.GitHub.Conclusion != "":
		return q.GitHub.Conclusion
	case q.Record != nil:
		return q.Record.Status.Conclusion
	}
	return ""
}

func (q *joinedJob) age(since time.Time) string {
	return duration.HumanDuration(max(q.Now.Sub(since), 0))
}

// until words a time to come, such as "14:05:00 UTC (in 3m)".
func (q *joinedJob) until(at time.Time) string {
	return fmt.Sprintf("%s (in %s)", at.Local().Format("15:04:05 MST"), duration.HumanDuration(max(at.Sub(q.Now), 0)))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func poolCommand(verb string, pool *placement.Pool) string {
	return fmt.Sprintf("startline %s -n %s %s", verb, pool.Namespace, pool.Name)
}

func editCommand(pool *placement.Pool) string {
	return fmt.Sprintf("kubectl edit -n %s slpool %s", pool.Namespace, pool.Name)
}
