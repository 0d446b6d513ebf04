package score

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/plan"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/kube"
)

// noteJobPod keeps the size of a job's pod in the pool's status, for quotas. A ConfigMap has no watch, so
// it is read for a new spec, and now and then while the pool wants runners.
func (s *Scorer) noteJobPod(ctx context.Context, p *plan.Plan, state *poolState) error {
	pool := p.Pool
	if pool == nil || pool.DeletionTimestamp != nil {
		return nil
	}
	spec, wanting := fmt.Sprint(pool.UID, " ", pool.Generation), len(p.Create)+p.Need.Queued+p.Need.Standby > 0 || p.Status.Problem != nil
	if state.jobPodOf == spec && (!wanting || s.Clock.Since(state.jobPodAt) < anchorTTL) {
		return nil
	}
	var jobPod *v1alpha1.JobPod
	if template := runnerpod.FindHookTemplate(pool.RunnerPool); template != nil {
		if template.Name != "" {
			source, err := kube.Find(ctx, s.Kube.ConfigMaps(pool.Namespace), template.Name)
			if err != nil && !apierrors.IsForbidden(err) {
				return fmt.Errorf("reading the hook template: %w", err)
			}
			if source != nil {
				template.Text = source.Data[template.Key]
			}
		}
		jobPod = runnerpod.ReadJobPod(template.Text)
	}
	if equality.Semantic.DeepEqual(jobPod, pool.Status.JobPod) {
		state.jobPodOf, state.jobPodAt = spec, s.Clock.Now()
		return nil
	}
	status := pool.Status
	status.JobPod = jobPod
	return cmp.Or(s.writeStatus(ctx, pool, status), errStale)
}
