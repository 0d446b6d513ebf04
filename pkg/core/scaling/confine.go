package scaling

import (
	"slices"

	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
)

// retireUnconfined removes the runners that could take a job from outside spec.repositories.
// It does not wait for their successors, which may never start.
func (c *count) retireUnconfined() {
	if len(c.Pool.Spec.Repositories) == 0 {
		return
	}
	unconfined := func(r *record.Runner) bool {
		if r.RegisteredAt.IsZero() || !placement.NotConfined(c.Pool) && (r.Revision == "" || runnerpod.Confined(r.Revision)) {
			return false
		}
		c.retire(r, record.Replaced, "it could take jobs from outside spec.repositories")
		return true
	}
	c.runners.free = slices.DeleteFunc(c.runners.free, unconfined)
	c.runners.outdated = slices.DeleteFunc(c.runners.outdated, unconfined)
}
