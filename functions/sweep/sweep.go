// Package sweep is the function that finds what events have missed.
package sweep

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/service"
)

// Role routes sweep's events.
func Role(rt *service.Runtime) error {
	sweeper, err := rt.NewSweeper()
	if err != nil {
		return err
	}
	service.OnSignal(rt, sweeper.Sweep, events.Ping)
	return nil
}
