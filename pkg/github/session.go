package github

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/core/scope"
)

// Session is one credential at work in one scope, for the length of one event.
type Session struct {
	Scope scope.Scope

	namespace string
	account   *account
	client    *connection
}

// Version changes whenever the credential's Secret does.
func (s *Session) Version() string { return s.client.version }

// Credential names the session's Secret.
func (s *Session) Credential() string { return s.account.name }

// IsApp tells whether the credential is a GitHub App.
func (s *Session) IsApp() bool { return s.client.app != nil }

// Installation is the id of an App's installation. It is for Apps only.
func (s *Session) Installation() int64 { return s.client.app.installation }

// Quota is the credential's, as of its last reply in this process.
func (s *Session) Quota() Quota {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	return s.account.quota
}

// QuotaToSpare tells whether half of the quota is left, or the server states none.
func (s *Session) QuotaToSpare() bool {
	quota := s.Quota()
	return quota.Remaining >= quota.Limit/2 || !quota.Reset.After(s.now())
}

func (s *Session) now() time.Time { return s.account.options.Clock.Now() }

// Call is one request to the REST API.
type Call struct {
	Kind Endpoint
	// AsApp is true if the endpoint wants the App's own signature instead of an installation's token.
	AsApp bool
	// ETag makes a read conditional.
	ETag string
	// Send makes the request. It may be called again with a new token.
	Send func(context.Context, *gogithub.Client) (*gogithub.Response, error)
}

// CanRegister is nil unless GitHub has lately rejected the credential or limited its registrations.
func (s *Session) CanRegister(ctx context.Context) error { return s.blocked(ctx, Registering) }

// Budget is how many registrations the credential could begin now, or an error if none.
func (s *Session) Budget(ctx context.Context) (int, error) {
	if err := s.CanRegister(ctx); err != nil {
		return 0, err
	}
	spare, until := s.account.paces[Registering].spare(sharer(ctx, Registering), s.now())
	return spare, s.account.waitUntil(until)
}

// CanRegisterInSet is CanRegister for a scale set, to which the REST API's limits do not apply.
func (s *Session) CanRegisterInSet(ctx context.Context) error {
	if until := s.account.pause(ctx, s.client.version).ScopesLimitedUntil[s.scopeKey()]; until.After(s.now()) {
		return &WaitError{Credential: s.Credential(), Until: until, Limited: true}
	}
	return s.Remembered(wholeCredential)
}

func (s *Session) scopeKey() string { return strings.ToLower(s.Scope.Path()) }

// PauseRegistrations tells every service that GitHub has refused a registration in this scope with 429, and gives the wait.
func (s *Session) PauseRegistrations(ctx context.Context, header http.Header) error {
	l := limit{until: RetryAt(header, s.now()), scope: s.scopeKey()}
	return &WaitError{Credential: s.Credential(), Until: s.account.recordLimit(ctx, s.client.version, l), Limited: true}
}

// Transport has the credential's proxy and certificates. It adds no token, and reaches any host.
func (s *Session) Transport() http.RoundTripper { return s.client.anyHost }

// Remember keeps a refusal for a while, so that the same request is not repeated. A new Secret ends that.
func (s *Session) Remember(subject string, refusal error) {
	now := s.now()
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	maps.DeleteFunc(s.account.refusals, func(_ string, r recentRefusal) bool { return !now.Before(r.until) })
	if r, ok := s.account.refusals[subject]; !ok || r.version != s.Version() {
		s.account.refusals[subject] = recentRefusal{err: refusal, version: s.Version(), until: now.Add(refusalLifetime)}
	}
}

// Remembered gives the refusal that Remember keeps for a subject, or nil.
func (s *Session) Remembered(subject string) error {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	if r := s.account.refusals[subject]; r.version == s.Version() && s.now().Before(r.until) {
		return r.err
	}
	return nil
}

// blocked is nil unless GitHub has lately rejected the credential, or told it to wait.
func (s *Session) blocked(ctx context.Context, kind Endpoint) error {
	if err := s.Remembered(wholeCredential); err != nil {
		return err
	}
	if until := s.account.pause(ctx, s.client.version).until(kind, s.scopeKey()); until.After(s.now()) {
		return &WaitError{Credential: s.Credential(), Until: until, Limited: true}
	}
	return nil
}

// Do makes a call, and repeats it if the Secret turns out to have been rotated.
func (s *Session) Do(ctx context.Context, c Call) (Reply, error) {
	answer, err := s.attempt(ctx, c)
	if rejected, ok := errors.AsType[*AccessError](err); !ok || rejected.Reason != CredentialRejected {
		return answer, err
	}
	maxAge := time.Duration(0)
	if answer.Status == 0 {
		// The rejection is only remembered, and the Secret was read again at the time.
		maxAge = faultLifetime
	}
	fresh, loadErr := s.account.load(ctx, maxAge)
	if loadErr != nil || fresh.version == s.client.version {
		return answer, err
	}
	if err := fresh.admits(s.namespace, s.Scope.Server); err != nil {
		return Reply{}, err
	}
	rotated := *s
	rotated.client = fresh
	return rotated.attempt(ctx, c)
}

