package trace

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// Job is one row of a trace.
type Job struct {
	Arrival        time.Time
	Wait, Duration time.Duration
	Labels         []string
	// Run is unique to one attempt of one run. Name is the same in every run.
	Run, Name string
}

// jobOf reports false for a job that held no runner, or still does.
func jobOf(run rest.Run, job rest.AttemptedJob) (Job, bool) {
	arrival := cmp.Or(job.CreatedAt.Time, job.StartedAt.Time)
	neverStarted := job.Conclusion == "skipped" || job.Conclusion != "success" && job.RunnerName == "" && job.RunnerID == 0
	// A new attempt lists the jobs that it did not repeat, with their earlier start and end.
	carriedOver := job.Attempt > 1 && job.StartedAt.Before(arrival)
	if job.Status != webhook.Completed || neverStarted || carriedOver || job.StartedAt.IsZero() || job.CompletedAt.Before(job.StartedAt.Time) {
		return Job{}, false
	}
	return Job{
		Arrival: arrival, Wait: max(job.StartedAt.Sub(arrival), 0), Duration: max(job.CompletedAt.Sub(job.StartedAt.Time), time.Second),
		Labels: job.Labels, Run: fmt.Sprint(run.ID*attemptsPerRun + min(max(job.Attempt, 1), attemptsPerRun-1)),
		Name: run.Repository.Name + "/" + cmp.Or(job.Workflow, run.Workflow) + "/" + job.Name,
	}, true
}

// attemptsPerRun makes one number of a run's id and its attempt. GitHub allows 50 attempts after the first.
const attemptsPerRun = 100

// Has tells whether the job asks for all of the labels, in any letter case.
func (j Job) Has(labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool {
		return !slices.ContainsFunc(j.Labels, func(own string) bool { return strings.EqualFold(own, strings.TrimSpace(label)) })
	})
}

// WriteCSV sorts the jobs by arrival, and writes them.
func WriteCSV(w io.Writer, jobs []Job) error {
	slices.SortFunc(jobs, func(a, b Job) int {
		return cmp.Or(a.Arrival.Compare(b.Arrival), cmp.Compare(a.Run, b.Run), cmp.Compare(a.Name, b.Name))
	})
	rows := [][]string{{"arrival", "duration", "label", "run", "job", "wait"}}
	for _, j := range jobs {
		rows = append(rows, []string{
			j.Arrival.UTC().Format(time.RFC3339), fmt.Sprint(int64(j.Duration.Seconds())), text.Cell(strings.Join(j.Labels, ",")),
			j.Run, text.Cell(j.Name), fmt.Sprint(int64(j.Wait.Seconds())),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
