// Package scope reads the GitHub URL of a pool.
package scope

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// Scope is where runners register: an enterprise, an organisation (Owner alone) or a repository.
type Scope struct {
	Server
	Enterprise string
	Owner      string
	Repository string
}

// Server is one GitHub.
type Server struct {
	Scheme string
	// Host is in lower case, with its port unless that is the default.
	Host string
}

var segment = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// ValidSegment tells whether a name can stand in a URL's path as it is.
func ValidSegment(name string) bool {
	return segment.MatchString(name) && name != "." && name != ".."
}

// Parse reads an organisation's, a repository's or an enterprise's URL.
func Parse(raw string) (Scope, error) {
	server, path, err := split(raw)
	if err != nil {
		return Scope{}, err
	}
	first, second, nested := strings.Cut(strings.Trim(path, "/"), "/")
	repository := strings.TrimSuffix(second, ".git")
	switch {
	case !ValidSegment(first) || nested && !ValidSegment(repository):
		return Scope{}, fmt.Errorf("the path %q is not ORGANISATION, OWNER/REPOSITORY or enterprises/NAME", path)
	case nested && strings.EqualFold(first, "enterprises"):
		return Scope{Server: server, Enterprise: second}, nil
	default:
		return Scope{Server: server, Owner: first, Repository: repository}, nil
	}
}

// ParseServer reads the server from any of its URLs.
func ParseServer(raw string) (Server, error) {
	server, _, err := split(raw)
	return server, err
}

// split never repeats the URL in an error, since it may hold a password.
func split(raw string) (Server, string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || u.User != nil {
		return Server{}, "", errors.New("not a URL of the form https://HOST/PATH")
	}
	server := Server{Scheme: u.Scheme, Host: Host(u)}
	if u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		return Server{}, "", fmt.Errorf("%s needs https: plain http is for loopback only", server.Host)
	}
	return server, u.Path, nil
}

// Host gives the one spelling of a URL's host by which hosts are compared.
func Host(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":443")
	if host == "www.github.com" {
		return "github.com"
	}
	return host
}

func isLoopback(hostname string) bool {
	address, err := netip.ParseAddr(hostname)
	return strings.EqualFold(hostname, "localhost") || err == nil && address.IsLoopback()
}

// Web is the server's address, without a trailing slash.
func (s Server) Web() string { return s.Scheme + "://" + s.Host }

// API is the base of the server's REST API, with a trailing slash.
func (s Server) API() string {
	if s.Host == "github.com" || strings.HasSuffix(s.Host, ".ghe.com") {
		return s.Scheme + "://api." + s.Host + "/"
	}
	return s.Web() + "/api/v3/"
}

// Path is the scope's path in the REST API, such as orgs/acme.
func (s Scope) Path() string {
	switch {
	case s.Enterprise != "":
		return "enterprises/" + s.Enterprise
	case s.Repository != "":
		return "repos/" + s.Owner + "/" + s.Repository
	default:
		return "orgs/" + s.Owner
	}
}

// Page is the scope's address on the web, such as https://github.com/acme.
func (s Scope) Page() string {
	if s.Enterprise != "" {
		return s.Web() + "/" + s.Path()
	}
	return strings.TrimSuffix(s.Web()+"/"+s.Owner+"/"+s.Repository, "/")
}
