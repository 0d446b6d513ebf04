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

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	watchInterval = 2 * time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusOutput struct {
	Pools  []overview.Pool  `json:"pools"`
	Quotas []overview.Quota `json:"quotas,omitempty"`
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
Then show who holds the room in their RunnerQuotas. For one pool, also list its
runners and their jobs.`,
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
	var shown statusOutput
	for first := true; first || c.watch && bus.Sleep(ctx, clock.RealClock{}, watchInterval); first = false {
		status, now, err := c.read(ctx)
		switch {
		case err != nil && first:
			return err
		case err != nil && ctx.Err() == nil:
			_, err = fmt.Fprintln(errOut, "error:", err)
		case err != nil:
			return nil
		case first || redraw || !reflect.DeepEqual(status, shown):
			shown = status
			err = c.print(newPage(out), status, now, first, redraw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *statusCommand) read(ctx context.Context) (status statusOutput, now time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	records, err := c.cluster.Read(ctx, time.Now())
	if err != nil {
		return status, now, err
	}
	pools := records.Pools
	if c.pool != "" {
		pool, err := overview.Find(pools, c.pool)
		if err != nil {
			return status, now, err
		}
		pools = []*v1alpha1.RunnerPool{pool}
	}
	status.Pools = make([]overview.Pool, len(pools))
	for i, pool := range pools {
		if status.Pools[i] = records.Summarise(pool); c.pool != "" {
			status.Pools[i].Runners = records.LiveRunners(pool)
		}
	}
	quotas, err := c.cluster.Quotas(ctx)
	status.Quotas = overview.SummariseQuotas(quotas, pools)
	return status, records.Now, err
}

func (c *statusCommand) print(p *page, status statusOutput, now time.Time, first, redraw bool) error {
	pools := status.Pools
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
		if err := c.format.print(p, status); err != nil {
			return err
		}
	case len(pools) == 0:
		p.paragraph(plain, "", plain, "No pools found in "+cmp.Or(c.cluster.Namespace, "any namespace")+".")
	default:
		p.pools(pools)
		p.quotas(status.Quotas)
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
		if pool.ScaleSet != nil {
			p.paragraph(faint, "  scale set: ", faint, describeScaleSet(pool.ScaleSet))
		}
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

func (p *page) quotas(quotas []overview.Quota) {
	const nameWidth, layout = 16, "%8v  %s"
	for _, quota := range quotas {
		p.blank()
		use := quota.Usage
		if quota.Next != "" {
			use += "; next is " + quota.Next
		}
		p.paragraph(bold, "Quota "+quota.Name+": ", plain, use)
		p.row(plain, "SHARE", nameWidth, fmt.Sprintf(layout, "WAITING", "USED OF ITS FAIR PART"))
		for _, share := range quota.Shares {
			p.row(plain, share.Name, nameWidth, fmt.Sprintf(layout, share.Waiting, overview.DescribeUse(share)))
		}
	}
}

func describeScaleSet(set *overview.ScaleSet) string {
	if set.ID == 0 {
		return set.Name + ", not held yet"
	}
	described := fmt.Sprintf("%s (id %d); GitHub has assigned %d of at most %d jobs", set.Name, set.ID, set.Assigned, set.Capacity)
	if set.Phantoms > 0 {
		described += fmt.Sprintf(", and never hands out %d of them", set.Phantoms)
	}
	if len(set.Draining) > 0 {
		described += fmt.Sprintf("; earlier sets that drain: %d", len(set.Draining))
	}
	return described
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
			if job.ID == 0 {
				doing = fmt.Sprintf("run %d %s > %s", job.RunID, job.Repository, job.Name)
			}
		}
		p.row(plain, runner.Name, nameWidth, fmt.Sprintf(layout, runner.Phase, duration.HumanDuration(now.Sub(runner.RequestedAt)), doing))
		if runner.Reason != "" {
			p.paragraph(yellow, "  "+runner.Reason+": ", plain, runner.Message)
		}
	}
}
