// Package reap is the function that removes runners.
package reap

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/service"
)

// Role routes reap's events.
func Role(rt *service.Runtime) error {
	reaper, err := rt.NewReaper()
	if err != nil {
		return err
	}
	service.On(rt, reaper.Retired, events.RunnerRetired)
	return nil
}
