package simgithub

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// Routes of the scale-set protocol, as Request.Route and Call.Route give them.
const (
	RouteAdminToken = "/actions/runner-registration"
	RouteSets       = servicePath + "/_apis/runtime/runnerscalesets"
	RouteSet        = RouteSets + "/{set}"
	RouteSessions   = RouteSet + "/sessions"
	RouteSession    = RouteSessions + "/{session}"
	RouteJITConfig  = RouteSet + "/generatejitconfig"
	RouteAgents     = servicePath + "/_apis/distributedtask/pools/0/agents"
	RouteAgent      = RouteAgents + "/{id}"
	RoutePoll       = queuePath
	RouteMessage    = queuePath + "/{id}"
)

const (
	servicePath    = "/tenant/rest"
	queuePath      = "/tenant/scalesets/message"
	actionsVersion = "6.0-preview"
	byteOrderMark  = "\ufeff"
)

type tokenKind int

const (
	registrationToken tokenKind = iota + 1
	adminToken
	queueToken
)

// grant is what one of the protocol's tokens stands for.
type grant struct {
	kind       tokenKind
	credential string
	scope      *scope
	issuedAt   time.Time
	expiresAt  time.Time
	used       bool
	set        *scaleSet
	session    *session
}

// actionsService is the scale-set protocol's side of GitHub, which has an address of its own.
type actionsService struct {
	actions     *httptest.Server
	actionsURL  string
	pollLatency time.Duration
	grants      map[string]*grant
	sets        []*scaleSet
	lastSetID   int64
}

type actionsCall struct {
	Request
	http   *http.Request
	query  url.Values
	header http.Header
	token  string
	grant  *grant
	// set is the one in the path.
	set     *scaleSet
	limited bool
}

func (c *actionsCall) id(name string) int64 {
	id, _ := strconv.ParseInt(c.http.PathValue(name), 10, 64)
	return id
}

type plainText string

// exception is an error under its .NET name.
func exception(status int, name, message string) reply {
	assembly := "GitHub.Actions.Runtime.WebApi"
	if strings.HasPrefix(name, "TaskAgent") {
		assembly = "GitHub.DistributedTask.WebApi"
	}
	return reply{status, struct {
		Message  string `json:"message"`
		TypeName string `json:"typeName"`
	}{message, assembly + "." + name + ", " + assembly}}
}

func valueList[T any](values []T) reply {
	return ok(struct {
		Count int `json:"count"`
		Value []T `json:"value"`
	}{len(values), append([]T{}, values...)})
}

// ActionsURL is the address of the scale-set protocol's service, which is not the API's.
func (s *Server) ActionsURL() string { return s.actions.URL }

// ActionsHandler serves what ActionsURL does.
func (s *Server) ActionsHandler() http.Handler { return s.actions.Config.Handler }

// SetActionsURL sets the address that clients are sent to for the scale-set protocol.
func (s *Server) SetActionsURL(address string) { s.locked(func() { s.actionsURL = address }) }

// SetPollLatency gives the calls to a set's queue a latency of their own.
func (s *Server) SetPollLatency(latency time.Duration) { s.locked(func() { s.pollLatency = latency }) }

// ExpireScaleSetTokens makes every admin and queue token issued so far answer 401, before its time.
func (s *Server) ExpireScaleSetTokens() {
	s.lock()
	defer s.unlock()
	clear(s.grants)
	for _, set := range s.sets {
		set.wakePolls()
	}
}

