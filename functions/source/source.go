// Package source is the service that GitHub sends webhooks to.
package source

import "startline.dev/startline/pkg/service"

// Role checks each webhook's signature, and emits one event. It has no rights in the cluster.
func Role(rt *service.Runtime) error { return rt.TakeWebhooks() }
