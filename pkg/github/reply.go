package github

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/core/text"
)

const (
	maxMessageBytes = 200
	// longestWait is the longest of GitHub's windows, with a margin. A later time is a broken header.
	longestWait = 65 * time.Minute
	// registrationBucket is a quota of its own, which GitHub may charge registrations to.
	registrationBucket = "actions_runner_registration"
)

// limitWords tell a limit from a missing permission (403) or an invalid request (422).
var limitWords = regexp.MustCompile(`(?i)rate limit|abuse|too many requests|too quickly|spammed`)

// Reply is GitHub's answer without its data.
type Reply struct {
	Status int
	Header http.Header
	// Cursor starts the next page, in a list that has cursors.
	Cursor     string
	Redirected bool

	request, message string
}

// replyOf reads and closes a response that did not come through go-github.
func replyOf(response *http.Response) Reply {
	defer func() { _ = response.Body.Close() }()
	copied := *response
	return Reply{Status: response.StatusCode, Header: response.Header, message: messageIn(gogithub.CheckResponse(&copied))}
}

func messageIn(err error) string {
	var parts []string
	if plain, ok := errors.AsType[*gogithub.ErrorResponse](err); ok {
		parts = append(parts, plain.Message)
		for _, detail := range plain.Errors {
			parts = append(parts, detail.Message)
		}
	} else if errors.As(err, new(*gogithub.AbuseRateLimitError)) || errors.As(err, new(*gogithub.RateLimitError)) {
		parts = append(parts, "rate limit exceeded")
	}
	return text.Truncate(text.Line(strings.TrimSpace(strings.Join(parts, " "))), maxMessageBytes)
}

// limit is what a reply says about waiting.
type limit struct {
	// refused is true if the limit stopped this very call.
	refused bool
	// until is zero if GitHub named no time.
	until time.Time
	// hourly is true for a spent quota, and false for going too fast.
	hourly            bool
	registrationsOnly bool
	// scope is set if the limit holds only for registrations there.
	scope string
}

// limit reads the headers itself: go-github misses 429, and waits for the reset when quota remains.
func (r Reply) limit(now time.Time) (limit, bool) {
	spent := r.Header.Get("X-RateLimit-Remaining") == "0"
	retryAt := r.retryAt(now)
	l := limit{hourly: spent, registrationsOnly: spent && r.Header.Get("X-RateLimit-Resource") == registrationBucket}
	switch r.Status {
	case http.StatusTooManyRequests:
		l.refused = true
	case http.StatusForbidden:
		l.refused = spent || !retryAt.IsZero() || limitWords.MatchString(r.message)
	case http.StatusUnprocessableEntity, http.StatusServiceUnavailable:
		l.refused = !retryAt.IsZero() || limitWords.MatchString(r.message) && !jobWords.MatchString(r.message)
	}
	switch reset := time.Unix(r.number("X-RateLimit-Reset"), 0); {
	case l.refused && !retryAt.IsZero():
		l.until = retryAt
	case spent && reset.After(now):
		l.until = reset
	}
	if latest := now.Add(longestWait); l.until.After(latest) {
		l.until = latest
	}
	return l, l.refused || !l.until.IsZero()
}

// RetryAt is when the headers of a refusal say that a call may be made again, or zero.
func RetryAt(header http.Header, now time.Time) time.Time {
	l, _ := Reply{Status: http.StatusTooManyRequests, Header: header}.limit(now)
	return l.until
}

func (r Reply) retryAt(now time.Time) time.Time {
	value := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return now.Add(time.Duration(max(seconds, 1)) * time.Second)
	}
	if at, err := http.ParseTime(value); err == nil && at.After(now) {
		return at
	}
	return time.Time{}
}

// Quota is a credential's hourly allowance of ordinary calls. Limit is 0 if GitHub stated none.
type Quota struct {
	Limit, Remaining int
	Reset            time.Time
}

func (r Reply) quota() (Quota, bool) {
	bucket := r.Header.Get("X-RateLimit-Resource")
	q := Quota{Limit: int(r.number("X-RateLimit-Limit")), Remaining: int(r.number("X-RateLimit-Remaining"))}
	if reset := r.number("X-RateLimit-Reset"); reset > 0 {
		q.Reset = time.Unix(reset, 0)
	}
	return q, q.Limit > 0 && (bucket == "" || bucket == "core") && r.Status != http.StatusUnauthorized
}

func (r Reply) number(header string) int64 {
	n, _ := strconv.ParseInt(r.Header.Get(header), 10, 64)
	return n
}

var jobWords = regexp.MustCompile(`(?i)running a job`)

// MentionsJob tells whether a message of GitHub's says that a runner has a job.
func MentionsJob(message string) bool { return jobWords.MatchString(message) }
