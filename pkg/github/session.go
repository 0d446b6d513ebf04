package github

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"startline.dev/startline/pkg/core/scope"
)

// Session is one credential at work in one scope, for the length of one event.
type Session struct {
	Scope scope.Scope

	clients   *Clients
	namespace string
	account   *account
	client    *client
	meter     Meter
}

// Credential names the session's Secret.
func (s *Session) Credential() string { return s.account.name }

// IsApp tells whether the credential is a GitHub App.
func (s *Session) IsApp() bool { return s.client.app != nil }

// Quota is the credential's, as of its last reply in this process.
func (s *Session) Quota() Quota {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	return s.account.quota
}

func (s *Session) now() time.Time { return s.account.options.Clock.Now() }

// call is one request. Its path is relative to the API's base.
type call struct {
	kind         endpoint
	method, path string
	body, result any
	etag         string
}

// asApp tells whether the endpoint wants the App's own signature instead of an installation's token.
func (c call) asApp() bool { return strings.HasPrefix(c.path, "app/") }

// barred is nil unless GitHub has lately rejected the credential, or told it to wait.
func (s *Session) barred(ctx context.Context, kind endpoint) error {
	if err := s.account.held(wholeCredential, s.client.version); err != nil {
		return err
	}
	if until := s.account.pause(ctx, s.client.version).until(kind); until.After(s.now()) {
		return &WaitError{Credential: s.Credential(), Until: until, Limited: true}
	}
	return nil
}

// do makes a call, and repeats it if the Secret turns out to have been rotated.
func (s *Session) do(ctx context.Context, c call) (reply, error) {
	answer, err := s.attempt(ctx, c)
	if rejected, ok := errors.AsType[*AccessError](err); !ok || rejected.Reason != CredentialRejected {
		return answer, err
	}
	maxAge := time.Duration(0)
	if answer.status == 0 {
		// The rejection is only remembered, and the Secret was read again at the time.
		maxAge = faultLifetime
	}
	fresh, loadErr := s.account.load(ctx, maxAge)
	if loadErr != nil || fresh.version == s.client.version {
		return answer, err
	}
	if err := fresh.admits(s.namespace, s.Scope.Server); err != nil {
		return reply{}, err
	}
	rotated := *s
	rotated.client = fresh
	return rotated.attempt(ctx, c)
}

// attempt makes a call if the pace and GitHub's limits allow it.
func (s *Session) attempt(ctx context.Context, c call) (reply, error) {
	if err := s.barred(ctx, c.kind); err != nil {
		return reply{}, err
	}
	pace, result := s.account.paces[c.kind], notCounted
	if err := s.account.paced(pace.take(s.now())); err != nil {
		return reply{}, err
	}
	defer func() { pace.finish(s.now(), result) }()
	select {
	case s.account.slots <- struct{}{}:
		defer func() { <-s.account.slots }()
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	// The calls that held the slots may have been refused meanwhile.
	if err := s.barred(ctx, c.kind); err != nil {
		return reply{}, err
	}
	answer, err := s.authenticated(ctx, c)
	if l, limited := answer.limit(s.now()); limited {
		until := s.account.obey(ctx, s.client.version, l)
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
func (s *Session) interpret(c call, answer reply, err error) error {
	noToken := errors.As(err, new(*tokenError)) && answer.status < http.StatusInternalServerError
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return refusal(CertificateUntrusted, "The certificate of %s cannot be verified. If a private CA signed it, put that CA in the key %s of Secret %s.",
			s.client.api.Host, keyCA, s.Credential())
	case noToken || answer.status == http.StatusUnauthorized && !c.asApp():
		fix := "The token is wrong, expired or revoked: replace " + keyToken
		if s.IsApp() {
			fix = fmt.Sprintf("Check %s, %s and %s, and that the App is installed and not suspended", keyApp, keyInstallation, keyPrivateKey)
		}
		err = refusal(CredentialRejected, "GitHub rejects the credential in Secret %s. %s.", s.Credential(), fix)
		s.account.hold(wholeCredential, s.client.version, err)
		return err
	case err != nil:
		return err
	case answer.status >= http.StatusMultipleChoices && (answer.status != http.StatusNotModified || c.etag == ""):
		return &statusError{status: answer.status, call: c.method + " " + c.path, message: answer.message}
	}
	s.account.limits.relax(s.now())
	return nil
}

// authenticated sends a call. An App's token may end before its time, so a 401 earns it one new token.
func (s *Session) authenticated(ctx context.Context, c call) (reply, error) {
	if c.asApp() {
		return s.send(ctx, c, s.client.asApp(), "")
	}
	for renewed := false; ; renewed = true {
		token, forget, err := s.client.bearer(ctx)
		if refused, ok := errors.AsType[*tokenError](err); ok {
			return refused.reply, err
		} else if err != nil {
			return reply{}, err
		}
		answer, err := s.send(ctx, c, s.client.transport, token)
		if quota, stated := answer.quota(); stated {
			s.account.mu.Lock()
			s.account.quota = quota
			s.account.mu.Unlock()
		}
		if answer.status != http.StatusUnauthorized || forget == nil {
			return answer, err
		}
		if forget(); renewed {
			return answer, err
		}
	}
}

// send fails only if no answer came, or a good one cannot be read.
func (s *Session) send(ctx context.Context, c call, transport http.RoundTripper, token string) (reply, error) {
	if deadline, ok := ctx.Deadline(); ok && c.kind == registering && time.Until(deadline) < RegistrationTime {
		return reply{}, s.account.paced(s.now().Add(time.Second))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A go-github client that has seen a limit makes up refusals of its own, so none is used twice.
	api := gogithub.NewClient(&http.Client{Transport: transport, CheckRedirect: checkRedirect})
	api.BaseURL = s.client.api
	request, err := api.NewRequest(c.method, c.path, c.body)
	if err != nil {
		return reply{}, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if c.etag != "" {
		request.Header.Set("If-None-Match", c.etag)
	}
	response, err := api.Do(ctx, request, c.result)
	if response == nil {
		return reply{}, fmt.Errorf("calling GitHub: %w", err)
	}
	if strings.HasPrefix(c.path, s.runnersPath()) {
		if response.Request != nil && response.Request.Response != nil {
			s.account.moved.Store(s.Scope, true)
		} else {
			s.account.moved.Delete(s.Scope)
		}
	}
	answer := reply{status: response.StatusCode, header: response.Header, message: messageIn(err), cursor: response.Cursor}
	answer.more = strings.Contains(response.Header.Get("Link"), `rel="next"`)
	if err != nil && answer.status < http.StatusMultipleChoices {
		return answer, fmt.Errorf("reading GitHub's answer to %s %s: %w", c.method, c.path, err)
	}
	return answer, nil
}
