package reap

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime"
)

// Role routes reap's events.
func Role(rt *runtime.Runtime) error {
	if err := rt.NeedSinkAndCluster(); err != nil {
		return err
	}
	reaper := New(rt.Deps, rt.GitHub)
	runtime.On(rt, reaper.Retired, events.RunnerRetired)
	return nil
}
