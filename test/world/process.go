package world

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"startline.dev/startline/test/child"
	"startline.dev/startline/test/controlplane"
)

// Build builds ./cmd/startline into bin/, once per process, and returns the program's path.
var Build = sync.OnceValues(func() (string, error) {
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "startline")
	build := exec.Command("go", "build", "-o", binary, "./cmd/startline")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build ./cmd/startline: %w\n%s", err, output)
	}
	return binary, nil
})

// environment returns the variables that a role's manifest would set, but for its addresses.
func (s *Services) environment(ctx context.Context, role Role) (map[string]string, error) {
	i := s.install
	kubeconfig, err := s.Kubeconfig(ctx, role)
	if err != nil {
		return nil, err
	}
	env := map[string]string{
		"KUBECONFIG":               kubeconfig,
		"SYSTEM_NAMESPACE":         i.SystemNamespace,
		"RUNNER_NAMESPACE":         strings.Join(i.RunnerNamespaces, ","),
		"GITHUB_WRITES_PER_MINUTE": strconv.Itoa(i.options.WritesPerMinute),
	}
	if i.Broker != nil {
		env["K_SINK"] = i.Broker.URL()
	}
	if (role == Source || role == Standalone) && !i.options.NoWebhook {
		env["GITHUB_WEBHOOK_SECRET"] = i.WebhookSecret
	}
	maps.Copy(env, i.options.Env)
	return env, nil
}

// reserveAddresses adds to env those of the replica's addresses that it lacks.
func reserveAddresses(role Role, env map[string]string) (*Replica, error) {
	var errs []error
	reserve := func(variable string) string {
		if env[variable] == "" {
			address, err := child.FreeAddress()
			env[variable], errs = address, append(errs, err)
		}
		return "http://" + env[variable]
	}
	replica := &Replica{URL: reserve("LISTEN_ADDRESS")}
	replica.EventsURL = replica.URL
	switch role {
	case Standalone:
		replica.EventsURL, replica.MetricsURL = reserve("EVENTS_ADDRESS"), reserve("METRICS_ADDRESS")+"/metrics"
	case Exporter:
		replica.MetricsURL = replica.URL + "/metrics"
	}
	return replica, errors.Join(errs...)
}

func (s *Services) openLog(role Role) (*os.File, error) {
	return os.OpenFile(s.LogFile(role), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// startProcess passes on none of this process's environment, so no real credential or proxy leaks in.
func (s *Services) startProcess(ctx context.Context, role Role) (*Replica, error) {
	env, err := s.environment(ctx, role)
	if err != nil {
		return nil, err
	}
	if role == Exporter {
		env["LISTEN_ADDRESS"] = s.install.options.ExporterAddress
	}
	replica, err := reserveAddresses(role, env)
	if err != nil {
		return nil, err
	}
	log, err := s.openLog(role)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has its own descriptor.
	cmd := exec.Command(s.binary, "serve", string(role))
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, s.install.dir
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	replica.PID, replica.kill = process.PID(), process.Kill
	replica.stop = func() { process.Stop(stopGrace) }
	return replica, s.awaitReady(ctx, role, replica, process.Exited())
}
