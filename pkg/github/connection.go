package github

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"
	"golang.org/x/sync/singleflight"

	"startline.dev/startline/pkg/core/scope"
)

const (
	// maxInFlight stays under the 100 concurrent calls that GitHub allows a credential.
	maxInFlight = 64
	// callTimeout outlasts GitHub's own cut-off at 10 s.
	callTimeout = 11 * time.Second
	// RegistrationTime is what must be left of a context for a registration to begin. One that is cut
	// off may succeed all the same, and then its config is lost.
	RegistrationTime = callTimeout
	maxRedirects     = 5
	userAgent        = "startline"
)

// connection is one version of a credential's Secret, ready to use.
type connection struct {
	credential
	version string
	api     *url.URL
	// connections is the bottom of transport, which keeps every request on the credential's host.
	connections *http.Transport
	transport   http.RoundTripper
	// anyHost is for the scale-set service, which never gets the credential.
	anyHost http.RoundTripper

	// installation holds an App's token.
	installation atomic.Pointer[ghinstallation.Transport]
	minting      singleflight.Group
}

func newConnection(content credential, version string, wrap func(http.RoundTripper) http.RoundTripper) (*connection, error) {
	api, err := url.Parse(content.server.API())
	if err != nil {
		return nil, err
	}
	c := &connection{credential: content, version: version, api: api, connections: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: content.roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: callTimeout,
		MaxIdleConnsPerHost: maxInFlight,
		IdleConnTimeout:     90 * time.Second,
		ForceAttemptHTTP2:   true,
		// Without pings, all calls would queue on a connection that a NAT has silently dropped.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}}
	var next http.RoundTripper = c.connections
	if wrap != nil {
		next = wrap(next)
	}
	c.transport, c.anyHost = oneHost{api: api, next: next}, next
	if c.app != nil {
		c.installation.Store(ghinstallation.NewFromAppsTransport(c.asApp(), c.app.installation))
	}
	return c, nil
}

// oneHost refuses to leave the API's host, wherever a redirect points.
type oneHost struct {
	api  *url.URL
	next http.RoundTripper
}

func (t oneHost) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != t.api.Scheme || scope.Host(request.URL) != t.api.Host {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, fmt.Errorf("refusing to send a credential for %s to %s://%s", t.api.Host, request.URL.Scheme, request.URL.Host)
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", userAgent)
	return t.next.RoundTrip(request)
}

// checkRedirect follows a renamed repository, but never turns a write into a read that would pass for its success.
func checkRedirect(request *http.Request, via []*http.Request) error {
	if request.Method != via[0].Method || len(via) > maxRedirects {
		return errors.New("refusing a redirect that changes the method or goes round in circles")
	}
	return nil
}

// asApp signs requests as the App itself.
func (c *connection) asApp() *ghinstallation.AppsTransport {
	// The only error is a missing signer.
	transport, _ := ghinstallation.NewAppsTransportWithOptions(c.transport, 0, ghinstallation.WithSigner(c.app))
	transport.BaseURL = c.api.String()
	return transport
}

// Sign names the issuer itself, because the library takes only a numeric App id.
func (a *app) Sign(claims jwt.Claims) (string, error) {
	if registered, ok := claims.(*jwt.RegisteredClaims); ok {
		registered.Issuer = a.issuer
	}
	return jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(a.key)
}

// bearer gives the token to send, and for an App a function that forgets it.
// A burst shares one token request, even one that fails.
func (c *connection) bearer(ctx context.Context) (token string, forget func(), err error) {
	if c.app == nil {
		return c.token, nil, nil
	}
	installation := c.installation.Load()
	token, err = Shared(ctx, &c.minting, fmt.Sprintf("%p", installation), func(ctx context.Context) (string, error) {
		token, err := installation.Token(ctx)
		if refused, ok := errors.AsType[*ghinstallation.HTTPError](err); ok && refused.Response != nil {
			return "", &tokenError{replyOf(refused.Response)}
		}
		return token, err
	})
	return token, func() {
		c.installation.CompareAndSwap(installation, ghinstallation.NewFromAppsTransport(c.asApp(), c.app.installation))
	}, err
}

// tokenError is GitHub's refusal to issue an installation token.
type tokenError struct{ Reply }

func (e *tokenError) Error() string {
	return fmt.Sprintf("GitHub answered the App's token request with %d: %s", e.Status, e.message)
}
