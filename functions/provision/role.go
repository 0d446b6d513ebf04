package provision

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/pkg/runtime/bus"
)

// Role routes provision's events. protocols chooses how each pool's runners are reached at GitHub.
func Role(protocols func(*github.Clients) github.RunnersFor) runtime.Role {
	return func(rt *runtime.Runtime) error {
		if err := rt.NeedSinkAndCluster(); err != nil {
			return err
		}
		provisioner := New(rt.Deps, rt.GitHub, protocols(rt.GitHub))
		if _, standalone := rt.Deps.Sink.(*bus.Local); standalone {
			provisioner.ShareBacklog()
		}
		runtime.On(rt, provisioner.Requested, events.RunnerRequested)
		runtime.On(rt, provisioner.RegistrationDue, events.RegistrationDue)
		runtime.On(rt, provisioner.AccessDue, events.AccessDue)
		return nil
	}
}
