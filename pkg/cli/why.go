package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"startline.dev/startline/pkg/cli/explain"
)

// whyOutput has the same shape for a job and for a run.
type whyOutput struct {
	Jobs []explain.Report `json:"jobs"`
}

func newWhyCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job is still queued, or why it died",
		Long: `Print a job's timeline, the cause of its wait or its death, and the fix.

JOB is a job's URL, a run's URL or an id. GitHub is asked too, with the pools'
credentials, if you may read them. The exit code is 1 if a job is held up or has
died, and 0 if it is starting, running or finished.`,
		Example: `  startline why https://github.com/acme/web/actions/runs/123/job/456
  startline why 456 -o json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query, err := explain.ParseQuery(args[0])
		if err != nil {
			return err
		}
		cluster, err := flags.cluster(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		ctx, cancel := answerContext(cmd)
		defer cancel()
		facts, err := explain.Gather(ctx, cluster, githubClients(cluster), query, time.Now())
		if err != nil {
			return err
		}
		reports := explain.Explain(facts)
		heldUp := slices.ContainsFunc(reports, func(r explain.Report) bool { return r.Cause.Problem() })
		return format.answer(cmd, whyOutput{reports}, !heldUp, func(p *page) { p.reports(reports) })
	}
	return cmd
}

// reports lists a run's jobs, and then explains one job for each cause and pool.
func (p *page) reports(reports []explain.Report) {
	if len(reports) == 1 {
		p.report(reports[0])
		return
	}
	const idWidth, layout = 14, "%-13s%-24s%s"
	p.row(plain, "JOB", idWidth, fmt.Sprintf(layout, "STATE", "CAUSE", "NAME"))
	for _, r := range reports {
		id := fmt.Sprint(r.Job.ID)
		if r.Job.ID == 0 {
			id = "-"
		}
		p.row(causeStyle(r.Cause), id, idWidth, fmt.Sprintf(layout, r.State, r.Cause, r.Job.Name))
	}
	explained := map[[2]string]bool{}
	for _, r := range reports {
		if kind := [2]string{string(r.Cause), r.Pool}; r.Cause.Problem() && (!explained[kind] || r.Cause == explain.RunnerDied) {
			explained[kind] = true
			p.blank()
			p.report(r)
		}
	}
}

func (p *page) report(r explain.Report) {
	title := fmt.Sprint("Job ", r.Job.ID)
	if r.Job.ID == 0 {
		title = fmt.Sprint("Run ", r.Job.RunID)
	}
	if names := slices.DeleteFunc([]string{r.Job.Repository, r.Job.Workflow, r.Job.Name}, func(s string) bool { return s == "" }); len(names) > 0 {
		title += ": " + strings.Join(names, " > ")
	}
	p.paragraph(plain, "", bold, title)
	p.blank()
	if slices.ContainsFunc(r.Timeline, func(s explain.Stage) bool { return !s.At.IsZero() }) {
		p.timeline(r.Timeline)
		p.blank()
	}
	p.paragraph(causeStyle(r.Cause), "Cause  ", plain, r.Message)
	p.paragraph(bold, "Fix    ", plain, r.Fix)
	p.command(len("Fix    "), r.Command)
	for _, note := range r.Notes {
		p.paragraph(faint, "Note   ", plain, note)
	}
	p.crash(r.LastCrash)
}

// timeline counts from the first stage that has a time. A standby runner's stages come before it.
func (p *page) timeline(stages []explain.Stage) {
	start := stages[slices.IndexFunc(stages, func(s explain.Stage) bool { return !s.At.IsZero() })].At
	for _, stage := range stages {
		when, offset := "-", ""
		if !stage.At.IsZero() {
			when = stage.At.Local().Format(time.TimeOnly)
			if since := stage.At.Sub(start).Truncate(time.Second); since < 0 {
				offset = "-" + duration.HumanDuration(-since)
			} else {
				offset = "+" + duration.HumanDuration(since)
			}
		}
		label := fmt.Sprintf("  %-13s%-9s%7s  ", stage.Name, when, offset)
		if strings.TrimSpace(stage.Detail) == "" {
			p.row(plain, "", 0, label)
		}
		p.paragraph(plain, label, plain, stage.Detail)
	}
}

func causeStyle(cause explain.Cause) style {
	if cause.Problem() {
		return red
	}
	return green
}