func (s *Server) startActionsService() {
	s.grants = map[string]*grant{}
	for _, base := range []string{repoRoute, orgRoute, enterpriseRoute} {
		route := base + "/actions/runners/registration-token"
		s.mux.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
			s.serveEndpoint(w, r, route, endpoint{handle: s.issueRegistrationToken, needs: ManageRunners})
		})
	}
	mux := http.NewServeMux()
	add := func(mux *http.ServeMux, method, route string, kind tokenKind, handle func(*actionsCall) reply) {
		mux.HandleFunc(method+" "+route, func(w http.ResponseWriter, r *http.Request) { s.serveActions(w, r, route, kind, handle) })
	}
	add(s.mux, http.MethodPost, RouteAdminToken, registrationToken, s.issueAdminToken)
	add(mux, http.MethodGet, servicePath+"/_apis/runtime/runnergroups/", adminToken, s.findGroups)
	add(mux, http.MethodGet, RouteSets, adminToken, s.listSets)
	add(mux, http.MethodPost, RouteSets, adminToken, s.postSet)
	add(mux, http.MethodGet, RouteSet, adminToken, func(c *actionsCall) reply { return ok(s.describeSet(c.set)) })
	add(mux, http.MethodPatch, RouteSet, adminToken, s.patchSet)
	add(mux, http.MethodDelete, RouteSet, adminToken, s.removeSet)
	add(mux, http.MethodPost, RouteJITConfig, adminToken, s.generateSetConfig)
	add(mux, http.MethodGet, RouteAgents, adminToken, s.listAgents)
	add(mux, http.MethodGet, RouteAgent, adminToken, s.getAgent)
	add(mux, http.MethodDelete, RouteAgent, adminToken, s.deleteAgent)
	add(mux, http.MethodPost, RouteSessions, adminToken, s.createSession)
	add(mux, http.MethodPatch, RouteSession, adminToken, s.refreshSession)
	add(mux, http.MethodDelete, RouteSession, adminToken, s.deleteSession)
	add(mux, http.MethodPost, RouteSet+"/acquirejobs", queueToken, s.acquireJobs)
	add(mux, http.MethodGet, RouteSet+"/acquirablejobs", adminToken, s.acquirableJobs)
	add(mux, http.MethodGet, RoutePoll, queueToken, s.poll)
	add(mux, http.MethodDelete, RouteMessage, queueToken, s.deleteMessage)
	s.actions = httptest.NewServer(mux)
	s.actionsURL = s.actions.URL
}

func (s *Server) issue(g *grant, lifetime time.Duration) string {
	if g.kind != registrationToken {
		lifetime = cmp.Or(s.faults.ScaleSets.TokenLifetime, lifetime)
	}
	g.issuedAt, g.expiresAt = s.now, s.now.Add(lifetime)
	claims := jwt.RegisteredClaims{ID: rand.Text(), ExpiresAt: jwt.NewNumericDate(g.expiresAt)}
	token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(rand.Text())))
	s.grants[token] = g
	return token
}

func (s *Server) issueRegistrationToken(c *call) reply {
	return reply{http.StatusCreated, struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}{s.issue(&grant{kind: registrationToken, credential: c.Credential, scope: c.scope}, time.Hour), s.now.Add(time.Hour)}}
}

func (s *Server) issueAdminToken(c *actionsCall) reply {
	var request struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}
	if first := !c.grant.used; first && s.faults.ScaleSets.RefuseFreshToken || s.now.Sub(c.grant.issuedAt) < s.faults.ScaleSets.FreshTokenLag {
		c.grant.used = true
		return failure(http.StatusUnauthorized, "Bad credentials")
	}
	if json.Unmarshal(c.Body, &request) != nil || request.Event != "register" {
		return failure(http.StatusUnprocessableEntity, "Invalid request.")
	}
	if page, err := url.Parse(request.URL); err != nil || page.Host == "" || s.findScope(strings.Trim(page.Path, "/")) != c.grant.scope {
		return notFound()
	}
	return ok(struct {
		URL   string `json:"url"`
		Token string `json:"token"`
	}{s.actionsURL + servicePath + "/", s.issue(&grant{kind: adminToken, credential: c.Credential, scope: c.grant.scope}, 17*time.Minute)})
}

