package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	// twinGrace outlasts any delivery that is on its way from GitHub's reply to the Secret.
	twinGrace = bus.HandlerTime + 5500*time.Millisecond
	// writeTime is kept back from GitHub's call for the record and the Secret.
	writeTime = 2500 * time.Millisecond
	// registrationTime is what must be left of a delivery for a registration to begin.
	registrationTime = github.RegistrationTime + writeTime
)

// persist retries the writes that follow GitHub's reply: the config exists nowhere but here.
var persist = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Jitter: 0.2, Steps: 5}

var errTwin = errors.New("another delivery is registering this runner, or GitHub's reply was lost")

func (p *Provisioner) register(ctx context.Context, w *work) error {
	done, err := p.registrationSlots.Acquire(ctx, queueOf(w.runner.Ref()), registrationTime)
	if err != nil {
		return p.notRegistered(ctx, w, &github.WaitError{Credential: w.pool.Spec.GitHub.Credentials[0], Until: p.Clock.Now().Add(passGap)})
	}
	defer done()
	// From here on a sender that hangs up changes nothing.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()

	if reserved, err := p.reserve(ctx, w); !reserved {
		return err
	}
	calling, stop := bus.Leaving(ctx, writeTime)
	defer stop()
	registration, err := p.clients.Register(calling, w.pool, w.runner.Name)
	if err != nil {
		return p.notRegistered(ctx, w, err)
	}
	if kept, err := p.recordRegistration(ctx, w, registration); !kept {
		return errors.Join(err, p.undo(ctx, w, registration))
	}
	if err := p.deliver(ctx, w, registration.Config); err != nil {
		return err
	}
	logging.FromContext(ctx).Infow("registered a runner", "githubID", registration.ID, "credential", registration.Credential)
	if access := w.pool.Status.Access; access != nil && access.Reason != "" {
		p.publishAccess(ctx, w.pool)
	}
	if w.runner.Blocked() {
		return p.Emit(ctx, events.PoolDue, w.runner.PoolRef())
	}
	return nil
}

func (p *Provisioner) notRegistered(ctx context.Context, w *work, cause error) error {
	if errors.Is(cause, github.ErrNameTaken) {
		// Nothing is deleted: the registration may be a twin's, and in use.
		runner, err := p.Kube.ChangeRunner(ctx, w.runner, func(r *record.Runner) bool {
			first := r.Phase == v1alpha1.RunnerRequested && r.ConflictAt.IsZero()
			if first {
				r.ConflictAt = p.Clock.Now()
			}
			return first
		})
		if runner == nil || !runner.Pending() {
			return err
		}
		return errTwin
	}
	waiting, ok := errors.AsType[*github.WaitError](cause)
	if ok || !w.reservedUntil.IsZero() {
		if err := p.release(ctx, w); err != nil {
			return err
		}
	}
	if !ok {
		return p.refused(ctx, w.runner, cause)
	}
	if waiting.Limited {
		p.publishLimit(ctx, w.pool)
	}
	// Whatever was refused before has been granted; the rest is a matter of time.
	if err := p.changeAndCount(ctx, w.runner, func(r *record.Runner, now time.Time) bool { return r.Blocked() && r.Wait("", "", now) }); err != nil {
		return err
	}
	return waiting
}

// recordRegistration reports false if the runner was retired meanwhile, or the write failed.
func (p *Provisioner) recordRegistration(ctx context.Context, w *work, registration github.Registration) (kept bool, err error) {
	var stored *record.Runner
	err = retry.OnError(persist, func(error) bool { return ctx.Err() == nil }, func() error {
		stored, err = p.Kube.ChangeRunner(ctx, w.runner, func(r *record.Runner) bool {
			r.Revision, r.Hooks, r.ReservedUntil = w.pod.revision, w.pod.hooks, time.Time{}
			return r.Register(registration.ID, w.pool.Spec.GitHub.URL, registration.Credential, p.Clock.Now())
		})
		return err
	})
	if err != nil {
		return false, fmt.Errorf("recording the registration: %w", err)
	}
	return stored != nil && stored.GitHubID == registration.ID && !stored.Ending(), nil
}

// undo removes a registration whose config will never be used. If it fails, sweep finds the registration.
func (p *Provisioner) undo(ctx context.Context, w *work, registration github.Registration) error {
	if _, err := p.clients.Deregister(ctx, github.TargetOf(w.pool), w.runner.Name, registration.ID); err != nil {
		logging.FromContext(ctx).Warnw("an unused registration is left to sweep", "error", err)
	}
	// reap may have come and gone before the pod was made.
	return p.Emit(ctx, events.RunnerRetired, w.runner.Ref())
}

// deliver creates the Secret, last, so that no runner can start that startline cannot find again.
func (p *Provisioner) deliver(ctx context.Context, w *work, config string) error {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            w.runner.Name,
			Labels:          map[string]string{v1alpha1.LabelPool: w.runner.Pool},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: w.runner.Name, UID: w.pod.uid}},
		},
		// The kubelet need not keep a watch on a Secret that cannot change.
		Immutable: new(true),
		Data:      map[string][]byte{runnerpod.ConfigKey: []byte(config)},
	}
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && podstate.RefusalOf(err) == ""
	}
	err := retry.OnError(persist, passing, func() error {
		_, err := p.Kube.Secrets(w.runner.Namespace).Create(ctx, secret, metav1.CreateOptions{})
		return err
	})
	switch {
	case err != nil && !apierrors.IsAlreadyExists(err):
		return p.secretFailed(ctx, w.runner, secret, err)
	case w.pod.scheduled:
		return p.Kube.WakePod(ctx, w.runner.Ref(), p.Clock.Now())
	}
	return nil
}

// awaitTwin handles a runner whose registration exists, but not by this delivery's doing. A config is
// never issued twice, so one whose Secret does not appear is given up.
func (p *Provisioner) awaitTwin(ctx context.Context, runner *record.Runner) error {
	if !runner.RunningAt.IsZero() {
		return nil
	}
	secret, err := kube.Find(ctx, p.Kube.Secrets(runner.Namespace), runner.Name)
	if secret != nil || err != nil {
		return err
	}
	since := runner.RegisteredAt
	if since.IsZero() {
		since = runner.ConflictAt
	}
	if p.Clock.Since(since) < twinGrace {
		return errTwin
	}
	logging.FromContext(ctx).Warnw("a runner's config was lost; another runner replaces it")
	return p.retire(ctx, runner, record.RegistrationLost, "it was registered, but its config never reached its pod")
}
