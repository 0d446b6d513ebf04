package sweep

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/runtime"
)

// Role routes sweep's events.
func Role(rt *runtime.Runtime) error {
	if err := rt.NeedSinkAndCluster(); err != nil {
		return err
	}
	sweeper, err := New(rt.Deps, rest.New(rt.GitHub))
	if err != nil {
		return err
	}
	rt.OnDeadLetter(sweeper.CountDeadLetter)
	runtime.OnSignal(rt, sweeper.Sweep, events.Ping)
	return nil
}
