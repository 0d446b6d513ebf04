// Package score is the function that records facts about jobs and pods, and creates and retires runners.
package score

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/service"
)

// Role routes score's events.
func Role(rt *service.Runtime) error {
	scorer, err := rt.NewScorer()
	if err != nil {
		return err
	}
	service.On(rt, scorer.Job, events.JobQueued, events.JobInProgress, events.JobCompleted)
	service.On(rt, scorer.Resource, events.ResourceAdded, events.ResourceUpdated, events.ResourceDeleted)
	service.On(rt, scorer.PoolDue, events.PoolDue)
	service.On(rt, scorer.PoolTimer, events.PoolTimer)
	return nil
}
