package simgithub

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// Permission is something that a credential may do.
type Permission string

// The permissions that the API checks. A credential has them all unless it is given a list.
const (
	// ManageRunners covers the runners and runner groups of any scope.
	ManageRunners Permission = "runners"
	// ReadActions covers runs and jobs.
	ReadActions Permission = "actions"
	// WriteActions covers re-runs.
	WriteActions Permission = "actions:write"
	// ManageHooks covers hooks and their deliveries.
	ManageHooks Permission = "hooks"
)

var allPermissions = []Permission{ManageRunners, ReadActions, WriteActions, ManageHooks}

type credential struct {
	name        string // see Request.Credential
	account     string // whose limits it draws on
	permissions []Permission
	scopes      []string // nil means all
	expiresAt   time.Time
	app         *app
	isJWT       bool
}

type app struct {
	App
	owner *scope
	key   *rsa.PublicKey
}

type credentialTable struct {
	tokens  map[string]*credential
	apps    map[int64]*app // by installation
	budgets map[string]*budget
}

// TokenOption narrows a token.
type TokenOption func(*credential)

// WithPermissions gives a token only these permissions.
func WithPermissions(permissions ...Permission) TokenOption {
	return func(c *credential) { c.permissions = permissions }
}

// WithScopes lets a token see only these scopes and what is in them. Anything else is 404.
func WithScopes(scopes ...string) TokenOption {
	return func(c *credential) { c.scopes = append([]string{}, scopes...) }
}

// WithUser makes a token share its limits with the user's other tokens.
func WithUser(user string) TokenOption {
	return func(c *credential) { c.account = "user/" + user }
}

// WithExpiry makes a token stop working at a time.
func WithExpiry(at time.Time) TokenOption {
	return func(c *credential) { c.expiresAt = at }
}

// AddToken adds or replaces a personal access token. By default it may do everything, everywhere,
// and has limits of its own.
func (s *Server) AddToken(token string, options ...TokenOption) {
	added := &credential{name: token, account: token, permissions: allPermissions}
	for _, option := range options {
		option(added)
	}
	s.locked(func() { s.tokens[token] = added })
}

// RevokeToken makes a token answer 401. Given App.Credential, it revokes the tokens issued so far.
func (s *Server) RevokeToken(token string) {
	s.locked(func() { s.revoke(token) })
}

func (s *Server) revoke(name string) {
	for token, c := range s.tokens {
		if c.name == name {
			delete(s.tokens, token)
		}
	}
}

// App is a GitHub App and one installation of it. AddApp fills in what is left empty.
type App struct {
	ID             int64
	InstallationID int64
	// PrivateKey is in PEM. Apps that are given none share one key.
	PrivateKey []byte
	// Organization is where it is installed.
	Organization string
	// Repositories are the bare names of those that it may see. The default is all.
	Repositories []string
	Permissions  []Permission
	// TokenLifetime defaults to an hour.
	TokenLifetime time.Duration
}

// Credential is the name under which the installation's calls are logged and limited.
func (a App) Credential() string { return fmt.Sprintf("installation/%d", a.InstallationID) }

// NewPrivateKey returns a fresh key for an App, in PEM.
func NewPrivateKey() []byte {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

var sharedPrivateKey = sync.OnceValue(NewPrivateKey)

// AddApp adds or replaces an installation, and returns it complete.
func (s *Server) AddApp(a App) App {
	if a.PrivateKey == nil {
		a.PrivateKey = sharedPrivateKey()
	}
	if a.Permissions == nil {
		a.Permissions = allPermissions
	}
	key := must(jwt.ParseRSAPrivateKeyFromPEM(a.PrivateKey))
	s.lock()
	defer s.unlock()
	a.ID, a.InstallationID = cmp.Or(a.ID, s.nextID()), cmp.Or(a.InstallationID, s.nextID())
	a.Organization, a.TokenLifetime = cmp.Or(a.Organization, DefaultOrganization), cmp.Or(a.TokenLifetime, time.Hour)
	s.apps[a.InstallationID] = &app{App: a, owner: s.mustScope(a.Organization), key: &key.PublicKey}
	return a
}

// RemoveApp uninstalls an App and revokes its tokens.
func (s *Server) RemoveApp(a App) {
	s.lock()
	defer s.unlock()
	delete(s.apps, a.InstallationID)
	s.revoke(a.Credential())
}

func (a *app) sees(c *scope) bool {
	return c.within(a.owner) && (c == a.owner || a.Repositories == nil || containsFold(a.Repositories, c.name))
}

func (s *Server) sees(c *credential, target *scope) bool {
	if c.app != nil {
		return c.app.sees(target)
	}
	return c.scopes == nil || slices.ContainsFunc(c.scopes, func(path string) bool { return target.within(s.findScope(path)) })
}

// authenticate returns nil for a token that is unknown, revoked or expired.
func (s *Server) authenticate(token string) *credential {
	c := s.tokens[token]
	if c == nil {
		return s.authenticateApp(token)
	}
	if !c.expiresAt.IsZero() && !s.now.Before(c.expiresAt) {
		return nil
	}
	return c
}

func (s *Server) authenticateApp(token string) *credential {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	for _, a := range s.apps {
		var claims jwt.RegisteredClaims
		_, err := parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return a.key, nil })
		if err != nil || claims.Issuer != strconv.FormatInt(a.ID, 10) {
			continue
		}
		// Libraries sign with the machine's time, which knows nothing of the test's jumps.
		if currentAt(claims, s.now) || currentAt(claims, time.Now()) {
			name := "app/" + claims.Issuer
			return &credential{name: name, account: name, app: a, isJWT: true}
		}
	}
	return nil
}

func currentAt(claims jwt.RegisteredClaims, now time.Time) bool {
	return claims.VerifyIssuedAt(now, true) && claims.VerifyExpiresAt(now, true) &&
		claims.ExpiresAt.Sub(now) <= 10*time.Minute
}
