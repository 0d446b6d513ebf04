package quota

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// pool is a pool's records at one moment. Those of the past are kept, for scorers whose views lag.
type pool struct {
	cost Amounts
	// live has the cost of each runner that holds a slot. Its tombstone stays in numbers.
	live    map[int64]Amounts
	numbers []int64
	// queue has when each job without a runner was queued.
	queue    []time.Time
	servedAt time.Time
}

// fleet is the API server, with any number of scorers that each see every object at some past version.
type fleet struct {
	random *rand.Rand
	quotas [][]*Quota
	pools  map[string][]pool
	names  []string
	// lag is how many versions a view may be behind.
	lag int
	// late are creations that were decided on, and have not reached the API server yet.
	late []func()
	// unbound scorers create what they are allocated, with no grant.
	unbound bool

	step           int
	served         map[string]int
	writes, voided int
}

func newFleet(seed uint64, lag int, costs map[string]Amounts, quotas ...*Quota) *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(seed, 0)), lag: lag, pools: map[string][]pool{}, names: slices.Sorted(maps.Keys(costs)), served: map[string]int{}}
	for name, cost := range costs {
		f.pools[name] = []pool{{cost: cost, live: map[int64]Amounts{}}}
	}
	for _, q := range quotas {
		f.quotas = append(f.quotas, []*Quota{q})
	}
	return f
}

func last[T any](versions []T) T { return versions[len(versions)-1] }

func seen[T any](f *fleet, versions []T) T {
	return versions[max(len(versions)-1-f.random.IntN(f.lag+1), 0)]
}

func (f *fleet) change(name string, edit func(*pool)) {
	p := last(f.pools[name])
	p.live, p.numbers, p.queue = maps.Clone(p.live), slices.Clip(p.numbers), slices.Clip(p.queue)
	edit(&p)
	f.pools[name] = append(f.pools[name], p)
}

func (f *fleet) queue(name string, jobs int) {
	f.step++
	f.change(name, func(p *pool) {
		p.queue = append(p.queue, slices.Repeat([]time.Time{start.Add(time.Duration(f.step))}, jobs)...)
	})
}

// create is refused if the number is taken. With no cost it makes a tombstone.
func (f *fleet) create(name string, number int64, cost Amounts) {
	if slices.Contains(last(f.pools[name]).numbers, number) {
		return
	}
	f.change(name, func(p *pool) {
		if p.numbers = append(p.numbers, number); cost == nil {
			f.voided++
			return
		}
		if p.live[number] = cost; len(p.queue) > 0 {
			f.step++
			p.queue, p.servedAt = p.queue[1:], start.Add(time.Duration(f.step))
			f.served[name]++
		}
	})
}

// finishOne ends one of all the runners, so that each lasts equally long.
func (f *fleet) finishOne() {
	var ends []func()
	for _, name := range f.names {
		for _, number := range slices.Sorted(maps.Keys(last(f.pools[name]).live)) {
			ends = append(ends, func() { f.change(name, func(p *pool) { delete(p.live, number) }) })
		}
	}
	if len(ends) > 0 {
		ends[f.random.IntN(len(ends))]()
	}
}

func (p pool) used() Amounts {
	used := Amounts{}
	for _, cost := range p.live {
		used.Add(cost)
	}
	return used
}

