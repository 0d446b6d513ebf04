package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/runtime/bus"
)

const drainInterval = time.Second

// pauser sets spec.paused on the pools that a command names.
type pauser struct {
	flags *clusterFlags
	all   bool

	cluster *overview.Cluster
	pools   []*v1alpha1.RunnerPool
}

func newPauser(flags *clusterFlags, cmd *cobra.Command) *pauser {
	p := &pauser{flags: flags}
	cmd.ValidArgsFunction = flags.completePools
	cmd.Flags().BoolVar(&p.all, "all", false, "every pool, or with -n those of one namespace")
	return p
}

func newPauseCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause POOL...",
		Short: "Stop pools from starting runners",
		Long: `Set spec.paused. Running jobs finish, idle runners are removed, and queued jobs
wait or move to another pool that fits them.`,
		Example: "  startline pause linux",
	}
	p := newPauser(flags, cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error { return p.set(cmd, names, true) }
	return cmd
}

func newResumeCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "resume POOL...", Short: "Let paused pools start runners again", Example: "  startline resume linux"}
	p := newPauser(flags, cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error { return p.set(cmd, names, false) }
	return cmd
}

func newDrainCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain POOL...",
		Short: "Pause pools, and see their runners go",
		Long: `Pause pools, and say how many runners they have left. No job is ended.

With --wait, print progress until none is left. The exit code is 1 if --timeout
passes first. Either way the pools stay paused until you resume them.`,
		Example: "  startline drain linux --wait --timeout 1h",
	}
	p := newPauser(flags, cmd)
	wait := cmd.Flags().Bool("wait", false, "wait until the pools have no runners")
	timeout := cmd.Flags().Duration("timeout", 0, "how long to wait; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *timeout < 0 || *timeout > 0 && !*wait {
			return errors.New("--timeout needs --wait, and cannot be negative")
		}
		if err := p.set(cmd, names, true); err != nil {
			return err
		}
		return p.follow(cmd.Context(), newPage(cmd.OutOrStdout()), *wait, *timeout)
	}
	return cmd
}

// set changes no pool unless every name is known.
func (p *pauser) set(cmd *cobra.Command, names []string, paused bool) error {
	ctx, cancel := answerContext(cmd)
	defer cancel()
	if err := p.choose(ctx, names, cmd.ErrOrStderr()); err != nil {
		return err
	}
	out := newPage(cmd.OutOrStdout())
	for _, pool := range p.pools {
		outcome := map[bool]string{true: "paused", false: "resumed"}[paused]
		if pool.Spec.Paused == paused {
			outcome = map[bool]string{true: "is paused already", false: "is not paused"}[paused]
		} else if err := p.cluster.SetPaused(ctx, pool, paused); err != nil {
			return err
		}
		out.paragraph(plain, "", plain, fmt.Sprintf("pool %s/%s %s", pool.Namespace, pool.Name, outcome))
		if err := out.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pauser) choose(ctx context.Context, names []string, notes io.Writer) (err error) {
	if p.all == (len(names) > 0) {
		return errors.New("name the pools, or give --all")
	}
	if p.cluster, err = p.flags.cluster(notes); err != nil {
		return err
	}
	pools, err := p.cluster.Pools(ctx)
	switch {
	case err != nil:
		return err
	case len(pools) == 0:
		return errors.New("no pools were found; check --context and -n")
	case p.all:
		p.pools = pools
	}
	for _, name := range names {
		pool, err := overview.Find(pools, name)
		if err != nil {
			return err
		}
		if !slices.Contains(p.pools, pool) {
			p.pools = append(p.pools, pool)
		}
	}
	return nil
}

// follow prints a line whenever a pool's progress changes. While it waits, it outlasts a failed read.
func (p *pauser) follow(ctx context.Context, out *page, wait bool, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	shown := map[*v1alpha1.RunnerPool]string{}
	for {
		done := true
		for _, pool := range p.pools {
			drain, err := p.read(ctx, pool)
			progress := describeDrain(drain)
			switch {
			case err == nil:
			// Rights that were never there will not come; later, a restarting API server refuses for a moment.
			case !wait, errors.Is(err, overview.ErrResumed), apierrors.IsForbidden(err) && shown[pool] == "":
				return errors.Join(out.flush(), err)
			case ctx.Err() != nil:
				progress = shown[pool]
			default:
				progress = "cannot be read just now: " + err.Error()
			}
			done = done && err == nil && drain.Done()
			if progress != shown[pool] {
				shown[pool] = progress
				out.paragraph(faint, time.Now().Format(time.TimeOnly)+"  ", plain, pool.Name+": "+progress)
			}
		}
		if err := out.flush(); err != nil || done || !wait {
			return err
		}
		if timeout > 0 && time.Now().After(deadline) || !bus.Sleep(ctx, clock.RealClock{}, drainInterval) {
			out.paragraph(plain, "", red, "Stopped waiting before the last runner had gone. The pause stays in force.")
			return errors.Join(out.flush(), errProblem)
		}
	}
}

func (p *pauser) read(ctx context.Context, pool *v1alpha1.RunnerPool) (overview.Drain, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return p.cluster.Drain(ctx, pool)
}

func describeDrain(drain overview.Drain) string {
	switch {
	case drain.Done():
		return "drained"
	case drain.Busy+drain.Other == 0:
		return "waiting for startline to notice the pause"
	}
	return fmt.Sprintf("%d busy, %d to be removed", drain.Busy, drain.Other)
}
