package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/core/runnerpod"
	"startline.dev/startline/pkg/core/scaling"
)

// noteTime is for recording an error, which may be that the delivery's own time ran out.
const noteTime = time.Second

// failed notes on the record an error that a retry may mend, so that score can tell when it lasts,
// and hands the error back for that retry. Once it has lasted, score alone has one runner at a time tried.
func (p *Provisioner) failed(ctx context.Context, runner *record.Runner, reason record.Reason, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return cause
	}
	if runner.Waiting == reason && p.Clock.Since(runner.WaitingSince) >= scaling.TransientGrace {
		logging.FromContext(ctx).Warnw("a runner still cannot be provisioned", "error", cause)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTime)
	defer cancel()
	return errors.Join(cause, p.block(ctx, runner, reason, cause.Error()))
}

// secretFailed retires a runner whose Secret the API server will not have, since its config exists
// nowhere else. An admission webhook's message may quote the Secret, so the cause is that of a dry run
// with no config in it.
func (p *Provisioner) secretFailed(ctx context.Context, runner *record.Runner, secret *corev1.Secret, cause error) error {
	blank := secret.DeepCopy()
	blank.Data = map[string][]byte{runnerpod.ConfigKey: []byte("none")}
	_, err := p.Kube.Secrets(runner.Namespace).Create(ctx, blank, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	message := "the API server refused its Secret"
	switch {
	case errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsAlreadyExists(err):
		message += ": " + err.Error()
	case podstate.RefusalOf(cause) == "":
		return fmt.Errorf("creating the Secret: %w", cause)
	}
	starting := *runner
	starting.Phase = v1alpha1.RunnerStarting
	return p.retire(ctx, &starting, record.SecretRefused, message)
}
