package sweep

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/removal"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/batch"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	// fewWaiting runners of a pool get an event each; more share one registration.due.
	fewWaiting = 16
	// leftoverRetry covers the time for which GitHub holds on to a runner that died in a job.
	// After that, only a registration that is seen in GitHub's list is tried again.
	leftoverRetry = 20 * time.Minute
)

// contents is what one namespace holds of ours.
type contents struct {
	pods    map[string]*corev1.Pod
	secrets map[string]bool
	anchors []*corev1.ConfigMap
}

// reminder is an event that is sent again.
type reminder struct {
	eventType string
	data      any
}

// repair sends the events that would bring pods, Secrets and records back in line.
func (s *Sweeper) repair(ctx context.Context, records record.Snapshot) error {
	var errs []error
	for _, namespace := range s.RunnerNamespaces {
		found, err := s.readContents(ctx, namespace)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		due := reminders(namespace, records, found, s.Clock.Now())
		errs = append(errs, s.removeAnchors(ctx, namespace, found), batch.Each(ctx, parallel, due, func(r reminder) error {
			if _, pod := r.data.(*corev1.Pod); pod {
				return s.Emit(ctx, r.eventType, r.data, bus.ExtensionKind, "Pod")
			}
			return s.Emit(ctx, r.eventType, r.data)
		}))
	}
	return errors.Join(errs...)
}

func (s *Sweeper) readContents(ctx context.Context, namespace string) (contents, error) {
	found := contents{pods: map[string]*corev1.Pod{}, secrets: map[string]bool{}}
	secrets := s.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace)
	return found, errors.Join(
		kube.Each(ctx, s.Kube.ConfigMaps(namespace), v1alpha1.LabelPool, func(anchor *corev1.ConfigMap) { found.anchors = append(found.anchors, anchor) }),
		kube.Each(ctx, secrets, v1alpha1.LabelPool, func(secret *metav1.PartialObjectMetadata) { found.secrets[secret.Name] = true }),
		kube.Each(ctx, s.Kube.Pods(namespace), v1alpha1.LabelPool, func(pod *corev1.Pod) {
			if podstate.Ours(pod) {
				found.pods[pod.Name] = podstate.Essence(pod)
			}
		}),
	)
}

// reminders compares records with what was listed after them. An object newer than the records may be
// taken for an orphan; that costs an event, since reap reads the record again.
func reminders(namespace string, records record.Snapshot, found contents, now time.Time) []reminder {
	var due []reminder
	live := map[string]bool{}
	unregistered := map[string][]*record.Runner{}
	for _, runner := range records.Runners {
		if runner.Namespace != namespace {
			continue
		}
		pod := found.pods[runner.Name]
		live[runner.Name] = runner.Live()
		if runner.Phase == v1alpha1.RunnerRequested && pod != nil && runner.ConflictAt.IsZero() && !runner.Blocked() && slow(runner.RequestedAt, now) {
			unregistered[runner.Prefix()] = append(unregistered[runner.Prefix()], runner)
		}
		due = append(due, remindersOf(runner, pod, found.secrets[runner.Name], now)...)
	}
	for _, pool := range records.Pools {
		due = append(due, backlogReminders(pool, unregistered[record.Prefix(pool)], now)...)
	}
	orphans := map[string]bool{}
	for name, pod := range found.pods {
		orphans[name] = !live[name] && (pod.DeletionTimestamp == nil || podstate.Lost(pod, now))
	}
	for _, pool := range records.Pools {
		if removal.KeepsPods(pool) {
			kept, _ := removal.KeptPods(pool, records.Runners, now)
			for _, runner := range kept {
				delete(orphans, runner.Name)
			}
		}
	}
	for name := range found.secrets {
		orphans[name] = orphans[name] || !live[name] && record.IsTicket(name)
	}
	for name, orphan := range orphans {
		if orphan {
			due = append(due, reminder{events.RunnerRetired, events.Ref{Namespace: namespace, Name: name}})
		}
	}
	return due
}

func slow(since, now time.Time) bool { return now.Sub(since) > podstate.Slow }

func remindersOf(runner *record.Runner, pod *corev1.Pod, hasSecret bool, now time.Time) []reminder {
	var due []reminder
	switch {
	case awaitsExit(runner):
		return nil
	case runner.Phase == v1alpha1.RunnerRetiring && slow(runner.RetiredAt, now),
		!runner.Live() && runner.Rerun == record.RerunPending,
		runner.Leftover && now.Sub(runner.FinishedAt) < leftoverRetry:
		return []reminder{{events.RunnerRetired, runner.Ref()}}
	case runner.Ending():
		return nil
	case runner.Phase == v1alpha1.RunnerRequested:
		if slow(runner.RequestedAt, now) && (pod == nil && !runner.Blocked() || !runner.ConflictAt.IsZero()) {
			due = append(due, reminder{events.RunnerRequested, runner.Ref()})
		}
	case runner.RunningAt.IsZero() && !hasSecret && pod != nil && slow(runner.RegisteredAt, now):
		due = append(due, reminder{events.RunnerRequested, runner.Ref()})
	}
	asleep := hasSecret && podstate.Read(pod, now).MissedSecret && slow(runner.RegisteredAt, now)
	switch {
	case !asleep && !podstate.Differs(runner, pod, now):
		return due
	case pod == nil:
		gone := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: runner.Namespace, Name: runner.Name, Labels: runner.Labels}}
		return append(due, reminder{events.ResourceDeleted, podstate.Essence(gone)})
	default:
		return append(due, reminder{events.ResourceUpdated, pod})
	}
}

// backlogReminders are for runners that have their pods. Thousands may wait for GitHub's budget.
func backlogReminders(pool *v1alpha1.RunnerPool, waiting []*record.Runner, now time.Time) []reminder {
	if len(waiting) > fewWaiting {
		return []reminder{{events.RegistrationDue, events.Registration{Credential: pool.Spec.GitHub.Credentials[0], At: now}}}
	}
	var due []reminder
	for _, runner := range waiting {
		due = append(due, reminder{events.RunnerRequested, runner.Ref()})
	}
	return due
}

// removeAnchors deletes anchors that own no pod and have no pool. The pools are read after the
// anchors, so that a new pool's is not among them.
func (s *Sweeper) removeAnchors(ctx context.Context, namespace string, found contents) error {
	pools, err := s.Kube.ListPools(ctx, namespace)
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, pool := range pools {
		used[record.Prefix(pool)] = true
	}
	for name := range found.pods {
		prefix, _ := record.SplitTicket(name)
		used[prefix] = true
	}
	for _, anchor := range found.anchors {
		if used[anchor.Name] || !record.IsTicket(record.TicketName(anchor.Name, 1)) {
			continue
		}
		if err := kube.IgnoreNotFound(s.Kube.ConfigMaps(namespace).Delete(ctx, anchor.Name, kube.DeleteUnchanged(anchor))); err != nil {
			return fmt.Errorf("deleting the anchor %s: %w", anchor.Name, err)
		}
	}
	return nil
}
