package scaleset

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"k8s.io/utils/clock"

	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

const (
	apiVersion = "6.0-preview"
	// callTimeout applies to all but a poll, which has its caller's deadline.
	callTimeout = github.RegistrationTime
	// maxReplyBytes is far above a message of 50 entries.
	maxReplyBytes = 4 << 20
)

// Client is one credential at work on the scale sets of one scope.
type Client struct {
	credential *rest.Client
	clock      clock.PassiveClock
	admin      *adminToken
	pace       *pace
}

// request is one call. Its URL and its authorization may hold secrets, so errors give only its name.
type request struct {
	name          string
	method        string
	url           *url.URL
	authorization string
	header        http.Header
	body          any
	// held is true for a poll.
	held bool
}

// call makes a request of the service with the admin token. A token may end before its time, so a 401 earns one new one.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, body, result any) error {
	for renewed := false; ; renewed = true {
		grant, err := c.grant(ctx)
		if err != nil {
			return err
		}
		content, err := c.send(ctx, request{
			name: method + " " + path, method: method, url: serviceURL(grant.service, path, query), authorization: "Bearer " + grant.token, body: body,
		})
		if statusOf(err) == http.StatusUnauthorized && !renewed {
			c.admin.forget(grant)
			continue
		}
		if err != nil || result == nil || len(content) == 0 {
			return err
		}
		return decode(content, result)
	}
}

// serviceURL keeps the path and the query that GitHub put in the service's address.
func serviceURL(base *url.URL, path string, query url.Values) *url.URL {
	address, values := base.JoinPath(path), base.Query()
	for key := range query {
		values.Set(key, query.Get(key))
	}
	values.Set("api-version", apiVersion)
	address.RawQuery = values.Encode()
	return address
}

// trustedURL reads an address that GitHub named. A token goes there only over https or to loopback.
func trustedURL(what, raw string) (*url.URL, error) {
	if _, err := scope.ParseServer(raw); err != nil {
		return nil, fmt.Errorf("GitHub named no usable address for %s: %w", what, err)
	}
	return url.Parse(raw)
}

// send gives the body of a success. It follows no redirect, which could lead a token to a host that GitHub did not name.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	if !r.held {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	outgoing, err := r.build(ctx)
	if err != nil {
		return nil, err
	}
	response, err := c.credential.Transport().RoundTrip(outgoing)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, github.Refusal(github.CertificateUntrusted, "The certificate of %s cannot be verified.", r.url.Host).
			WithFix("If a private CA signed it, put that CA in the key ca.crt of Secret %s.", c.credential.Credential())
	} else if err != nil {
		return nil, fmt.Errorf("calling %s (%s): %w", r.url.Host, r.name, err)
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("reading GitHub's answer to %s: %w", r.name, err)
	}
	// Any body may start with a byte-order mark, which the JSON decoder refuses.
	content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if response.StatusCode/100 != 2 {
		return nil, newError(r.name, response, content)
	}
	return content, nil
}

func (r request) build(ctx context.Context) (*http.Request, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.header != nil {
		outgoing.Header = r.header.Clone()
	}
	outgoing.Header.Set("Authorization", r.authorization)
	outgoing.Header.Set("Content-Type", "application/json")
	outgoing.Header.Set("User-Agent", "startline")
	return outgoing, nil
}

func decode(content []byte, result any) error {
	if err := json.Unmarshal(content, result); err != nil {
		return fmt.Errorf("reading GitHub's answer: %w", err)
	}
	return nil
}

// list is how the service sends any list. It has no pages.
type list[T any] struct {
	Value []T `json:"value"`
}