// score is one count of all pools. Its writes to quotas are conditional, and its creations may come late.
func (f *fleet) score() {
	var quotas []*Quota
	var claims []*Claim
	for _, versions := range f.quotas {
		quotas = append(quotas, seen(f, versions))
	}
	for _, name := range f.names {
		p := seen(f, f.pools[name])
		c := &Claim{Pool: name, UID: "uid", Cost: seen(f, f.pools[name]).cost, Used: p.used(), Queued: len(p.queue), Tickets: NewTickets(1, slices.Clone(p.numbers))}
		if len(p.queue) > 0 {
			c.Since = slices.MaxFunc([]time.Time{p.queue[0], p.servedAt}, time.Time.Compare)
		}
		claims = append(claims, c)
	}
	a := Allocate(quotas, claims)
	issued := a.Issue()
	for i, q := range quotas {
		if status := issued.Statuses[q.Name]; q == last(f.quotas[i]) && q.Binding(&status) {
			f.quotas[i] = append(f.quotas[i], Prepare(&v1alpha1.RunnerQuota{ObjectMeta: q.ObjectMeta, Spec: q.Spec, Status: status}))
			f.writes++
		}
	}
	for _, c := range claims {
		for _, number := range issued.Void[c.Pool] {
			f.late = append(f.late, func() { f.create(c.Pool, number, nil) })
		}
		n := a.Decision(c.Pool).Granted
		if !f.unbound {
			n = min(n, Usable(quotas, c.Pool, c.UID, c.Cost, c.Tickets))
		}
		for i := range n {
			f.late = append(f.late, func() { f.create(c.Pool, c.Tickets.unused(i), c.Cost) })
		}
	}
	f.late = slices.DeleteFunc(f.late, func(write func()) bool {
		now := f.lag == 0 || f.random.IntN(3) == 0
		if now {
			write()
		}
		return now
	})
}

// age repeats the last version of everything, so that a view lags by some counts and not for ever.
func (f *fleet) age() {
	for i, versions := range f.quotas {
		f.quotas[i] = append(versions, last(versions))
	}
	for name, versions := range f.pools {
		f.pools[name] = append(versions, last(versions))
	}
}

// settle lets the views catch up.
func (f *fleet) settle() {
	defer func(lag int) { f.lag = lag }(f.lag)
	f.lag = 0
	for range 6 {
		f.score()
	}
}

func (f *fleet) used(q *Quota) Amounts {
	used := Amounts{}
	for name, versions := range f.pools {
		if q.ShareOf(name) >= 0 {
			used.Add(last(versions).used())
		}
	}
	return used
}

func (f *fleet) excess() string {
	for _, versions := range f.quotas {
		q := last(versions)
		for r, n := range q.vector(f.used(q)) {
			if n > q.limits[r] {
				return fmt.Sprintf("quota %s: %d %s, above %d", q.Name, n, q.resources[r], q.limits[r])
			}
		}
	}
	return ""
}

// anyFleet has two quotas that overlap, and pools of several sizes.
func anyFleet(seed uint64) (f *fleet, anyCost func() Amounts) {
	random := rand.New(rand.NewPCG(seed, 1))
	anyCost = func() Amounts { return Amounts{runners: 1, cpu: 1000 << random.IntN(4)} }
	anyShare := func(name string) v1alpha1.Share {
		return share(name, random.Int32N(2), 1+random.Int32N(3), Amounts{runners: random.Int64N(2)})
	}
	return newFleet(seed, 6, map[string]Amounts{"a/x": anyCost(), "a/y": anyCost(), "b/x": anyCost(), "c/x": anyCost()},
		newQuota("fleet", Amounts{runners: 4 + random.Int64N(40), cpu: 8000 + random.Int64N(150_000)}, anyShare("a"), anyShare("b"), anyShare("c")),
		newQuota("team", Amounts{runners: 3 + random.Int64N(30)}, anyShare("a"), anyShare("c")),
	), anyCost
}

// churn gives the first excess that it sees.
func (f *fleet) churn(anyCost func() Amounts) string {
	for range 300 {
		switch name, n := f.names[f.random.IntN(len(f.names))], f.random.IntN(20); {
		case n == 0:
			f.change(name, func(p *pool) { p.cost = anyCost() })
		case n == 1:
			f.change(name, func(p *pool) { p.queue = nil })
		case n < 4:
			f.queue(name, 1+f.random.IntN(12))
		case n < 10:
			f.finishOne()
		default:
			f.score()
		}
		if excess := f.excess(); excess != "" {
			return excess
		}
	}
	return ""
}

