// Package provision is the function that gives runners their pods and registrations.
package provision

import (
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/service"
)

// Role routes provision's events.
func Role(rt *service.Runtime) error {
	provisioner, err := rt.NewProvisioner()
	if err != nil {
		return err
	}
	service.On(rt, provisioner.Requested, events.RunnerRequested)
	service.On(rt, provisioner.RegistrationDue, events.RegistrationDue)
	return nil
}
