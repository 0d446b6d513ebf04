package score

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
)

// Role routes score's events.
func Role(rt *runtime.Runtime) error {
	if err := rt.NeedSinkAndCluster(); err != nil {
		return err
	}
	scorer := New(rt.Deps, rt.Config.MaxQueuedJobs)
	rt.ReadyAfter(scorer.Synced)
	rt.OnStop(scorer.Flush)
	runtime.On(rt, scorer.Job, events.JobQueued, events.JobInProgress, events.JobCompleted)
	runtime.On(rt, scorer.Update, events.JobUpdated)
	runtime.On(rt, scorer.Message, events.ScaleSetMessage)
	runtime.On(rt, scorer.Resource, events.ResourceAdded, events.ResourceUpdated, events.ResourceDeleted)
	runtime.On(rt, scorer.PoolDue, events.PoolDue)
	runtime.On(rt, scorer.PoolTimer, events.PoolTimer)
	return nil
}