func (s *Server) serveActions(w http.ResponseWriter, r *http.Request, route string, kind tokenKind, handle func(*actionsCall) reply) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	c := &actionsCall{
		Request: Request{Method: r.Method, Route: route, Host: r.Host, Path: r.RequestURI, Body: body},
		http:    r, query: r.URL.Query(), header: w.Header(), token: token,
	}
	var interceptor func(Request) Outcome
	var latency time.Duration
	s.locked(func() {
		if interceptor, latency = s.interceptor, time.Duration(s.latency.Load()); strings.HasPrefix(route, queuePath) {
			latency = cmp.Or(s.pollLatency, latency)
		}
		if c.grant = s.grants[token]; c.grant != nil {
			c.Credential = c.grant.credential
		} else if kind != registrationToken && s.tokens[token] != nil {
			s.violations = append(s.violations, "a credential was sent to the scale-set service's host")
		}
	})
	var outcome Outcome
	if interceptor != nil {
		outcome = interceptor(c.Request)
	}
	s.sleep(outcome.Delay + latency/2)
	status, content := s.processActions(c, outcome, kind, handle)
	s.sleep(latency / 2)
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("ActivityId", newGUID())
	w.WriteHeader(status)
	_, _ = w.Write(content) // the caller may have gone
}

func (s *Server) processActions(c *actionsCall, outcome Outcome, kind tokenKind, handle func(*actionsCall) reply) (status int, content []byte) {
	s.lock()
	defer s.unlock()
	var answer reply
	if !outcome.Disconnect && (outcome.Status == 0 || outcome.AfterWork) {
		var refused bool
		if answer, refused = s.checkActionsCall(c, kind); !refused {
			answer = handle(c)
		}
	}
	switch {
	case outcome.Disconnect || outcome.LoseReply:
		answer = reply{}
	case outcome.Status != 0:
		answer = reply{outcome.Status, plainText(outcome.Message)}
		maps.Copy(c.header, outcome.Header)
	}
	s.calls = append(s.calls, Call{
		Method: c.Method, Route: c.Route, Host: c.Host, Path: c.Path, Credential: c.Credential, Status: answer.status, Limited: c.limited, Time: s.now,
	})
	if text, plain := answer.body.(plainText); plain {
		return answer.status, []byte(text)
	}
	if status, content = answer.encode(); content != nil {
		c.header.Set("Content-Type", "application/json; charset=utf-8")
		content = append([]byte(byteOrderMark), content...)
	}
	return status, content
}

func invalidToken() reply {
	return exception(http.StatusUnauthorized, "InvalidTokenException", "The token is not valid.")
}

func (s *Server) checkActionsCall(c *actionsCall, kind tokenKind) (refusal reply, refused bool) {
	scheme := "Bearer "
	if kind == registrationToken {
		scheme = "RemoteAuth "
	}
	if s.grants[c.token] == nil || c.grant.kind != kind || !s.now.Before(c.grant.expiresAt) || !strings.HasPrefix(c.http.Header.Get("Authorization"), scheme) {
		return invalidToken(), true
	}
	if strings.HasPrefix(c.Route, servicePath) && c.query.Get("api-version") != actionsVersion {
		return exception(http.StatusBadRequest, "VssVersionNotSpecifiedException", "No api-version was supplied."), true
	}
	if len(c.Body) > 0 && !strings.HasPrefix(c.http.Header.Get("Content-Type"), "application/json") {
		return reply{status: http.StatusUnsupportedMediaType}, true
	}
	if c.http.PathValue("set") != "" {
		c.set = s.findSet(func(set *scaleSet) bool { return set.ID == c.id("set") && set.scope == c.grant.scope })
		if c.set == nil {
			return setNotFound(c.id("set")), true
		}
	}
	if kind == queueToken {
		return s.checkQueueToken(c)
	}
	return reply{}, false
}

func setNotFound(id int64) reply {
	return exception(http.StatusNotFound, "RunnerScaleSetNotFoundException", fmt.Sprintf("No runner scale set found with identifier %d.", id))
}

func (s *Server) checkQueueToken(c *actionsCall) (refusal reply, refused bool) {
	switch g := c.grant; {
	case s.grants[c.token] == nil || !s.now.Before(g.expiresAt):
		return invalidToken(), true
	case s.findSet(func(set *scaleSet) bool { return set == g.set }) == nil:
		return setNotFound(g.set.ID), true
	case g.set.session != g.session || strings.HasPrefix(c.Route, queuePath) && c.query.Get("sessionId") != g.session.id:
		return s.sessionGone(), true
	}
	return reply{}, false
}
