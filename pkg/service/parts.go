package service

import (
	"startline.dev/startline/pkg/internal/bus"
	"startline.dev/startline/pkg/internal/provision"
	"startline.dev/startline/pkg/internal/reap"
	"startline.dev/startline/pkg/internal/receiver"
	"startline.dev/startline/pkg/internal/score"
	"startline.dev/startline/pkg/internal/sweep"
)

// TakeWebhooks makes the function's own port take signed webhooks, and no CloudEvents.
func (rt *Runtime) TakeWebhooks() error {
	r, err := receiver.New(rt.install, rt.config.WebhookSecret)
	if err != nil {
		return err
	}
	rt.public = postOnly(r.ServeHTTP)
	return rt.needSink()
}

// NewScorer starts what score's handlers need.
func (rt *Runtime) NewScorer() (*score.Scorer, error) {
	if err := rt.needSinkAndCluster(); err != nil {
		return nil, err
	}
	scorer := score.New(rt.install, rt.config.MaxQueuedJobs)
	rt.readiness, rt.flushes = append(rt.readiness, scorer.Synced), append(rt.flushes, scorer.Flush)
	return scorer, nil
}

// NewProvisioner starts what provision's handlers need.
func (rt *Runtime) NewProvisioner() (*provision.Provisioner, error) {
	if err := rt.needSinkAndCluster(); err != nil {
		return nil, err
	}
	provisioner := provision.New(rt.install, rt.hub)
	if _, standalone := rt.install.Sink.(*bus.Local); standalone {
		provisioner.ShareBacklog()
	}
	return provisioner, nil
}

// NewReaper starts what reap's handler needs.
func (rt *Runtime) NewReaper() (*reap.Reaper, error) {
	if err := rt.needSinkAndCluster(); err != nil {
		return nil, err
	}
	return reap.New(rt.install, rt.hub), nil
}

// NewSweeper starts what sweep's handler needs, and has it count the dead letters that arrive.
func (rt *Runtime) NewSweeper() (*sweep.Sweeper, error) {
	if err := rt.needSinkAndCluster(); err != nil {
		return nil, err
	}
	sweeper, err := sweep.New(rt.install, rt.hub)
	rt.countDeadLetter = sweeper.CountDeadLetter
	return sweeper, err
}
