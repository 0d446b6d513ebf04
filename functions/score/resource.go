package score

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
	"startline.dev/startline/pkg/runtime/logs"
)

// Resource is what score reads of an ApiServerSource's data: a pod's state, or the metadata of a pool or a quota.
type Resource struct {
	Kind     string            `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
	Status corev1.PodStatus `json:"status"`
}

// Resource handles the news of a runner pod, a pool or a quota.
func (s *Scorer) Resource(ctx context.Context, resource Resource) error {
	about := bus.Received(ctx)
	kind, deleted := cmp.Or(resource.Kind, about.Kind), about.Type == events.ResourceDeleted
	ref := events.Ref{Namespace: resource.Metadata.Namespace, Name: resource.Metadata.Name}
	if kind != "Pod" && kind != "RunnerPool" && kind != "RunnerQuota" {
		return bus.Bad("kind must be Pod, RunnerPool or RunnerQuota")
	}
	if err := cmp.Or(bus.CheckName("metadata.name", ref.Name), bus.CheckName("metadata.namespace", ref.Namespace)); err != nil {
		return err
	}
	if kind == "RunnerQuota" && ref.Namespace != s.SystemNamespace || kind != "RunnerQuota" && s.cache.pools[ref.Namespace] == nil {
		return nil
	}
	if err := s.Synced(ctx); err != nil {
		return err
	}
	switch kind {
	case "RunnerQuota":
		awaitBriefly(ctx, s.cache.quotas, resource.Metadata.ResourceVersion)
		return s.quotaChanged(ctx, ref.Name)
	case "RunnerPool":
		// It counts even after the pool's own status write, which is cheap and writes nothing: a process
		// that has just started cannot tell that event from one about a new spec.
		awaitBriefly(ctx, s.cache.pools[ref.Namespace], resource.Metadata.ResourceVersion)
		return s.count(logs.About(ctx, "pool", ref.String()), ref, false)
	}
	if !record.IsTicket(ref.Name) {
		return nil
	}
	last := podstate.Essence(&corev1.Pod{ObjectMeta: resource.Metadata, Spec: corev1.PodSpec{NodeName: resource.Spec.NodeName}, Status: resource.Status})
	return s.podChanged(logs.About(ctx, "runner", ref.Name), ref, last, deleted)
}

// awaitBriefly waits for the version that an event names, which may be forged.
func awaitBriefly(ctx context.Context, cache anyCache, version string) {
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = cache.WaitFor(brief, version)
}

// podChanged takes the event's pod as a hint: most need no call at all.
func (s *Scorer) podChanged(ctx context.Context, ref events.Ref, last *corev1.Pod, deleted bool) error {
	hint := last
	if deleted {
		hint = nil
	}
	now := s.Clock.Now()
	state := podstate.Read(hint, now)
	runner := s.cache.runners[ref.Namespace].Get(ref.Name)
	// A pod that got as far as that has a later record than Requested, so the watch may lag.
	if runner == nil || runner.Phase == v1alpha1.RunnerRequested && (state.Running || state.Ended) {
		var err error
		if runner, err = s.Kube.FindRunner(ctx, ref); err != nil {
			return err
		}
	}
	reaction := podstate.React(runner, hint, now)
	if reaction.Resend != "" {
		return s.Emit(ctx, reaction.Resend, ref)
	}
	ctx = logs.About(ctx, "pool", runner.PoolRef().String(), "job", runner.Job)
	if reaction.Observe {
		if err := s.observe(ctx, runner, last); err != nil {
			return err
		}
	}
	if reaction.Wake {
		return s.wakeOnSecret(ctx, ref)
	}
	return nil
}

// observe brings a record in line with the pod that the API server has. If that is gone, only last, the
// event's pod, and the node can tell who removed it.
func (s *Scorer) observe(ctx context.Context, runner *record.Runner, last *corev1.Pod) error {
	pod, err := kube.Find(ctx, s.Kube.Pods(runner.Namespace), runner.Name)
	if err != nil {
		return fmt.Errorf("reading the pod: %w", err)
	}
	var nodeLost bool
	if pod == nil && podstate.MayBeInterrupted(runner) && !runner.Ending() {
		nodeLost = s.nodeLost(ctx, cmp.Or(runner.Node, last.Spec.NodeName))
	}
	now, before, stored := s.Clock.Now(), runner.Phase, false
	runner, err = s.changeRunner(ctx, runner, func(r *record.Runner) bool {
		noted := pod == nil && podstate.NoteVanished(r, last, nodeLost, now)
		stored = podstate.Observe(r, pod, now) || noted
		return stored
	})
	if runner == nil {
		return err
	}
	if runner.Phase != before {
		logging.FromContext(logs.With(ctx, "job", runner.Job)).Infow("a runner's pod changed", "phase", runner.Phase, "reason", runner.Reason)
	}
	// Every standalone replica hears of every pod. If each told reap, each would call GitHub.
	_, standalone := s.Sink.(*bus.Local)
	if runner.Phase == v1alpha1.RunnerRetiring && (stored || !standalone) {
		if err := s.announce(ctx, events.RunnerRetired, runner); err != nil {
			return err
		}
	}
	return s.count(ctx, runner.PoolRef(), false)
}

// nodeLost is false if the node cannot be read, which is no reason to hold a runner's slot.
func (s *Scorer) nodeLost(ctx context.Context, name string) bool {
	if name == "" {
		return false
	}
	node, err := kube.Find(ctx, s.Kube.Nodes(), name)
	if err != nil {
		logging.FromContext(ctx).Warnw("the node of a pod that vanished cannot be read", "node", name, "error", err)
	}
	return err == nil && podstate.NodeLost(node)
}
