package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"startline.dev/startline/test/controlplane"
)

// patience is how long nothing may happen. It is more than a minute of GitHub's rate limit.
const patience = 80 * time.Second

// arrivals notes when each object of a resource appears in a namespace.
type arrivals struct {
	resource string
	mu       sync.Mutex
	times    []time.Time
}

// observer times the product and the floor alike, by watches of its own.
type observer struct {
	pods, secrets *arrivals
	stop          func()
}

func observe(ctx context.Context, cluster *controlplane.ControlPlane, namespace string) (*observer, error) {
	client, err := metadata.NewForConfig(cluster.Config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	o := &observer{pods: &arrivals{resource: "pods"}, secrets: &arrivals{resource: "secrets"}, stop: cancel}
	for _, a := range []*arrivals{o.pods, o.secrets} {
		if err := a.follow(ctx, client.Resource(corev1.SchemeGroupVersion.WithResource(a.resource)).Namespace(namespace)); err != nil {
			cancel()
			return nil, err
		}
	}
	return o, nil
}

func (a *arrivals) follow(ctx context.Context, client metadata.ResourceInterface) error {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		return err
	}
	go func() {
		for change := range changes.ResultChan() {
			if change.Type == watch.Added {
				a.mu.Lock()
				a.times = append(a.times, time.Now())
				a.mu.Unlock()
			}
		}
	}()
	return nil
}

func (a *arrivals) seen() []time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.times
}

// await gives the times of n arrivals after the first skipped ones, counted from start.
func (a *arrivals) await(ctx context.Context, skipped, n int, start time.Time) ([]time.Duration, error) {
	for seen := len(a.seen()); seen < skipped+n; seen = len(a.seen()) {
		if err := poll(ctx, 20*time.Millisecond, func() bool { return len(a.seen()) > seen }); err != nil {
			return nil, fmt.Errorf("%d of %d %s: %w", seen-skipped, n, a.resource, err)
		}
	}
	times := make([]time.Duration, n)
	for i, at := range a.seen()[skipped : skipped+n] {
		times[i] = at.Sub(start)
	}
	return times, nil
}

// timing is how a number of runners came.
type timing struct {
	pods []time.Duration
	// last is when the last pod and Secret were there.
	last time.Duration
}

func (t timing) thirtiethPod() time.Duration { return t.pods[29] }

// time runs cause, and waits for the n runners that it brings.
func (o *observer) time(ctx context.Context, n int, cause func() error) (timing, error) {
	pods, secrets, start := len(o.pods.seen()), len(o.secrets.seen()), time.Now()
	if err := cause(); err != nil {
		return timing{}, err
	}
	podTimes, err := o.pods.await(ctx, pods, n, start)
	if err != nil {
		return timing{}, err
	}
	secretTimes, err := o.secrets.await(ctx, secrets, n, start)
	if err != nil {
		return timing{}, err
	}
	return timing{pods: podTimes, last: max(podTimes[n-1], secretTimes[n-1])}, nil
}

func poll(ctx context.Context, every time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, every, patience, true, func(context.Context) (bool, error) { return done(), nil })
}
