package github

import (
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/golang-jwt/jwt/v4"

	"startline.dev/startline/pkg/core/scope"
)

// The keys of a credential's Secret.
const (
	keyToken        = "github_token"
	keyApp          = "github_app_id"
	keyInstallation = "github_app_installation_id"
	keyPrivateKey   = "github_app_private_key"
	keyURL          = "github_url"
	keyLegacyURL    = "github_enterprise_url"
	keyNamespaces   = "namespaces"
	keyCA           = "ca.crt"
)

// credential is the content of a Secret: a token or an App.
type credential struct {
	name   string
	server scope.Server
	// namespaces is empty for all.
	namespaces []string
	// roots is nil for the system's.
	roots *x509.CertPool
	token string
	app   *app
}

type app struct {
	// issuer is the App's id or its client id.
	issuer       string
	installation int64
	key          *rsa.PrivateKey
}

// secretData reads a Secret's values. A blank one counts as absent, since charts write those.
type secretData map[string][]byte

func (d secretData) get(key string) string {
	return strings.TrimSpace(strings.TrimPrefix(string(d[key]), "\ufeff"))
}

func parseCredential(name string, data secretData) (credential, error) {
	c := credential{name: name, token: data.get(keyToken)}
	c.namespaces = strings.FieldsFunc(strings.ToLower(data.get(keyNamespaces)), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	var appErr, serverErr, rootsErr error
	c.app, appErr = data.app()
	c.server, serverErr = data.server()
	c.roots, rootsErr = data.roots()
	if err := cmp.Or(data.checkKind(), appErr, serverErr, rootsErr); err != nil {
		return credential{}, Refusal(CredentialInvalid, "Secret %s is not a valid credential: %v.", name, err).
			WithFix("Correct the Secret; docs/install.md lists its keys.")
	}
	return c, nil
}

func (d secretData) hasApp() bool {
	return d.get(keyApp) != "" || d.get(keyInstallation) != "" || d.get(keyPrivateKey) != ""
}

func (d secretData) checkKind() error {
	switch token := d.get(keyToken); {
	case token == "" && !d.hasApp():
		return fmt.Errorf("give it %s, or %s, %s and %s", keyToken, keyApp, keyInstallation, keyPrivateKey)
	case token != "" && d.hasApp():
		return fmt.Errorf("it has both %s and an App's keys; remove one or the other", keyToken)
	case !isWord(token):
		return fmt.Errorf("%s must be the token alone, in ASCII with no space or line break inside", keyToken)
	}
	return nil
}

func isWord(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' })
}

func (d secretData) app() (*app, error) {
	if !d.hasApp() {
		return nil, nil
	}
	issuer := d.get(keyApp)
	if issuer == "" || !isWord(issuer) {
		return nil, fmt.Errorf("%s must be the App's id or client id", keyApp)
	}
	installation, err := strconv.ParseInt(d.get(keyInstallation), 10, 64)
	if err != nil || installation <= 0 {
		return nil, fmt.Errorf("%s must be the number at the end of the installation's URL", keyInstallation)
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(d.get(keyPrivateKey)))
	if err != nil {
		return nil, fmt.Errorf("%s must be the App's .pem file, with its line breaks", keyPrivateKey)
	}
	return &app{issuer: issuer, installation: installation, key: key}, nil
}

func (d secretData) server() (scope.Server, error) {
	key := keyURL
	if d.get(keyURL) == "" && d.get(keyLegacyURL) != "" {
		key = keyLegacyURL
	}
	server, err := scope.ParseServer(cmp.Or(d.get(key), "https://github.com"))
	if err != nil {
		return scope.Server{}, fmt.Errorf("%s: %w", key, err)
	}
	return server, nil
}

func (d secretData) roots() (*x509.CertPool, error) {
	if d.get(keyCA) == "" {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(d.get(keyCA))) {
		return nil, errors.New(keyCA + " must hold PEM certificates")
	}
	return roots, nil
}

// admits is nil if a pool in the namespace may send the credential to the server.
func (c credential) admits(namespace string, server scope.Server) error {
	switch {
	case len(c.namespaces) > 0 && !slices.Contains(c.namespaces, namespace):
		return Refusal(NamespaceNotAllowed, "Secret %s does not serve pools in namespace %s.", c.name, namespace).
			WithFix("Add the namespace to its key %s.", keyNamespaces)
	case server != c.server:
		return Refusal(HostMismatch, "Secret %s is for %s, but github.url names %s.", c.name, c.server.Web(), server.Web()).
			WithFix("Set the Secret's key %s, or use another credential.", keyURL)
	}
	return nil
}
