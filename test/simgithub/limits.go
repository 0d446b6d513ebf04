package simgithub

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"
)

const (
	coreBucket         = "core"
	registrationBucket = "actions_runner_registration"
	nominalQuota       = 5000
	writePoints        = 5
	limitsPage         = "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api"
)

// Limits are GitHub's rate limits. Each is off at 0, and counted per credential unless it says otherwise.
type Limits struct {
	// PerHour is the primary quota. While it is off, the headers show 5,000 calls, none of them used.
	PerHour int
	// RegistrationsPerHour charges generate-jitconfig to a bucket of its own instead.
	RegistrationsPerHour int
	// PointsPerMinute applies to each endpoint, over a sliding minute. A read costs 1, a write 5.
	PointsPerMinute int
	// Concurrent bounds the calls in flight.
	Concurrent int
	// CreationsPerMinute bounds POST calls.
	CreationsPerMinute int
	// RegistrationsPerFiveMinutes applies to each scope, whatever the credential.
	RegistrationsPerFiveMinutes int

	// Status is the answer to a refused call: 403, the default, or 429.
	Status int
	// OmitRetryAfter leaves Retry-After out of a secondary refusal.
	OmitRetryAfter bool
	// OmitHeaders sends no x-ratelimit headers, like an Enterprise Server with its limits off.
	OmitHeaders bool
}

// DocumentedLimits are the limits of github.com that are known to apply to runners.
func DocumentedLimits() Limits {
	return Limits{PerHour: nominalQuota, PointsPerMinute: 900, Concurrent: 100, RegistrationsPerFiveMinutes: 1500}
}

// SetLimits replaces the limits. Calls made so far count against the new ones.
func (s *Server) SetLimits(limits Limits) {
	s.locked(func() { s.limits = limits })
}

// ExhaustQuota leaves a credential without primary quota until a reset after d, even if limits are off.
func (s *Server) ExhaustQuota(credential string, d time.Duration) {
	s.locked(func() { s.budgetOf(credential).core = quota{exhausted: true, reset: wholeSecond(s.now.Add(d))} })
}

// Throttle refuses a credential's calls for d under a secondary limit, even if limits are off.
func (s *Server) Throttle(credential string, d time.Duration) {
	s.locked(func() { s.budgetOf(credential).throttledUntil = s.now.Add(d) })
}

// QuotaUsed counts the calls ever charged to a credential's primary quota, even if limits are off.
func (s *Server) QuotaUsed(credential string) int {
	s.lock()
	defer s.unlock()
	return s.budgetOf(credential).charged
}

type budget struct {
	core, registration quota
	charged            int
	inFlight           int
	endpoints          map[string]*window
	creations          window
	throttledUntil     time.Time
}

// quota is one primary bucket, in the hour that began with its first call.
type quota struct {
	used      int
	exhausted bool
	reset     time.Time
}

type quotaJSON struct {
	Limit     int    `json:"limit"`
	Remaining int    `json:"remaining"`
	Used      int    `json:"used"`
	Reset     int64  `json:"reset"`
	Resource  string `json:"resource"`
}

func (s *Server) budgetOf(credential string) *budget {
	if c := s.tokens[credential]; c != nil {
		credential = c.account
	}
	if s.budgets[credential] == nil {
		s.budgets[credential] = &budget{endpoints: map[string]*window{}}
	}
	return s.budgets[credential]
}

func (s *Server) bucketFor(c *call) string {
	if c.endpoint.registers && s.limits.RegistrationsPerHour > 0 {
		return registrationBucket
	}
	return coreBucket
}

func (s *Server) quotaIn(b *budget, bucket string) (q *quota, limit int) {
	q, limit = &b.core, s.limits.PerHour
	if bucket == registrationBucket {
		q, limit = &b.registration, s.limits.RegistrationsPerHour
	}
	if !s.now.Before(q.reset) {
		*q = quota{reset: wholeSecond(s.now.Add(time.Hour))}
	}
	return q, limit
}

func (s *Server) quotaReport(b *budget, bucket string) quotaJSON {
	q, limit := s.quotaIn(b, bucket)
	report := quotaJSON{Limit: cmp.Or(limit, nominalQuota), Used: min(q.used, limit), Reset: q.reset.Unix(), Resource: bucket}
	if q.exhausted {
		report.Used = report.Limit
	}
	report.Remaining = report.Limit - report.Used
	return report
}

func (s *Server) charge(c *call) {
	q, _ := s.quotaIn(c.budget, s.bucketFor(c))
	q.used++
	c.budget.charged++
}

func (s *Server) addQuotaHeaders(c *call) {
	if s.limits.OmitHeaders {
		return
	}
	report := s.quotaReport(c.budget, s.bucketFor(c))
	c.header.Set("X-RateLimit-Limit", strconv.Itoa(report.Limit))
	c.header.Set("X-RateLimit-Remaining", strconv.Itoa(report.Remaining))
	c.header.Set("X-RateLimit-Used", strconv.Itoa(report.Used))
	c.header.Set("X-RateLimit-Reset", strconv.FormatInt(report.Reset, 10))
	c.header.Set("X-RateLimit-Resource", report.Resource)
}

// limit returns the refusal of a call, if a limit refuses it.
func (s *Server) limit(c *call) (refusal reply, refused bool) {
	status := cmp.Or(s.limits.Status, http.StatusForbidden)
	if !c.endpoint.free && s.quotaReport(c.budget, s.bucketFor(c)).Remaining == 0 {
		return reply{status, errorJSON{"API rate limit exceeded.", limitsPage, strconv.Itoa(status)}}, true
	}
	wait := s.spendSecondary(c)
	if wait <= 0 {
		return reply{}, false
	}
	if !s.limits.OmitRetryAfter {
		c.header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	}
	const message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
	return reply{status, errorJSON{message, limitsPage + "#about-secondary-rate-limits", strconv.Itoa(status)}}, true
}

// spendSecondary counts a call against the secondary limits, or returns how long it has to wait.
func (s *Server) spendSecondary(c *call) time.Duration {
	b, key := c.budget, c.Method+" "+c.Route
	if b.endpoints[key] == nil {
		b.endpoints[key] = &window{}
	}
	wait := b.throttledUntil.Sub(s.now)
	if s.limits.Concurrent > 0 && c.alongside >= s.limits.Concurrent {
		wait = max(wait, time.Minute)
	}
	var windows []*window
	check := func(w *window, period time.Duration, limit int) {
		windows = append(windows, w)
		wait = max(wait, w.wait(s.now, period, limit))
	}
	calls := s.limits.PointsPerMinute
	if c.Method != http.MethodGet && calls > 0 {
		calls = max(1, calls/writePoints)
	}
	check(b.endpoints[key], time.Minute, calls)
	if c.Method == http.MethodPost {
		check(&b.creations, time.Minute, s.limits.CreationsPerMinute)
	}
	if c.endpoint.registers && c.scope != nil {
		check(&c.scope.registrations, 5*time.Minute, s.limits.RegistrationsPerFiveMinutes)
	}
	if wait <= 0 {
		for _, w := range windows {
			w.add(s.now)
		}
	}
	return wait
}

// wholeSecond rounds up, so that waiting until a reset header's time is always enough.
func wholeSecond(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }
