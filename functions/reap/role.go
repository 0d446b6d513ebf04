package reap

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/runtime"
)

// Role routes reap's events. protocols chooses how each pool's runners are reached at GitHub.
func Role(protocols func(*github.Clients) github.RunnersFor) runtime.Role {
	return func(rt *runtime.Runtime) error {
		if err := rt.NeedSinkAndCluster(); err != nil {
			return err
		}
		reaper := New(rt.Deps, rest.New(rt.GitHub), protocols(rt.GitHub))
		runtime.On(rt, reaper.Retired, events.RunnerRetired)
		return nil
	}
}
