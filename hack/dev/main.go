// Command dev keeps the real services running in the simulated world, for kubectl and curl.
//
// It listens on these loopback ports, or on free ones if they are taken:
//
//	8080  source, for signed webhooks
//	8081  the Broker, for CloudEvents
//	8082  the exporter, with GET /metrics
//	8090  GitHub, with POST /queue to queue jobs
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"startline.dev/startline/test/child"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/world"
)

const (
	sourceAddress  = "127.0.0.1:8080"
	brokerAddress  = "127.0.0.1:8081"
	metricsAddress = "127.0.0.1:8082"
	githubAddress  = "127.0.0.1:8090"
	webhookSecret  = "dev-webhook-secret"
	pool           = "linux"
	scaleSet       = "linux-set"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dev:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	fmt.Println("Building startline, and starting etcd and kube-apiserver...")
	cluster, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	// Without the garbage collector, deleting a namespace would hang; everything else works.
	if err := cluster.StartControllerManager(ctx); err != nil && !errors.Is(err, controlplane.ErrNoControllerManager) {
		return err
	}
	source, sourceErr := preferred(sourceAddress)
	broker, brokerErr := preferred(brokerAddress)
	github, githubErr := preferred(githubAddress)
	metrics, metricsErr := preferred(metricsAddress)
	if err := errors.Join(sourceErr, brokerErr, githubErr, metricsErr); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", github)
	if err != nil {
		return err
	}
	install, err := world.Start(ctx, world.Options{
		ControlPlane: cluster, Processes: true, DefaultNamespaces: true, PingEvery: time.Minute, DiscardEventData: true,
		WebhookAddress: source, BrokerAddress: broker, GitHubURL: "http://" + github, WebhookSecret: webhookSecret,
		Replicas: map[world.Role]int{world.Exporter: 1}, ExporterAddress: metrics,
	})
	if err != nil {
		return err
	}
	defer install.Stop()
	server := &http.Server{Handler: githubHandler(install.GitHub), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with the process.

	if err := errors.Join(install.Kube.Create(ctx, install.NewPool(pool)), install.Kube.Create(ctx, install.NewPool(scaleSet, world.ScaleSet()))); err != nil {
		return err
	}
	cluster.AwaitFullSpeed()
	removeFiles, err := printGuide(install)
	if err != nil {
		return err
	}
	defer removeFiles()
	<-ctx.Done()
	return nil
}

// preferred returns address if it is free, and else another.
func preferred(address string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		fmt.Printf("%s is taken: use the addresses below, not the README's.\n", address)
		return child.FreeAddress()
	}
	return address, listener.Close()
}
