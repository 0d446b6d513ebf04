package listen

import (
	"context"
	"slices"
	"sync"
	"time"

	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/demand"
	"startline.dev/startline/pkg/core/listening"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/scaleset"
)

const (
	// longPoll outlasts GitHub's usual 50 s. Giving a poll up loses nothing, so one that hangs costs no more than this.
	longPoll = time.Minute
	// briefPoll is for when a job may start, which GitHub tells only the next poll.
	briefPoll = 5 * time.Second
	// shortestPoll spaces out polls that come back empty at once.
	shortestPoll = time.Second
	// quietCheck is how old the statistics of a quiet set may get. They show a job whose whole message was lost.
	quietCheck  = 45 * time.Second
	sendTimeout = 20 * time.Second
)

// orders are what a worker wants of a poller.
type orders struct {
	pool     *v1alpha1.RunnerPool
	target   github.Target
	capacity int
	// current is true for the set whose statistics score counts. closing is true for one that is handing over.
	current, closing bool
}

// pollStatus is what a poller tells its worker.
type pollStatus struct {
	polledAt   time.Time
	statistics v1alpha1.ScaleSetStatistics
	// closed is true if the statistics are newer than a poll that announced no capacity.
	closed bool
}

// poller reads one session's queue until a call fails.
type poller struct {
	*Listener
	session *scaleset.Session
	// steered wakes the poller, and report its worker.
	steered, report signal
	// cancel and done belong to the worker. done is nil while the poller is not running.
	cancel context.CancelFunc
	done   chan struct{}

	// These belong to the running poller. statistics were read at readAt; confirmed is false if a message brought them.
	statistics events.Statistics
	readAt     time.Time
	confirmed  bool
	// offers wait to be acquired. listed is true if GitHub was asked for them since readAt.
	offers []int64
	listed bool
	// polling is true once a poll has worked since the last start.
	polling bool

	mu     sync.Mutex
	orders orders
	latest pollStatus
	fault  error
}

func newPoller(l *Listener, session *scaleset.Session, report signal) *poller {
	return &poller{Listener: l, session: session, steered: newSignal(), report: report}
}

