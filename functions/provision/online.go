package provision

import (
	"context"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
)

// checkOnline stores how GitHub lists a runner that is slow to connect. A failure is worth no retry:
// sweep lists the runner within a minute.
func (p *Provisioner) checkOnline(ctx context.Context, runner *record.Runner) {
	pool := p.pools[runner.Namespace].Get(runner.Pool)
	if pool == nil {
		return
	}
	// sweep goes by the REST API for a scale set's runners too, and the two must agree.
	target := github.TargetOf(pool)
	target.ScaleSet = false
	listed, err := p.runnersFor(target).Runner(ctx, target, runner.GitHubID)
	if listed != nil {
		err = p.changeAndCount(ctx, runner, func(r *record.Runner, now time.Time) bool {
			if !r.Connecting() {
				return false
			}
			if r.Sight(listed.Online, listed.Busy, now); r.Connecting() {
				r.ConnectError = "GitHub lists it as offline"
			}
			return true
		})
	}
	if err != nil {
		logging.FromContext(ctx).Warnw("whether a runner is online is left to sweep", "error", err)
	}
}
