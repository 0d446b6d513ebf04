package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
)

// fewNodes are read one by one, which spares a large cluster the listing of all its nodes.
const fewNodes = 50

// syncBudgets restores the PodDisruptionBudgets that score made, if they have been changed or deleted.
func (s *Sweeper) syncBudgets(ctx context.Context, pools []*v1alpha1.RunnerPool) error {
	return batch.Each(ctx, parallel, pools, func(pool *v1alpha1.RunnerPool) error {
		if pool.Status.Anchor == "" || pool.DeletionTimestamp != nil {
			return nil
		}
		return s.Kube.SyncDisruptionBudget(ctx, pool)
	})
}

// leaveDrainedNodes retires the idle runners whose nodes are being drained, since they cannot be evicted.
// reap deregisters each first, so one that has just got a job stays.
func (s *Sweeper) leaveDrainedNodes(ctx context.Context, runners []*record.Runner) error {
	idle := slices.DeleteFunc(slices.Clone(runners), func(r *record.Runner) bool { return r.Phase != v1alpha1.RunnerIdle || r.Node == "" })
	draining, err := s.drainingNodes(ctx, idle)
	idle = slices.DeleteFunc(idle, func(r *record.Runner) bool { return !draining[r.Node] })
	return errors.Join(err, batch.Each(ctx, parallel, idle, func(runner *record.Runner) error {
		stored, err := s.Kube.ChangeRunner(ctx, runner, func(r *record.Runner) bool {
			return r.Phase == v1alpha1.RunnerIdle && r.Retire(record.NodeDrained, "its node is being drained", s.Clock.Now())
		})
		if stored == nil || !stored.Ending() {
			return err
		}
		logging.FromContext(ctx).Infow("an idle runner leaves a node that is being drained", "runner", runner.Name, "node", runner.Node)
		return errors.Join(s.Emit(ctx, events.RunnerRetired, runner.Ref()), s.Emit(ctx, events.PoolDue, runner.PoolRef()))
	}))
}

func (s *Sweeper) drainingNodes(ctx context.Context, runners []*record.Runner) (map[string]bool, error) {
	draining := map[string]bool{}
	for _, runner := range runners {
		draining[runner.Node] = false
	}
	if len(draining) > fewNodes {
		return draining, kube.Each(ctx, s.Kube.Nodes(), "", func(node *corev1.Node) { draining[node.Name] = podstate.Draining(node) })
	}
	for name := range draining {
		node, err := kube.Find(ctx, s.Kube.Nodes(), name)
		if err != nil {
			return draining, fmt.Errorf("reading node %s: %w", name, err)
		}
		draining[name] = node != nil && podstate.Draining(node)
	}
	return draining, nil
}
