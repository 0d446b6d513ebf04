package simgithub

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const deliveryRetention = 3 * 24 * time.Hour

type pingJSON struct {
	Zen    string   `json:"zen"`
	HookID int64    `json:"hook_id"`
	Hook   hookJSON `json:"hook"`
}

type hookJSON struct {
	ID     int64          `json:"id"`
	Name   string         `json:"name"`
	Active bool           `json:"active"`
	Events []string       `json:"events"`
	Config hookConfigJSON `json:"config"`
}

type hookConfigJSON struct {
	URL         string `json:"url"`
	ContentType string `json:"content_type"`
	InsecureSSL string `json:"insecure_ssl"`
	Secret      string `json:"secret,omitempty"`
}

type deliveryJSON struct {
	ID             int64        `json:"id"`
	GUID           string       `json:"guid"`
	DeliveredAt    timestamp    `json:"delivered_at"`
	Redelivery     bool         `json:"redelivery"`
	Duration       float64      `json:"duration"`
	Status         string       `json:"status"`
	StatusCode     int          `json:"status_code"`
	Event          string       `json:"event"`
	Action         *string      `json:"action"`
	InstallationID *int64       `json:"installation_id"`
	RepositoryID   *int64       `json:"repository_id"`
	ThrottledAt    timestamp    `json:"throttled_at"`
	Request        *messageJSON `json:"request,omitempty"`
	Response       *messageJSON `json:"response,omitempty"`
}

type messageJSON struct {
	Headers map[string]string `json:"headers"`
	Payload json.RawMessage   `json:"payload"`
}

func (h *hook) json() hookJSON {
	config := hookConfigJSON{URL: h.URL, ContentType: "json", InsecureSSL: "0"}
	if h.Form {
		config.ContentType = "form"
	}
	if h.Secret != "" {
		config.Secret = "********"
	}
	return hookJSON{h.id, "web", !h.Inactive, h.Events, config}
}

func (a *attempt) json() deliveryJSON {
	result := deliveryJSON{
		ID: a.ID, GUID: a.GUID, DeliveredAt: timestamp(a.Time), Redelivery: a.Redelivery,
		Duration: a.duration.Seconds(), Status: a.outcome, StatusCode: a.Status, Event: a.Event,
	}
	if a.JobID != 0 {
		result.Action, result.RepositoryID = new(a.Action), new(a.owner.id)
	}
	if a.installationID != 0 {
		result.InstallationID = new(a.installationID)
	}
	return result
}

// hooksOf lists the hooks of the calling App, or else of the scope in the path.
func (s *Server) hooksOf(c *call) []*hook {
	return filtered(s.hooks, func(h *hook) bool {
		if c.credential.isJWT {
			return h.App == c.credential.app.ID
		}
		return h.App == 0 && (h.scope == c.scope || h.scope == nil && c.scope.kind == organizationScope)
	})
}

func (s *Server) hookIn(c *call) *hook {
	for _, h := range s.hooksOf(c) {
		if c.credential.isJWT || h.id == c.id("hook") {
			return h
		}
	}
	return nil
}

func (s *Server) listHooks(c *call) reply { return ok(mapped(page(c, s.hooksOf(c)), (*hook).json)) }

func (s *Server) getHook(c *call) reply {
	if h := s.hookIn(c); h != nil {
		return ok(h.json())
	}
	return notFound()
}

func (s *Server) getAppHookConfig(c *call) reply {
	if h := s.hookIn(c); h != nil {
		return ok(h.json().Config)
	}
	return notFound()
}

func (s *Server) listed(c *call, a *attempt) bool {
	return s.now.Sub(a.Time) < deliveryRetention && (c.scope == nil || a.owner.within(c.scope))
}

func (h *hook) search(id int64) (at int, found bool) {
	return slices.BinarySearchFunc(h.attempts, id, func(a *attempt, id int64) int { return cmp.Compare(a.ID, id) })
}

func (s *Server) listDeliveries(c *call) reply {
	h := s.hookIn(c)
	if h == nil {
		return notFound()
	}
	end := len(h.attempts)
	if cursor, err := strconv.ParseInt(c.query.Get("cursor"), 10, 64); err == nil {
		end, _ = h.search(cursor)
	}
	result, status := []deliveryJSON{}, c.query.Get("status")
	for _, a := range slices.Backward(h.attempts[:end]) {
		// The failure filter goes by the code, so it misses attempts that got no answer.
		if !s.listed(c, a) || status == "failure" && a.Status < 400 || status == "success" && !a.OK() {
			continue
		}
		if len(result) == c.pageSize() {
			c.header.Set("Link", c.link("next", "cursor", strconv.FormatInt(result[len(result)-1].ID, 10)))
			break
		}
		result = append(result, a.json())
	}
	return ok(result)
}

func (s *Server) attemptIn(c *call) *attempt {
	h := s.hookIn(c)
	if h == nil {
		return nil
	}
	if at, found := h.search(c.id("id")); found && s.listed(c, h.attempts[at]) {
		return h.attempts[at]
	}
	return nil
}

func (s *Server) getDelivery(c *call) reply {
	a := s.attemptIn(c)
	if a == nil {
		return notFound()
	}
	result := a.json()
	result.Request, result.Response = &messageJSON{a.headers(a.hook.Hook), a.render()}, &messageJSON{}
	return ok(result)
}

func (s *Server) redeliver(c *call) reply {
	a := s.attemptIn(c)
	if a == nil {
		return notFound()
	}
	again := a.message
	again.Redelivery, again.ID, again.Status, again.Time = true, 0, 0, time.Time{}
	s.outbox = append(s.outbox, again)
	return reply{http.StatusAccepted, struct{}{}}
}