// attempt makes a call if the pace and GitHub's limits allow it.
func (s *Session) attempt(ctx context.Context, c Call) (Reply, error) {
	if err := s.blocked(ctx, c.Kind); err != nil {
		return Reply{}, err
	}
	pace, pool, result := s.account.paces[c.Kind], sharer(ctx, c.Kind), notCounted
	if err := s.account.waitUntil(pace.take(pool, s.now())); err != nil {
		return Reply{}, err
	}
	defer func() { pace.finish(pool, s.now(), result) }()
	select {
	case s.account.slots <- struct{}{}:
		defer func() { <-s.account.slots }()
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
	// The calls that held the slots may have been refused meanwhile.
	if err := s.blocked(ctx, c.Kind); err != nil {
		return Reply{}, err
	}
	answer, err := s.authenticated(ctx, c)
	if l, limited := answer.limit(s.now()); limited {
		until := s.account.recordLimit(ctx, s.client.version, l)
		if l.refused {
			if !l.hourly {
				result = tooFast
			}
			return answer, &WaitError{Credential: s.Credential(), Until: until, Limited: true}
		}
	}
	if err = s.interpret(c, answer, err); !Skippable(err) {
		result = counted
	}
	return answer, err
}

// interpret gives the error of a call that no limit refused.
func (s *Session) interpret(c Call, answer Reply, err error) error {
	noToken := errors.As(err, new(*tokenError)) && answer.Status < http.StatusInternalServerError
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return Refusal(CertificateUntrusted, "The certificate of %s cannot be verified.", s.client.api.Host).
			WithFix("If a private CA signed it, put that CA in the key %s of Secret %s.", keyCA, s.Credential())
	case noToken || answer.Status == http.StatusUnauthorized && !c.AsApp:
		fix := "The token is wrong, expired or revoked: replace " + keyToken
		if s.IsApp() {
			fix = fmt.Sprintf("Check %s, %s and %s, and that the App is installed and not suspended", keyApp, keyInstallation, keyPrivateKey)
		}
		err = Refusal(CredentialRejected, "GitHub rejects the credential in Secret %s.", s.Credential()).WithFix("%s.", fix)
		s.Remember(wholeCredential, err)
		return err
	case err != nil:
		return err
	case answer.Status >= http.StatusMultipleChoices && (answer.Status != http.StatusNotModified || c.ETag == ""):
		return &statusError{status: answer.Status, request: answer.request, message: answer.message}
	}
	s.account.limits.resetBackoff(s.now())
	return nil
}

// authenticated sends a call. An App's token may end before its time, so a 401 earns it one new token.
func (s *Session) authenticated(ctx context.Context, c Call) (Reply, error) {
	if c.AsApp {
		return s.send(ctx, c, s.client.asApp(), "")
	}
	for renewed := false; ; renewed = true {
		token, forget, err := s.client.bearer(ctx)
		if refused, ok := errors.AsType[*tokenError](err); ok {
			return refused.Reply, err
		} else if err != nil {
			return Reply{}, err
		}
		answer, err := s.send(ctx, c, s.client.transport, token)
		if quota, stated := answer.quota(); stated {
			s.account.mu.Lock()
			s.account.quota = quota
			s.account.mu.Unlock()
		}
		if answer.Status != http.StatusUnauthorized || forget == nil {
			return answer, err
		}
		if forget(); renewed {
			return answer, err
		}
	}
}

// send fails only if no answer came, or a good one cannot be read.
func (s *Session) send(ctx context.Context, c Call, transport http.RoundTripper, token string) (Reply, error) {
	if deadline, ok := ctx.Deadline(); ok && c.Kind == Registering && time.Until(deadline) < RegistrationTime {
		return Reply{}, s.account.waitUntil(s.now().Add(time.Second))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := &callTransport{token: token, etag: c.ETag, next: transport}
	// A go-github client that has seen a limit makes up refusals of its own, so none is used twice.
	api := gogithub.NewClient(&http.Client{Transport: sent, CheckRedirect: checkRedirect})
	api.BaseURL = s.client.api
	response, err := c.Send(ctx, api)
	if response == nil {
		return Reply{}, fmt.Errorf("calling GitHub: %w", err)
	}
	answer := Reply{
		Status: response.StatusCode, Header: response.Header, message: messageIn(err), request: sent.requests[0],
		Cursor: response.Cursor, Redirected: len(sent.requests) > 1,
	}
	if err != nil && answer.Status < http.StatusMultipleChoices {
		return answer, fmt.Errorf("reading GitHub's answer to %s: %w", answer.request, err)
	}
	return answer, nil
}

// callTransport adds one call's headers, and notes its requests. There are several after a redirect.
type callTransport struct {
	token, etag string
	next        http.RoundTripper
	requests    []string
}

func (t *callTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.requests = append(t.requests, request.Method+" "+request.URL.Path)
	request = request.Clone(request.Context())
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	if t.etag != "" {
		request.Header.Set("If-None-Match", t.etag)
	}
	return t.next.RoundTrip(request)
}
