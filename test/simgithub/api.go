package simgithub

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Call is an entry in the log of API calls.
type Call struct {
	Method string
	// Route, Host, Path and Credential are as in Request.
	Route      string
	Host       string
	Path       string
	Credential string
	// Status is 0 if the connection was closed instead.
	Status int
	// Limited is set if a rate limit refused the call.
	Limited bool
	Time    time.Time
}

// Calls returns the log of API calls, oldest first.
func (s *Server) Calls() []Call {
	s.lock()
	defer s.unlock()
	return slices.Clone(s.calls)
}

// endpoint is one route's rules and work.
type endpoint struct {
	handle    func(*call) reply
	needs     Permission
	forApp    bool // takes the App's JWT, and nothing else
	free      bool // costs no primary quota
	registers bool
}

// call is an API call under way.
type call struct {
	Request
	http       *http.Request
	query      url.Values
	endpoint   endpoint
	token      string
	credential *credential
	budget     *budget
	alongside  int // the credential's other calls in flight on arrival
	scope      *scope
	header     http.Header
	limited    bool
}

type reply struct {
	status int
	body   any
}

type errorJSON struct {
	Message       string `json:"message"`
	Documentation string `json:"documentation_url"`
	Status        string `json:"status"`
}

func ok(body any) reply { return reply{http.StatusOK, body} }

func failure(status int, message string) reply {
	return reply{status, errorJSON{cmp.Or(message, http.StatusText(status)), "https://docs.github.com/rest", strconv.Itoa(status)}}
}

func notFound() reply { return failure(http.StatusNotFound, "") }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	routed, address := *r, *r.URL
	routed.URL, routed.RequestURI = &address, r.URL.RequestURI()
	if !isAPIHost(r.Host) {
		address.Path, address.RawPath = strings.TrimPrefix(address.Path, apiPrefix), strings.TrimPrefix(address.RawPath, apiPrefix)
	}
	s.mux.ServeHTTP(w, &routed)
}

func (s *Server) serveEndpoint(w http.ResponseWriter, r *http.Request, route string, e endpoint) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	c := &call{
		Request: Request{Method: r.Method, Route: route, Host: r.Host, Path: r.RequestURI, Credential: token, Body: body},
		http:    r, query: r.URL.Query(), endpoint: e, token: token, header: w.Header(),
	}
	var outcome Outcome
	if interceptor := s.arrive(c); interceptor != nil {
		outcome = interceptor(c.Request)
	}
	latency := time.Duration(s.latency.Load())
	s.sleep(outcome.Delay + latency/2)
	status, content := s.process(c, outcome)
	s.sleep(latency / 2)
	if c.budget != nil {
		s.locked(func() { c.budget.inFlight-- })
	}
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(content) // the caller may have gone
}

func (s *Server) arrive(c *call) (interceptor func(Request) Outcome) {
	s.lock()
	defer s.unlock()
	if known := s.tokens[c.token]; known != nil {
		c.Credential = known.name
	}
	if c.credential = s.authenticate(c.token); c.credential != nil {
		c.Credential, c.budget = c.credential.name, s.budgetOf(c.credential.account)
		c.alongside = c.budget.inFlight
		c.budget.inFlight++
	}
	return s.interceptor
}

// process does a call's work as far as the outcome allows, and logs it. Status 0 means no reply.
func (s *Server) process(c *call, outcome Outcome) (status int, content []byte) {
	s.lock()
	defer s.unlock()
	if !outcome.Disconnect && (outcome.Status == 0 || outcome.AfterWork) {
		status, content = s.answer(c)
	}
	switch {
	case outcome.Disconnect || outcome.LoseReply:
		status = 0
	case outcome.Status != 0:
		status, content = outcome.Status, mustJSON(failure(outcome.Status, outcome.Message).body)
		c.header.Del("ETag")
		maps.Copy(c.header, outcome.Header)
	}
	s.calls = append(s.calls, Call{c.Method, c.Route, c.Host, c.Path, c.Credential, status, c.limited, s.now})
	return status, content
}

func (s *Server) answer(c *call) (status int, content []byte) {
	if c.http.UserAgent() == "" {
		return failure(http.StatusForbidden, "Request forbidden by administrative rules. Please make sure your request has a User-Agent header.").encode()
	}
	if c.credential == nil || c.credential.isJWT != c.endpoint.forApp {
		return failure(http.StatusUnauthorized, "Bad credentials").encode()
	}
	defer s.addQuotaHeaders(c)
	c.scope = s.findScope(scopePath(c.http))
	if refusal, refused := s.limit(c); refused {
		c.limited = true
		return refusal.encode()
	}
	if moved, found := s.redirect(c); found {
		return moved.encode()
	}
	status, content = s.authorized(c).encode()
	if c.Method == http.MethodGet && status == http.StatusOK && c.unchanged(content) {
		return http.StatusNotModified, nil
	}
	if !c.endpoint.free {
		s.charge(c)
	}
	return status, content
}

func (s *Server) authorized(c *call) reply {
	installation := c.credential.app != nil
	if c.credential.isJWT {
		return c.endpoint.handle(c)
	}
	if !installation {
		c.header.Set("X-OAuth-Scopes", classicScopes(c.credential.permissions))
	}
	if installation && c.scope != nil && c.scope.kind == enterpriseScope {
		return failure(http.StatusForbidden, "Resource not accessible by integration")
	}
	if scopePath(c.http) != "" && (c.scope == nil || !s.sees(c.credential, c.scope)) {
		return notFound()
	}
	if c.endpoint.needs == "" || slices.Contains(c.credential.permissions, c.endpoint.needs) {
		return c.endpoint.handle(c)
	}
	c.header.Set("X-Accepted-GitHub-Permissions", acceptedPermission(c.endpoint.needs, c.scope.kind))
	if installation {
		return failure(http.StatusForbidden, "Resource not accessible by integration")
	}
	return failure(http.StatusForbidden, "Resource not accessible by personal access token")
}

// unchanged sets the ETag, which holds for one token only, and reports whether the caller has it.
func (c *call) unchanged(content []byte) bool {
	hash := sha256.New()
	hash.Write([]byte(c.token))
	hash.Write(content)
	tag := fmt.Sprintf(`W/"%x"`, hash.Sum(nil))
	c.header.Set("ETag", tag)
	c.header.Set("Cache-Control", "private, max-age=60, s-maxage=60")
	return c.http.Header.Get("If-None-Match") == tag
}

func (r reply) encode() (status int, content []byte) {
	if r.body == nil {
		return r.status, nil
	}
	return r.status, mustJSON(r.body)
}

func scopePath(r *http.Request) string {
	switch {
	case r.PathValue("repo") != "":
		return r.PathValue("owner") + "/" + r.PathValue("repo")
	case r.PathValue("enterprise") != "":
		return enterprisePrefix + r.PathValue("enterprise")
	default:
		return r.PathValue("org")
	}
}

// id reads a number from the path. Anything else gives 0, which names nothing.
func (c *call) id(name string) int64 {
	id, _ := strconv.ParseInt(c.http.PathValue(name), 10, 64)
	return id
}
