package scaleset

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/kube"
)

const (
	// renewEarly is how long before its end a token is replaced.
	renewEarly = 2 * time.Minute
	// assumedLifetime is for a token that does not say when it ends, or whose end is past on this machine's clock.
	assumedLifetime = 10 * time.Minute
	// refusalLifetime keeps the many pools of one credential from each asking again for what was refused.
	refusalLifetime = 20 * time.Second
	// freshFor is how long GitHub may take to accept a registration token. Its own client retries for 15 s.
	freshFor = 20 * time.Second
)

// freshToken gives GitHub time to accept a registration token that it has only just issued.
var freshToken = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Jitter: 0.2, Steps: 4}

// grant is an admin token and the service that it is for, or the failure to get them.
type grant struct {
	service *url.URL
	token   string
	err     error
	renewAt time.Time
}

// adminToken holds the grant of one version of a credential in one scope.
type adminToken struct {
	version string
	flight  singleflight.Group
	// unaccepted is a registration token to try again, and refusedSince the start of the refusals. The flight owns both.
	unaccepted   string
	refusedSince time.Time

	mu      sync.Mutex
	current *grant
}

func (a *adminToken) valid(now time.Time) *grant {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == nil || !now.Before(a.current.renewAt) {
		return nil
	}
	return a.current
}

func (a *adminToken) forget(refused *grant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == refused {
		a.current = nil
	}
}

// Authenticate is nil if the credential can get an admin token for the scope.
func (c *Client) Authenticate(ctx context.Context) error {
	_, err := c.grant(ctx)
	return err
}

// grant shares one exchange among all who need it.
func (c *Client) grant(ctx context.Context) (*grant, error) {
	if g := c.admin.valid(c.clock.Now()); g != nil {
		return g, g.err
	}
	g, err := github.Shared(ctx, &c.admin.flight, "", func(ctx context.Context) (*grant, error) {
		if g := c.admin.valid(c.clock.Now()); g != nil {
			return g, nil
		}
		g, err := c.exchange(ctx)
		if github.Refused(err) != nil {
			g = &grant{err: err, renewAt: c.clock.Now().Add(refusalLifetime)}
		} else if err != nil {
			return nil, err
		}
		c.admin.mu.Lock()
		defer c.admin.mu.Unlock()
		c.admin.current = g
		return g, nil
	})
	if err != nil {
		return nil, err
	}
	return g, g.err
}

// exchange turns the credential into a registration token, and that into an admin token. Both calls go to the
// credential's own host, which names the service.
func (c *Client) exchange(ctx context.Context) (*grant, error) {
	var content []byte
	var err error
	admin, where := c.admin, c.credential.Scope
	fresh := func() bool { return c.clock.Since(admin.refusedSince) < freshFor }
	token := admin.unaccepted
	if token == "" {
		admin.refusedSince = c.clock.Now()
	} else {
		content, err = c.redeem(ctx, token)
	}
	if token == "" || tooFresh(err) && !fresh() {
		if token, err = c.credential.RegistrationToken(ctx); err != nil {
			return nil, err
		}
		content, err = c.redeem(ctx, token)
	}
	if admin.unaccepted = ""; tooFresh(err) {
		// A new token would be just as fresh, so this one is kept.
		if admin.unaccepted = token; fresh() {
			return nil, c.waitBriefly()
		}
	}
	if refused := lasting(err); refused != nil {
		return nil, github.Refusal(github.RegistrationRefused, "GitHub does not let Secret %s use scale sets in %s (%d, %q).",
			c.credential.Credential(), where.Path(), refused.Status, refused.Message).WithFix("Check github.url, and that the server has scale sets.")
	} else if err != nil {
		return nil, err
	}
	var issued struct{ URL, Token string }
	if err := decode(content, &issued); err != nil {
		return nil, err
	}
	service, err := trustedURL("the scale-set service", issued.URL)
	if err != nil {
		return nil, github.Refusal(github.HostMismatch, "%v.", err).WithFix("Have the server name an https address.")
	}
	return &grant{service: service, token: issued.Token, renewAt: renewalTime(issued.Token, c.clock.Now())}, nil
}

func (c *Client) redeem(ctx context.Context, token string) (content []byte, err error) {
	where := c.credential.Scope
	address, err := url.Parse(where.API() + "actions/runner-registration")
	if err != nil {
		return nil, err
	}
	err = kube.Retry(freshToken, tooFresh, func() (err error) {
		content, err = c.send(ctx, request{
			name: "the request for an admin token", method: http.MethodPost, url: address, authorization: "RemoteAuth " + token,
			body: map[string]string{"url": where.Page(), "runner_event": "register"},
		})
		return err
	})
	return content, err
}

func tooFresh(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}

// renewalTime reads the token's end without checking its signature, which only GitHub can.
func renewalTime(token string, now time.Time) time.Time {
	var claims jwt.RegisteredClaims
	left := assumedLifetime
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err == nil && claims.ExpiresAt != nil && claims.ExpiresAt.After(now) {
		left = claims.ExpiresAt.Sub(now)
	}
	return now.Add(max(left-renewEarly, left/2))
}