// start runs the poller from a time on, unless it is running.
func (p *poller) start(ctx context.Context, from time.Time) {
	if p.done != nil {
		return
	}
	done := make(chan struct{})
	ctx, p.cancel = context.WithCancel(ctx)
	p.done = done
	go func() {
		defer close(done)
		if !p.sleep(ctx, from.Sub(p.Clock.Now()), nil) {
			return
		}
		err := p.run(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if ctx.Err() == nil {
			p.fault = err
			p.report.send()
		}
	}()
}

func (p *poller) stop() {
	if p.done != nil {
		p.cancel()
		<-p.done
		p.done = nil
	}
}

// takeFault gives the error that stopped the poller, once.
func (p *poller) takeFault() error {
	p.mu.Lock()
	fault := p.fault
	p.fault = nil
	p.mu.Unlock()
	if fault != nil {
		p.stop()
	}
	return fault
}

func (p *poller) steer(o orders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.orders, p.latest.closed = o, p.latest.closed && o.closing
	p.steered.send()
}

func (p *poller) wanted() orders {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.orders
}

func (p *poller) status() pollStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

func (p *poller) run(ctx context.Context) error {
	if p.polling = false; p.readAt.IsZero() {
		if err := p.checkStatistics(ctx, p.wanted()); err != nil {
			return err
		}
	}
	for {
		o := p.wanted()
		if err := p.clients.With(ctx, o.target, func(c *scaleset.Client) error { return p.turn(ctx, c, o) }); err != nil {
			return err
		}
	}
}

// turn is one poll, and what follows from it.
func (p *poller) turn(ctx context.Context, c *scaleset.Client, o orders) error {
	if err := p.acquire(ctx, c, o.capacity); err != nil {
		return err
	}
	begun := p.Clock.Now()
	message, overtaken, err := p.poll(ctx, c, o)
	switch {
	case err != nil || overtaken:
		return err
	case message != nil:
		err = p.forward(ctx, c, o, message)
	default:
		p.sleep(ctx, shortestPoll-p.Clock.Since(begun), nil)
		if age := p.Clock.Since(p.readAt); age >= quietCheck || age >= briefPoll && p.unsettled(p.wanted()) || o.closing && !p.status().closed {
			if err = c.Refresh(ctx, p.session); err == nil {
				err = p.checkStatistics(ctx, p.wanted())
			}
		}
	}
	if err == nil {
		p.notePoll(o)
	}
	return err
}

func (p *poller) notePoll(o orders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.closing || !p.polling {
		p.report.send()
	}
	p.latest = pollStatus{polledAt: p.Clock.Now(), statistics: demand.Statistics(p.statistics), closed: o.closing && p.orders.closing}
	p.polling = true
}

// unsettled tells whether the statistics are worth asking for again soon. A message's may have been stale or zero.
func (p *poller) unsettled(o orders) bool {
	return !p.confirmed || o.current && !demand.Agrees(&o.pool.Status, p.session.SetID, p.statistics)
}

func (p *poller) pollTime(o orders) time.Duration {
	switch {
	case !p.polling || o.closing && !p.status().closed:
		// The worker waits for the outcome.
		return shortestPoll
	case p.unsettled(o) || o.current && listening.ExpectsStarts(o.pool):
		return briefPoll
	}
	return longPoll
}

// poll gives up when its time is over, or is overtaken when the capacity changes.
func (p *poller) poll(ctx context.Context, c *scaleset.Client, o orders) (message *scaleset.Message, overtaken bool, err error) {
	held, giveUp := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	begun := p.Clock.Now()
	watcher.Go(func() {
		defer giveUp()
		for now := o; ; now = p.wanted() {
			left := p.pollTime(now) - p.Clock.Since(begun)
			if overtaken = now.capacity != o.capacity || now.closing != o.closing; overtaken || left <= 0 || !p.sleep(held, left, p.steered) {
				return
			}
		}
	})
	message, err = c.Poll(held, p.session, o.capacity)
	if held.Err() != nil {
		err = ctx.Err()
	}
	giveUp()
	watcher.Wait()
	return message, overtaken && message == nil, err
}

// forward deletes a message only once the Broker has it, so that a crash loses none.
func (p *poller) forward(ctx context.Context, c *scaleset.Client, o orders, message *scaleset.Message) error {
	if message.Unreadable > 0 {
		logging.FromContext(ctx).Warnw("skipped parts of a message that cannot be read", "message", message.ID, "parts", message.Unreadable)
	}
	p.note(message.Statistics, false)
	if err := p.send(ctx, o, events.Message{MessageID: message.ID, Statistics: message.Statistics, Entries: message.Entries}); err != nil {
		return err
	}
	p.offers = append(p.offers, message.Offers...)
	return c.Delete(ctx, p.session, message.ID)
}

// checkStatistics sends score the session's statistics, unless the pool's status shows that it has them.
func (p *poller) checkStatistics(ctx context.Context, o orders) error {
	if p.note(p.session.Statistics, true); p.session.Statistics == nil || !p.unsettled(o) {
		return nil
	}
	return p.send(ctx, o, events.Message{Statistics: p.session.Statistics})
}

func (p *poller) note(statistics *events.Statistics, confirmed bool) {
	if p.readAt, p.confirmed, p.listed = p.Clock.Now(), confirmed, false; statistics != nil {
		p.statistics = *statistics
	}
}

func (p *poller) send(ctx context.Context, o orders, message events.Message) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	message.Ref, message.ScaleSetID, message.At = record.PoolRef(o.pool), p.session.SetID, p.readAt
	return p.Emit(ctx, events.ScaleSetMessage, message)
}

// acquire takes as many of Enterprise Server's offers as there is room for. That cannot be undone, so the rest stay
// open to other sets. An offer is made only once, so those whose entry was missed are listed.
func (p *poller) acquire(ctx context.Context, c *scaleset.Client, capacity int) error {
	room := capacity - int(p.statistics.AssignedJobs+p.statistics.AcquiredJobs)
	if room <= 0 {
		return nil
	}
	if int(p.statistics.AvailableJobs) > len(p.offers) && len(p.offers) < room && !p.listed {
		listed, err := c.Offers(ctx, p.session.SetID)
		if err != nil {
			return err
		}
		p.offers, p.listed = append(p.offers, listed...), true
	}
	slices.Sort(p.offers)
	p.offers = slices.Compact(p.offers)
	if taken := min(room, len(p.offers)); taken > 0 {
		if err := c.Acquire(ctx, p.session, p.offers[:taken]); err != nil {
			return err
		}
		p.offers, p.confirmed = p.offers[taken:], false
		p.statistics.AcquiredJobs += int32(taken)
		p.statistics.AvailableJobs -= int32(taken)
	}
	return nil
}
