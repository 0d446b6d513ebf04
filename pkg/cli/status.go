package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	watchInterval = 2 * time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusOutput struct {
	Pools []overview.Pool `json:"pools"`
}

type statusCommand struct {
	cluster *overview.Cluster
	// pool is empty for all.
	pool   string
	watch  bool
	format *outputFormat
}

func newStatusCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [POOL]",
		Short: "Show the pools, or one pool's runners and jobs",
		Long: `Show each pool's jobs and runners, its target and the reason for it, the limits
in force, and how long the jobs that started in the last 15 minutes had waited.
For one pool, also list its runners and their jobs.`,
		Example: `  startline status
  startline status linux --watch`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: flags.completePools,
	}
	c := &statusCommand{format: addOutputFlag(cmd)}
	cmd.Flags().BoolVarP(&c.watch, "watch", "w", false, "print again whenever something changes")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if c.cluster, err = flags.cluster(cmd.ErrOrStderr()); err != nil {
			return err
		}
		if len(args) > 0 {
			c.pool = args[0]
		}
		return c.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

// run outlasts a failed read while it watches, once one has worked.
func (c *statusCommand) run(ctx context.Context, out, errOut io.Writer) error {
	redraw := c.watch && isTerminal(out) && !c.format.structured()
	var shown []overview.Pool
	for first := true; first || c.watch && bus.Sleep(ctx, clock.RealClock{}, watchInterval); first = false {
		pools, now, err := c.read(ctx)
		switch {
		case err != nil && first:
			return err
		case err != nil && ctx.Err() == nil:
			_, err = fmt.Fprintln(errOut, "error:", err)
		case err != nil:
			return nil
		case first || redraw || !reflect.DeepEqual(pools, shown):
			shown = pools
			err = c.print(newPage(out), pools, now, first, redraw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *statusCommand) read(ctx context.Context) ([]overview.Pool, time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	records, err := c.cluster.Read(ctx, time.Now())
	if err != nil {
		return nil, time.Time{}, err
	}
	if c.pool != "" {
		pool, err := overview.Find(records.Pools, c.pool)
		if err != nil {
			return nil, time.Time{}, err
		}
		summary := records.Summarise(pool)
		summary.Runners = records.LiveRunners(pool)
		return []overview.Pool{summary}, records.Now, nil
	}
	pools := make([]overview.Pool, len(records.Pools))
	for i, pool := range records.Pools {
		pools[i] = records.Summarise(pool)
	}
	return pools, records.Now, nil
}

func (c *statusCommand) print(p *page, pools []overview.Pool, now time.Time, first, redraw bool) error {
	switch {
	case redraw:
		p.WriteString(clearScreen)
	case !first && *c.format == formatYAML:
		p.WriteString("---\n")
	case !first && !c.format.structured():
		p.blank()
	}
	switch {
	case c.format.structured():
		if err := c.format.print(p, statusOutput{pools}); err != nil {
			return err
		}
	case len(pools) == 0:
		p.paragraph(plain, "", plain, "No pools found in "+cmp.Or(c.cluster.Namespace, "any namespace")+".")
	default:
		p.pools(pools)
		p.runners(pools[0].Runners, now)
		p.unmatched(pools, now)
	}
	return p.flush()
}

func (p *page) pools(pools []overview.Pool) {
	const nameWidth, layout = 16, "%8v%10v%6v%6v%8v%5v%6v%7v%7v"
	several := slices.ContainsFunc(pools, func(pool overview.Pool) bool { return pool.Namespace != pools[0].Namespace })
	p.row(plain, "POOL", nameWidth, fmt.Sprintf(layout, "QUEUED", "STARTING", "IDLE", "BUSY", "TARGET", "MIN", "MAX", "P50", "P95"))
	for _, pool := range pools {
		name, p50, p95 := pool.Name, "-", "-"
		if several {
			name = pool.Namespace + "/" + name
		}
		if pool.Wait != nil {
			p50, p95 = shortWait(pool.Wait.P50), shortWait(pool.Wait.P95)
		}
		p.row(bold, name, nameWidth, fmt.Sprintf(layout, pool.Queued, pool.Starting, pool.Idle, pool.Busy, pool.Target, pool.MinRunners, pool.MaxRunners, p50, p95))
		p.paragraph(faint, "  target: ", faint, pool.TargetReason)
		if !pool.Ready {
			p.paragraph(yellow, "  "+pool.Reason+": ", plain, pool.Message)
		}
		p.crash(pool.LastCrash)
	}
}

// unmatched shows the oldest job with each set of labels.
func (p *page) unmatched(pools []overview.Pool, now time.Time) {
	shown := map[string]bool{}
	for _, pool := range pools {
		for _, job := range pool.UnmatchedJobs {
			if shown[job.Labels] {
				continue
			}
			shown[job.Labels] = true
			p.blank()
			p.paragraph(yellow, "No pool fits: ", plain, fmt.Sprintf("a job of %s has waited %s for %s", job.Repository, duration.HumanDuration(max(now.Sub(job.Since.Time), 0)), job.Labels))
			p.command(len("No pool fits: "), fmt.Sprint("startline why ", job.ID))
		}
	}
}

func shortWait(seconds float64) string {
	if seconds < 10 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return duration.HumanDuration(time.Duration(seconds * float64(time.Second)))
}

func (p *page) runners(runners []overview.Runner, now time.Time) {
	if len(runners) == 0 {
		return
	}
	const widestName, layout = 30, "  %-11s%-7s%s"
	nameWidth := 0
	for _, runner := range runners {
		nameWidth = min(max(nameWidth, len(runner.Name)), widestName)
	}
	p.blank()
	p.row(plain, "RUNNER", nameWidth, fmt.Sprintf(layout, "PHASE", "AGE", "JOB"))
	for _, runner := range runners {
		doing := cmp.Or(runner.Record, "-")
		if job := runner.Job; job != nil {
			doing = fmt.Sprintf("%d %s > %s", job.ID, job.Repository, job.Name)
		}
		p.row(plain, runner.Name, nameWidth, fmt.Sprintf(layout, runner.Phase, duration.HumanDuration(now.Sub(runner.RequestedAt)), doing))
		if runner.Reason != "" {
			p.paragraph(yellow, "  "+runner.Reason+": ", plain, runner.Message)
		}
	}
}
