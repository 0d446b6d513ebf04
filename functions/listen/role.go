package listen

import (
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/scaleset"
	"startline.dev/startline/pkg/runtime"
)

// Role starts listening. It takes no event, and is ready whether or not it holds a Lease.
func Role(rt *runtime.Runtime) error {
	if err := rt.NeedSinkAndCluster(); err != nil {
		return err
	}
	rt.ReadyAfter(New(rt.Deps, scaleset.New(rest.New(rt.GitHub))).Synced)
	return nil
}
