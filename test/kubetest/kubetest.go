// Package kubetest gives a package's tests a real API server. Only tests import it.
package kubetest

import (
	"sync"
	"testing"

	"startline.dev/startline/pkg/kube"
	"startline.dev/startline/test/controlplane"
)

// What Start has started.
var (
	Plane  *controlplane.ControlPlane
	Client *kube.Client
)

var start = sync.OnceValue(func() (err error) {
	if Plane, err = controlplane.Start(controlplane.Options{}); err != nil {
		return err
	}
	Client, err = kube.New(Plane.Config)
	return err
})

// Start starts the API server that a package's tests share, unless it runs already. Under -short it skips the test.
func Start(t testing.TB) {
	t.Helper()
	controlplane.SkipIfShort(t)
	if err := start(); err != nil {
		t.Fatal(err)
	}
}

// Main is the body of a TestMain. It stops the API server at the end.
func Main(m *testing.M) {
	m.Run()
	if Plane != nil {
		Plane.Stop()
	}
}
