package provision

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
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
	// writeTime is kept back from GitHub's call for the record and the Secret.
	writeTime = 2500 * time.Millisecond
	// registrationTime is what must be left of a delivery for a registration to begin.
	registrationTime = github.RegistrationTime + writeTime
)

// writeBackoff retries the writes that follow GitHub's reply: the config exists nowhere but here.
var writeBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Jitter: 0.2, Steps: 5}

var errRegisteredElsewhere = errors.New("another delivery is registering this runner, or GitHub's reply was lost")

func (p *Provisioner) register(ctx context.Context, c *candidate) error {
	called, done, err := p.awaitTurn(ctx, queueOf(c.runner.Ref()))
	if err != nil {
		return p.notRegistered(ctx, c, &github.WaitError{Credential: c.pool.Spec.GitHub.Credentials[0], Until: p.Clock.Now().Add(passGap)})
	}
	defer done()
	// A sender that hangs up must not cancel a registration, whose config would be lost.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()

	if reserved, err := p.reserve(ctx, c); !reserved {
		return err
	}
	calling, stop := bus.Leaving(ctx, writeTime)
	defer stop()
	registration, err := p.runnersOf(c.pool).Register(p.sharing(calling, c.pool), c.pool, c.runner.Name)
	if called(); err != nil {
		return p.notRegistered(ctx, c, err)
	}
	if kept, err := p.recordRegistration(ctx, c, registration); !kept {
		return errors.Join(err, p.deregister(ctx, c, registration))
	}
	if err := p.createSecret(ctx, c, registration.Config); err != nil {
		return err
	}
	logging.FromContext(ctx).Infow("registered a runner", "githubID", registration.ID, "credential", registration.Credential)
	if access := c.pool.Status.Access; access != nil && access.Reason != "" {
		p.publishAccess(ctx, c.pool)
	}
	if c.runner.Blocked() {
		return p.Emit(ctx, events.PoolDue, c.runner.PoolRef())
	}
	return nil
}

// awaitTurn takes a slot for the whole registration, and one for its call to GitHub. called gives the second
// back, so that the next call need not wait for this one's writes, and done gives back whatever is still held.
func (p *Provisioner) awaitTurn(ctx context.Context, queue events.Ref) (called, done func(), err error) {
	registered, err := p.registrationSlots.Acquire(ctx, queue, registrationTime)
	if err != nil {
		return nil, nil, err
	}
	release, err := p.callSlots.Acquire(ctx, queue, registrationTime)
	if err != nil {
		registered()
		return nil, nil, err
	}
	called = sync.OnceFunc(release)
	return called, func() { called(); registered() }, nil
}

func (p *Provisioner) notRegistered(ctx context.Context, c *candidate, cause error) error {
	if errors.Is(cause, github.ErrNameTaken) {
		// Nothing is deleted: the registration may be another delivery's, and in use.
		runner, err := p.Kube.ChangeRunner(ctx, c.runner, func(r *record.Runner) bool {
			first := r.Phase == v1alpha1.RunnerRequested && r.ConflictAt.IsZero()
			if first {
				r.ConflictAt = p.Clock.Now()
			}
			return first
		})
		if runner == nil || !runner.Pending() {
			return err
		}
		return errRegisteredElsewhere
	}
	waiting, ok := errors.AsType[*github.WaitError](cause)
	if ok || !c.reservedUntil.IsZero() {
		if err := p.release(ctx, c); err != nil {
			return err
		}
	}
	if !ok {
		return p.refused(ctx, c.runner, cause)
	}
	if waiting.Limited {
		p.publishLimit(ctx, c.pool)
	}
	// Only budget is missing now, so an earlier refusal is over.
	if err := p.changeAndCount(ctx, c.runner, func(r *record.Runner, now time.Time) bool { return r.Blocked() && r.Wait("", "", now) }); err != nil {
		return err
	}
	return waiting
}

// recordRegistration reports false if the runner was retired meanwhile, or the write failed.
func (p *Provisioner) recordRegistration(ctx context.Context, c *candidate, registration github.Registration) (kept bool, err error) {
	var stored *record.Runner
	err = kube.Retry(writeBackoff, func(error) bool { return ctx.Err() == nil }, func() error {
		stored, err = p.Kube.ChangeRunner(ctx, c.runner, func(r *record.Runner) bool {
			r.Revision, r.Hooks, r.ScaleSetID, r.ReservedUntil = c.pod.revision, c.pod.hooks, registration.ScaleSetID, time.Time{}
			return r.Register(registration.ID, c.pool.Spec.GitHub.URL, registration.Credential, p.Clock.Now())
		})
		return err
	})
	if err != nil {
		return false, fmt.Errorf("recording the registration: %w", err)
	}
	return stored != nil && stored.GitHubID == registration.ID && !stored.Ending(), nil
}

// deregister removes a registration whose config will never be used. If it fails, sweep finds the registration.
func (p *Provisioner) deregister(ctx context.Context, c *candidate, registration github.Registration) error {
	if _, err := p.runnersOf(c.pool).Remove(ctx, github.TargetOf(c.pool), c.runner.Name, registration.ID); err != nil {
		logging.FromContext(ctx).Warnw("an unused registration is left to sweep", "error", err)
	}
	// reap may have come and gone before the pod was made.
	return p.Emit(ctx, events.RunnerRetired, c.runner.Ref())
}

// createSecret creates the Secret, last, so that no runner can start that startline cannot find again.
func (p *Provisioner) createSecret(ctx context.Context, c *candidate, config string) error {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            c.runner.Name,
			Labels:          map[string]string{v1alpha1.LabelPool: c.runner.Pool},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: c.runner.Name, UID: c.pod.uid}},
		},
		// The kubelet need not keep a watch on a Secret that cannot change.
		Immutable: new(true),
		Data:      map[string][]byte{runnerpod.ConfigKey: []byte(config)},
	}
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && podstate.RefusalOf(err) == ""
	}
	err := kube.Retry(writeBackoff, passing, func() error {
		_, err := p.Kube.Secrets(c.runner.Namespace).Create(ctx, secret, metav1.CreateOptions{})
		return err
	})
	switch {
	case err != nil && !apierrors.IsAlreadyExists(err):
		return p.secretFailed(ctx, c.runner, secret, err)
	case c.pod.scheduled:
		return p.Kube.WakePod(ctx, c.runner.Ref(), p.Clock.Now())
	}
	return nil
}

// needsRegistration also gives up on a runner that was registered, but whose Secret never appeared.
func (p *Provisioner) needsRegistration(ctx context.Context, runner *record.Runner) (bool, error) {
	next := nextStep(runner, p.Clock.Now())
	if next == nothing || next == podAndRegistration {
		return next == podAndRegistration, nil
	}
	if secret, err := kube.Find(ctx, p.Kube.Secrets(runner.Namespace), runner.Name); secret != nil || err != nil {
		return false, err
	}
	if next == awaitSecret {
		return false, errRegisteredElsewhere
	}
	logging.FromContext(ctx).Warnw("a runner's config was lost; another runner replaces it")
	return false, p.retire(ctx, runner, record.RegistrationLost, "it was registered, but its config never reached its pod")
}
