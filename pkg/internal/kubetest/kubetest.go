// Package kubetest gives a package's tests a real API server. Only tests import it.
package kubetest

import (
	"log"
	"testing"

	"startline.dev/startline/pkg/internal/kube"
	"startline.dev/startline/test/controlplane"
)

// What Main has started.
var (
	Plane  *controlplane.ControlPlane
	Client *kube.Client
)

// Main is the body of a TestMain.
func Main(m *testing.M) {
	var err error
	if Plane, err = controlplane.Start(controlplane.Options{}); err != nil {
		log.Fatal(err)
	}
	defer Plane.Stop()
	if Client, err = kube.New(Plane.Config); err != nil {
		log.Panic(err)
	}
	m.Run()
}
