package world

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/test/controlplane"
)

const (
	readyTimeout = time.Minute
	readyPoll    = 5 * time.Millisecond
	stopGrace    = 30 * time.Second
	// Enough to keep the connections of a large burst.
	idleConnections = 1024
)

// Replica is one running copy of a service.
type Replica struct {
	// URL is where it listens. EventsURL differs only for standalone.
	URL, EventsURL string
	// MetricsURL is set for standalone and exporter.
	MetricsURL string
	// PID is 0 for a replica in this process.
	PID int

	stop, kill func()
}

// Interceptor stands between a service and all that it calls: Kubernetes, GitHub and the Broker.
// It may fail a call, or make it through next and lose the reply.
type Interceptor func(request *http.Request, next http.RoundTripper) (*http.Response, error)

// Services stands in for Knative Serving: it runs the replicas and spreads requests over them.
// Where the topology has no service of a role's own, the role means the service that does its work.
type Services struct {
	install   *Install
	transport *http.Transport
	binary    string
	public    *http.Server
	turn      atomic.Uint64
	// Calls made by replicas in this process, watches aside.
	callsStarted, callsOpen atomic.Int64
	// webhooks is read-locked by each webhook on its way to a replica.
	webhooks sync.RWMutex

	mu           sync.Mutex
	closed       bool
	replicas     map[Role][]*Replica
	interceptors map[Role]Interceptor
	kubeconfigs  map[Role]string
}

func newServices(install *Install) *Services {
	return &Services{
		install:      install,
		transport:    &http.Transport{MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 20 * time.Second},
		binary:       install.options.Binary,
		replicas:     map[Role][]*Replica{},
		interceptors: map[Role]Interceptor{},
		kubeconfigs:  map[Role]string{},
	}
}

func (s *Services) start(ctx context.Context) (err error) {
	if s.install.options.Processes && s.binary == "" {
		if s.binary, err = Build(); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for role, count := range s.install.options.replicas() {
		for range count {
			group.Go(func() error { return s.Add(ctx, role) })
		}
	}
	return group.Wait()
}

func (s *Services) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.public != nil {
		_ = s.public.Close() // Nothing can be done about a listener that fails to close.
	}
	for _, role := range s.Roles() {
		s.Kill(role)
	}
	s.transport.CloseIdleConnections()
}

// Roles returns the roles that have a replica now.
func (s *Services) Roles() []Role {
	s.mu.Lock()
	defer s.mu.Unlock()
	var roles []Role
	for role, replicas := range s.replicas {
		if len(replicas) > 0 {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}

// Replicas returns a role's replicas, oldest first.
func (s *Services) Replicas(role Role) []*Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.replicas[s.install.options.serving(role)])
}

// Add starts one more replica of a role, and returns when it is ready.
func (s *Services) Add(ctx context.Context, role Role) error {
	role = s.install.options.serving(role)
	replica, err := s.launch(ctx, role)
	if err != nil {
		return err
	}
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.replicas[role] = append(s.replicas[role], replica)
	}
	s.mu.Unlock()
	if closed {
		replica.kill()
	}
	return nil
}

// Stop shuts down all of a role's replicas gracefully. Its events fail and are retried until Add.
func (s *Services) Stop(role Role) {
	for _, replica := range s.take(role, len(s.Replicas(role))) {
		replica.stop()
	}
}

// Kill ends all of a role's replicas at once, with no chance to finish a request or flush.
// An Interceptor may call it.
func (s *Services) Kill(role Role) {
	for _, replica := range s.take(role, len(s.Replicas(role))) {
		replica.kill()
	}
}

// Replace kills a role's oldest replica and starts a new one.
func (s *Services) Replace(ctx context.Context, role Role) error {
	for _, replica := range s.take(role, 1) {
		replica.kill()
	}
	return s.Add(ctx, role)
}

// Roll starts a new replica of a role, then shuts the oldest down gracefully, as an upgrade does.
func (s *Services) Roll(ctx context.Context, role Role) error {
	if err := s.Add(ctx, role); err != nil {
		return err
	}
	// Knative holds back SIGTERM until the requests that it has routed to a pod are done.
	s.webhooks.Lock()
	old := s.take(role, 1)
	s.webhooks.Unlock()
	for _, replica := range old {
		replica.stop()
	}
	return nil
}

func (s *Services) take(role Role, n int) []*Replica {
	role = s.install.options.serving(role)
	s.mu.Lock()
	defer s.mu.Unlock()
	n = min(n, len(s.replicas[role]))
	taken := s.replicas[role][:n:n]
	s.replicas[role] = s.replicas[role][n:]
	return taken
}

// Intercept passes every later call of a role's replicas in this process through an interceptor;
// nil removes it. It is called concurrently, and sees watches too: see IsWatch.
func (s *Services) Intercept(role Role, interceptor Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interceptors[s.install.options.serving(role)] = interceptor
}

// IsWatch reports whether a request opens a watch on the API server.
func IsWatch(request *http.Request) bool { return request.URL.Query().Get("watch") == "true" }

// Log returns all that a role's replicas have logged.
func (s *Services) Log(role Role) string {
	log, _ := os.ReadFile(s.LogFile(role)) // A role that never ran has no file.
	return string(log)
}

// LogFile returns the path of a role's log. It lasts until the install stops.
func (s *Services) LogFile(role Role) string {
	return filepath.Join(s.install.dir, string(s.install.options.serving(role))+".log")
}

func (s *Services) logFiles() []string {
	files, _ := filepath.Glob(filepath.Join(s.install.dir, "*.log")) // The pattern is valid.
	return files
}

// Kubeconfig returns a file with just the rights of a role's service account.
func (s *Services) Kubeconfig(ctx context.Context, role Role) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if path, ok := s.kubeconfigs[role]; ok {
		return path, nil
	}
	config, err := s.install.ControlPlane.ServiceAccountConfig(ctx, s.install.SystemNamespace, serviceAccount(role))
	if err != nil {
		return "", err
	}
	path := filepath.Join(s.install.dir, string(role)+".kubeconfig")
	if err := controlplane.WriteKubeconfig(path, config, s.install.SystemNamespace); err != nil {
		return "", err
	}
	s.kubeconfigs[role] = path
	return path, nil
}

func (s *Services) launch(ctx context.Context, role Role) (*Replica, error) {
	start := s.startInProcess
	if s.binary != "" {
		start = s.startProcess
	}
	replica, err := start(ctx, role)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", role, err)
	}
	return replica, nil
}

// awaitReady polls a replica's readiness, and kills it if that never comes.
func (s *Services) awaitReady(ctx context.Context, role Role, replica *Replica, exited <-chan struct{}) error {
	probe := &http.Client{Transport: s.transport, Timeout: readyTimeout}
	err := wait.PollUntilContextTimeout(ctx, readyPoll, readyTimeout, true, func(context.Context) (bool, error) {
		select {
		case <-exited:
			return false, os.ErrProcessDone
		default:
		}
		response, err := probe.Get(replica.URL + "/health/readiness")
		if err != nil {
			return false, nil
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
	if err != nil {
		replica.kill()
		return fmt.Errorf("not ready: %w\n%s", err, lastLines(s.Log(role), logLines))
	}
	return nil
}