func TestNoLagPassesALimitOrStrandsAJob(t *testing.T) {
	for seed := range uint64(60) {
		f, anyCost := anyFleet(seed)
		if excess := f.churn(anyCost); excess != "" {
			t.Fatalf("seed %d: %s", seed, excess)
		}
		for {
			f.settle()
			if f.used(last(f.quotas[0]))[runners] == 0 {
				break
			}
			for range 10 {
				f.finishOne()
			}
		}
		for name, versions := range f.pools {
			if left := len(last(versions).queue); left > 0 {
				t.Errorf("seed %d: %d jobs of %s wait beside an empty quota", seed, left, name)
			}
		}
	}
}

func TestWithoutGrantsLagPassesTheLimit(t *testing.T) {
	f, anyCost := anyFleet(1)
	if f.unbound = true; f.churn(anyCost) == "" {
		t.Error("the views do not lag enough to test anything")
	}
}

// saturate keeps every queue long, and gives each pool's mean use.
func (f *fleet) saturate(steps int) map[string]Amounts {
	sums := map[string]Amounts{}
	for range steps {
		for _, name := range f.names {
			if len(last(f.pools[name]).queue) < 40 {
				f.queue(name, 40)
			}
		}
		f.finishOne()
		for range 8 {
			f.score()
			f.age()
		}
		for _, name := range f.names {
			if sums[name] == nil {
				sums[name] = Amounts{}
			}
			sums[name].Add(last(f.pools[name]).used())
		}
	}
	return sums
}

func TestUseConvergesToTheWeights(t *testing.T) {
	for seed := range uint64(4) {
		f := newFleet(seed, 2, map[string]Amounts{"a/x": {runners: 1, cpu: 1000}, "b/x": {runners: 1, cpu: 2000}, "c/x": {runners: 1, cpu: 1000}},
			newQuota("fleet", Amounts{cpu: 36_000}, share("a", 0, 1, nil), share("b", 0, 2, nil), share("c", 0, 3, nil)))
		// The first to come borrows everything.
		f.queue("a/x", 40)
		f.settle()
		f.saturate(100)
		used := f.saturate(100)
		all := float64(used["a/x"][cpu] + used["b/x"][cpu] + used["c/x"][cpu])
		for i, name := range f.names {
			if part := float64(used[name][cpu]) / all; math.Abs(part-float64(i+1)/6) > 0.04 || all < 0.9*100*36_000 {
				t.Errorf("seed %d: %s has %.2f of %.0f", seed, name, part, all/100)
			}
		}
	}
}

func TestNoShareOrPoolStarves(t *testing.T) {
	for seed := range uint64(8) {
		small, large := Amounts{runners: 1, cpu: 1000}, Amounts{runners: 1, cpu: 9000 + int64(seed)*1000}
		f := newFleet(seed, 2, map[string]Amounts{"a/small": small, "b/large": large, "c/small": small, "c/large": large},
			newQuota("fleet", Amounts{cpu: 16_000}, share("a", 0, 50, nil), share("b", 0, 1, nil), share("c", 0, 1, nil)))
		f.saturate(50)
		clear(f.served)
		f.saturate(200)
		if len(f.served) < len(f.names) {
			t.Errorf("seed %d: served %v", seed, f.served)
		}
	}
}

func TestABurstWithRoomNeedsOneWrite(t *testing.T) {
	for _, burst := range []int{10, 200} {
		f := newFleet(0, 0, map[string]Amounts{"a/x": {runners: 1}, "b/x": {runners: 1}}, newQuota("fleet", Amounts{runners: 1000}, share("a", 0, 1, nil), share("b", 0, 1, nil)))
		for range burst {
			f.queue("a/x", 1)
			f.score()
		}
		if f.settle(); f.served["a/x"] != burst || f.writes != 1 || f.voided != 0 {
			t.Errorf("%d jobs: served %v with %d writes and %d tombstones", burst, f.served, f.writes, f.voided)
		}
		// What ran ahead is taken back as far as another pool needs it.
		f.queue("b/x", 2000)
		if f.settle(); f.served["b/x"] != 1000-burst {
			t.Errorf("after %d jobs: served %v", burst, f.served)
		}
	}
}
