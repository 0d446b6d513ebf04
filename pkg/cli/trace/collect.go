// Package trace reads past jobs from GitHub, and writes them as the CSV that simulate replays.
package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	// parallelCalls keeps well under the 100 calls at once, and near the 900 a minute, that GitHub allows.
	parallelCalls = 4
	// reservedShare of the hourly quota, a tenth, is left to the token's other users.
	reservedShare = 10
	attempts      = 4
	reportEvery   = 2 * time.Second
)

// Collector reads the jobs of one repository or organisation.
type Collector struct {
	Client *rest.Client
	Clock  clock.Clock
	// Since is the creation of the oldest run to read.
	Since time.Time
	// Report gets a line of progress at a time.
	Report func(line string)

	mu                      sync.Mutex
	jobs                    []Job
	runsFound, runsRead     int
	reportedAt, announcedTo time.Time
	unreadable              int
}

// Collect gives the jobs that ran to their end. With an error, it gives those that it has read.
func (c *Collector) Collect(ctx context.Context) ([]Job, error) {
	until := c.Clock.Now()
	repositories, err := c.repositories(ctx)
	if err != nil {
		return nil, err
	}
	c.Report(fmt.Sprintf("listing the runs of %s since %s", count(len(repositories), "repository", "repositories"), c.Since.UTC().Format(time.RFC3339)))
	var runs []rest.Run
	err = each(ctx, repositories, func(ctx context.Context, repository string) error {
		found, err := c.runs(ctx, repository, until)
		c.mu.Lock()
		defer c.mu.Unlock()
		if github.Unavailable(err) && c.Client.Scope.Repository == "" {
			c.unreadable++
			c.Report(fmt.Sprintf("left out %s: the token may not read its runs", repository))
			return nil
		}
		runs, c.runsFound = append(runs, found...), c.runsFound+len(found)
		c.progress("found %d runs so far", c.runsFound)
		return err
	})
	if err == nil && c.unreadable > 0 && c.unreadable == len(repositories) {
		err = errors.New("the token may read the runs of no repository; it needs the permission Actions: read")
	}
	if err != nil {
		return nil, err
	}
	c.Report(fmt.Sprintf("reading %s, at one call each", count(len(runs), "run", "runs")))
	// The newest come first, so that a trace that is cut short is only shorter, and has no gaps.
	slices.SortFunc(runs, func(a, b rest.Run) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
	err = each(ctx, runs, c.readRun)
	return c.jobs, err
}

func (c *Collector) repositories(ctx context.Context) (names []string, err error) {
	if scope := c.Client.Scope; scope.Repository != "" {
		return []string{scope.Owner + "/" + scope.Repository}, nil
	}
	for number, more := 1, true; more && err == nil; number++ {
		var listed []rest.Repository
		err = c.call(ctx, func() (err error) {
			listed, more, err = c.Client.Repositories(ctx, "full_name", number)
			return err
		})
		// One that nobody has pushed to may still have scheduled runs, unless it is archived.
		for _, r := range listed {
			if rest.ValidRepository(r.Name) && (!r.Archived || r.PushedAt.After(c.Since)) {
				names = append(names, r.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// runs asks again for an earlier span wherever GitHub cuts a listing off.
func (c *Collector) runs(ctx context.Context, repository string, until time.Time) (runs []rest.Run, err error) {
	seen := map[int64]bool{}
	for number := 1; ; number++ {
		var listed []rest.Run
		var more, cutOff bool
		err = c.call(ctx, func() (err error) {
			listed, more, cutOff, err = c.Client.RunsCreated(ctx, repository, c.Since, until, number)
			return err
		})
		for _, run := range listed {
			if !seen[run.ID] {
				run.Repository.Name = repository
				seen[run.ID], runs = true, append(runs, run)
			}
		}
		if err != nil || !more && !cutOff {
			return runs, err
		}
		if cutOff {
			oldest := listed[len(listed)-1].CreatedAt
			if !oldest.Before(until.Truncate(time.Second)) {
				oldest = until.Add(-time.Second)
				c.mu.Lock()
				c.Report(fmt.Sprintf("left out some runs of %s: GitHub lists only 1,000 of one second", repository))
				c.mu.Unlock()
			}
			if until, number = oldest, 0; until.Before(c.Since) {
				return runs, nil
			}
		}
	}
}

func (c *Collector) readRun(ctx context.Context, run rest.Run) error {
	var jobs []Job
	for number, more := 1, true; more; number++ {
		var listed []rest.AttemptedJob
		err := c.call(ctx, func() (err error) {
			listed, more, err = c.Client.AllAttempts(ctx, run.Repository.Name, run.ID, number)
			return err
		})
		// A run that is not found has been deleted since it was listed.
		if err != nil && !github.NotFound(err) {
			return err
		}
		for _, job := range listed {
			if row, ran := jobOf(run, job); ran {
				jobs = append(jobs, row)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs, c.runsRead = append(c.jobs, jobs...), c.runsRead+1
	c.progress("read %d of %d runs, %d jobs", c.runsRead, c.runsFound, len(c.jobs))
	return nil
}

// call waits out rate limits, and repeats a call that failed for a temporary cause.
func (c *Collector) call(ctx context.Context, do func() error) error {
	for failures := 0; ; {
		if quota := c.Client.Quota(); quota.Remaining < quota.Limit/reservedShare {
			c.waitUntil(ctx, quota.Reset, "the rest of the token's hourly quota is left to its other users")
		}
		err := do()
		wait, limited := errors.AsType[*github.WaitError](err)
		switch failures++; {
		case ctx.Err() != nil:
			return ctx.Err()
		case limited:
			failures = 0
			c.waitUntil(ctx, wait.Until, "GitHub's rate limit is spent")
		case err == nil || github.Refused(err) != nil || github.Unavailable(err) || failures == attempts:
			return err
		default:
			c.sleep(ctx, time.Second<<(failures-1))
		}
	}
}

func (c *Collector) waitUntil(ctx context.Context, until time.Time, why string) {
	left := until.Sub(c.Clock.Now())
	if left <= 0 {
		return
	}
	c.mu.Lock()
	if until.After(c.announcedTo) {
		c.announcedTo = until
		c.Report(fmt.Sprintf("waiting %s: %s; Ctrl-C writes what was read", left.Round(time.Second), why))
	}
	c.mu.Unlock()
	c.sleep(ctx, until.Sub(c.Clock.Now()))
}

func (c *Collector) sleep(ctx context.Context, d time.Duration) {
	timer := c.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-ctx.Done():
	}
}

// progress is called with the lock held.
func (c *Collector) progress(format string, args ...any) {
	if now := c.Clock.Now(); now.Sub(c.reportedAt) >= reportEvery {
		c.reportedAt = now
		c.Report(text.Line(fmt.Sprintf(format, args...)))
	}
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
