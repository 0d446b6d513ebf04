// Package simbroker stands in for Knative Eventing: an in-memory Broker that routes by real Broker
// and Trigger manifests, an ApiServerSource, and a PingSource that ticks on demand.
//
// Like the real one it delivers concurrently, in no order and with no de-duplication, retries with
// the manifests' back-off (on the given clock), feeds replies back, and dead-letters. Anyone may
// post to it. SetFaults makes it worse:
//
//	broker.SetFaults(simbroker.Faults{Copies: 3, MaxDelay: 50 * time.Millisecond})
//	broker.SetFaults(simbroker.Faults{Drop: simbroker.OfType("dev.startline.runner.retired")})
//	broker.Restart() // loses everything in flight
//
// Events, Deliveries, DeadLetters and InFlight tell what happened.
package simbroker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
)

const initialTTL = 255

// Config describes a Broker.
type Config struct {
	// Manifests are one Broker, its Triggers and its sources. See ReadManifests.
	Manifests []*unstructured.Unstructured
	// Subscribers carries deliveries. A request's host is the name of the subscribing Service.
	Subscribers http.RoundTripper
	Clock       clock.Clock
	// Address is where to listen. The default is a free loopback port.
	Address string
	// Seed makes the random faults repeatable.
	Seed uint64
	// OnEvent, if set, sees every accepted event.
	OnEvent func(*event.Event)
	// DiscardData keeps events' data out of the log, to bound the memory of a long run.
	DiscardData bool
}

// Broker is a running Broker. Its methods are safe for concurrent use.
type Broker struct {
	config   Config
	topology *topology
	server   *http.Server
	url      string
	alive    context.Context
	stop     context.CancelFunc
	work     sync.WaitGroup
	turns    map[string]*sync.Mutex // by Trigger, for Faults.OneAtATime

	mu          sync.Mutex
	random      *rand.Rand
	faults      Faults
	released    chan struct{}
	dispatcher  context.Context // ends at Restart
	crash       context.CancelFunc
	sourcesDown bool
	log
}

// Start checks the manifests and starts to listen.
func Start(config Config) (*Broker, error) {
	declared, err := parseTopology(config.Manifests)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cmp.Or(config.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	b := &Broker{
		config:   config,
		topology: declared,
		url:      "http://" + listener.Addr().String(),
		turns:    map[string]*sync.Mutex{},
		random:   rand.New(rand.NewPCG(config.Seed, 0)),
		released: make(chan struct{}),
		log:      log{inFlight: map[*delivery]struct{}{}},
	}
	for _, trigger := range declared.triggers {
		b.turns[trigger.Metadata.Name] = &sync.Mutex{}
	}
	b.alive, b.stop = context.WithCancel(context.Background())
	b.dispatcher, b.crash = context.WithCancel(b.alive)
	b.server = &http.Server{Handler: http.HandlerFunc(b.ingress), ReadHeaderTimeout: time.Minute}
	go func() { _ = b.server.Serve(listener) }() // It returns when Stop closes the server.
	return b, nil
}

// URL is the Broker's address, the value for K_SINK.
func (b *Broker) URL() string { return b.url }

// Stop ends the sources and every delivery.
func (b *Broker) Stop() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	_ = b.server.Close() // Nothing can be done about a listener that fails to close.
	b.work.Wait()
}

// Restart loses every event that is in flight, held or waiting for a retry.
func (b *Broker) Restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.crash()
	b.dispatcher, b.crash = context.WithCancel(b.alive)
}

func (b *Broker) ingress(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	e, err := cehttp.NewEventFromHTTPRequest(r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.WriteHeader(b.accept(e, initialTTL))
}

// accept routes an event, and returns the status for its sender.
func (b *Broker) accept(e *event.Event, ttl int) int {
	if e.Validate() != nil || ttl <= 0 {
		return http.StatusBadRequest
	}
	faults := b.currentFaults()
	if faults.Refuse != nil && faults.Refuse(e) {
		return http.StatusInternalServerError
	}
	wait := b.dispatch(e, ttl, faults, nil)
	if b.topology.brokers[0].Metadata.Annotations[asyncAnnotation] != "true" && wait() != nil {
		return http.StatusInternalServerError
	}
	return http.StatusAccepted
}

// dispatch starts the deliveries of an event. Each sends the result of its first attempt to
// answered, unless that is nil, and dispatch's result waits for them to end.
func (b *Broker) dispatch(e *event.Event, ttl int, faults Faults, answered chan<- error) (wait func() error) {
	e.SetExtension("knativearrivaltime", b.config.Clock.Now())
	if b.config.OnEvent != nil {
		b.config.OnEvent(e)
	}
	dropped := faults.Drop != nil && faults.Drop(e)
	held := faults.Hold != nil && faults.Hold(e)

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive.Err() != nil {
		return func() error { return errors.New("the Broker has stopped") }
	}
	logged := b.logEvent(e)
	var deliveries errgroup.Group
	for i := range b.topology.triggers {
		trigger := &b.topology.triggers[i]
		if dropped || !trigger.Spec.matches(e) {
			continue
		}
		for range faults.copies(b.random) {
			d := &delivery{
				broker: b, trigger: trigger, event: e, logged: logged, ttl: ttl,
				delay: faults.delay(b.random), oneAtATime: faults.OneAtATime, answered: answered,
			}
			if held {
				d.released = b.released
			}
			b.inFlight[d] = struct{}{}
			ctx := b.dispatcher
			b.work.Add(1)
			deliveries.Go(func() error {
				defer b.work.Done()
				defer b.finish(d)
				return d.run(ctx)
			})
		}
	}
	return deliveries.Wait
}
