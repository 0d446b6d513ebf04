// Package controlplane runs a real etcd and kube-apiserver on loopback, for tests, the demo and
// the benchmark. RBAC and service-account admission are on, privileged pods are allowed, and the
// CRDs in config/crd are installed. No scheduler or kubelet runs.
//
//	cp, err := controlplane.Start(controlplane.Options{})
//	defer cp.Stop()
//	err = cp.CreateNamespace(ctx, "team-a") // with the service account that pods need
//	err = cp.Apply(ctx, manifests)
//	client, err := dynamic.NewForConfig(cp.Config)
//
// Starting takes several seconds, so share one control plane among a package's tests.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"startline.dev/startline/test/child"
)

const startTimeout = 3 * time.Minute

// ErrNoControllerManager means that the installed binaries lack kube-controller-manager. A test
// that needs it should skip.
var ErrNoControllerManager = errors.New("kube-controller-manager is not installed")

// Options configures a control plane. The zero value suits tests.
type Options struct {
	// Fsync makes etcd sync every write to disk, as it does in production.
	Fsync bool
	// ControllerManager calls StartControllerManager as part of Start.
	ControllerManager bool
	// APIServerFlags are added to kube-apiserver's command line.
	APIServerFlags []string
}

// ControlPlane is a running etcd and kube-apiserver.
type ControlPlane struct {
	// Config has every right and no client-side rate limit.
	Config *rest.Config
	// Client and Dynamic are made from Config.
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	options    Options
	assets     string
	dir        string
	releaseDir func()
	etcdURL    string
	address    string
	crdsAt     time.Time
	resources  sync.Map // schema.GroupVersionKind to metav1.APIResource

	mu                                 sync.Mutex
	etcd, apiServer, controllerManager *child.Process
}

// SkipIfShort comes first in a test that needs an API server, since `go test -short` starts none.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short starts no API server")
	}
}

// Start returns once the API server is ready and serves the project's CRDs.
func Start(options Options) (*ControlPlane, error) {
	if testing.Testing() && testing.Short() {
		return nil, errors.New("-short starts no API server: call controlplane.SkipIfShort first")
	}
	assets, err := Assets()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "startline-controlplane-")
	if err != nil {
		return nil, err
	}
	releaseDir, err := child.AtExit("rm", "-rf", dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &ControlPlane{options: options, assets: assets, dir: dir, releaseDir: releaseDir}
	if err := c.start(); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if err := c.startEtcd(); err != nil {
		return err
	}
	if err := c.createIdentity(); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	if err := c.installCRDs(ctx); err != nil {
		return err
	}
	c.crdsAt = time.Now()
	if c.options.ControllerManager {
		return c.StartControllerManager(ctx)
	}
	return nil
}

// Stop ends every process and removes the data.
func (c *ControlPlane) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range []*child.Process{c.controllerManager, c.apiServer, c.etcd} {
		if process != nil {
			process.Kill()
		}
	}
	_ = os.RemoveAll(c.dir) // What stays is in the system's temporary directory.
	c.releaseDir()
}

// RestartAPIServer kills the API server, and returns when a new one is ready at the same address.
// Every watch breaks, and the counts of Requests start again from zero.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.Kill()
	return c.startAPIServer(ctx)
}

// AwaitFullSpeed waits out the first 5 s of the CRDs' life, in which the API server delays the
// creation of every custom resource by 2 s. Call it before measuring anything.
func (c *ControlPlane) AwaitFullSpeed() { time.Sleep(5*time.Second - time.Since(c.crdsAt)) }

// APIServerPID returns the API server's process id.
func (c *ControlPlane) APIServerPID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apiServer.PID()
}

func (c *ControlPlane) installCRDs(ctx context.Context) error {
	root, err := RepositoryRoot()
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(root, "config", "crd", "*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		if filepath.Base(file) == "kustomization.yaml" {
			continue
		}
		manifests, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := c.Apply(ctx, manifests); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}
