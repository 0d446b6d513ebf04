package simgithub

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Hook is a webhook that carries workflow_job events.
type Hook struct {
	URL string
	// Secret signs deliveries. Without one they carry no signature.
	Secret string
	// Form sends the payload form-encoded instead of as JSON.
	Form bool
	// Scope is what the hook belongs to. By default every organisation has it.
	Scope string
	// App, an App's id, makes it that App's hook instead.
	App int64
	// Inactive hooks are listed and get no deliveries.
	Inactive bool
	// Events defaults to workflow_job.
	Events []string
}

// Delivery is one webhook: about to be sent when a filter sees it, and attempted in Deliveries.
type Delivery struct {
	GUID string
	// Event is workflow_job or ping.
	Event      string
	Action     string
	JobID      int64
	Repository string
	RunnerName string
	Redelivery bool

	// The rest describes an attempt. Status is 0 if there was no answer.
	ID     int64
	Status int
	Time   time.Time
}

// OK reports whether an attempt succeeded.
func (d Delivery) OK() bool { return d.Status >= 200 && d.Status < 300 }

// Fate is what a filter does to a delivery. The zero value sends it at once.
type Fate struct {
	// Drop loses it without trace.
	Drop bool
	// Fail loses it and records a failed delivery, with FailStatus: by default 502, and 0 if negative.
	Fail       bool
	FailStatus int
	// Hold keeps it until ReleaseHeld.
	Hold  bool
	Delay time.Duration
	// Duplicates is the number of extra copies.
	Duplicates int
}

type hook struct {
	Hook
	id       int64
	scope    *scope
	attempts []*attempt
}

// message is a webhook for one hook. It is rendered only when it is sent, and without the lock.
type message struct {
	Delivery
	hook           *hook
	owner          *scope
	installationID int64
	render         func() []byte
	unsent         bool
}

type attempt struct {
	message
	duration time.Duration
	outcome  string
}

type hookTable struct {
	hooks    []*hook
	filter   func(Delivery) Fate
	outbox   []message
	held     []message
	attempts []*attempt
	sending  int
}

// SetWebhook adds a hook, or replaces the one with the same Scope and App, and returns its id.
func (s *Server) SetWebhook(h Hook) int64 {
	s.lock()
	defer s.unlock()
	if h.Events == nil {
		h.Events = []string{"workflow_job"}
	}
	for _, existing := range s.hooks {
		if existing.Scope == h.Scope && existing.App == h.App {
			existing.Hook = h
			return existing.id
		}
	}
	added := &hook{Hook: h, id: s.nextID()}
	if h.Scope != "" {
		added.scope = s.mustScope(h.Scope)
	}
	s.hooks = append(s.hooks, added)
	return added.id
}

// RemoveWebhooks removes every hook.
func (s *Server) RemoveWebhooks() {
	s.locked(func() { s.hooks = nil })
}

// FilterDeliveries decides the fate of every later delivery, redeliveries included; nil removes the
// filter. It is called concurrently, before the call that raised the event returns, and may call the Server.
func (s *Server) FilterDeliveries(filter func(Delivery) Fate) {
	s.locked(func() { s.filter = filter })
}

// Ping sends every hook the ping that GitHub sends to a new one.
func (s *Server) Ping() {
	s.lock()
	defer s.unlock()
	for _, h := range s.hooks {
		payload := mustJSON(pingJSON{Zen: "Keep it simple.", HookID: h.id, Hook: h.json()})
		s.outbox = append(s.outbox, message{
			Delivery: Delivery{GUID: s.newGUID(), Event: "ping"}, hook: h,
			owner: cmp.Or(h.scope, s.mustScope(DefaultOrganization)), render: func() []byte { return payload },
		})
	}
}

// Held returns the deliveries that are being held, oldest first.
func (s *Server) Held() []Delivery {
	s.lock()
	defer s.unlock()
	return mapped(s.held, func(m message) Delivery { return m.Delivery })
}

// ReleaseHeld sends all held deliveries, as Release does.
func (s *Server) ReleaseHeld() int { return s.Release(func(Delivery) bool { return true }) }

// Release sends the held deliveries that match, oldest first, each once the one before has been
// answered, and returns their number. match must not call the Server.
func (s *Server) Release(match func(Delivery) bool) int {
	var released []message
	s.locked(func() {
		s.held = slices.DeleteFunc(s.held, func(m message) bool {
			if !match(m.Delivery) {
				return false
			}
			released = append(released, m)
			return true
		})
		s.sending += len(released)
	})
	for _, m := range released {
		s.send(m)
	}
	return len(released)
}

// Deliveries returns the attempts that have ended, oldest first.
func (s *Server) Deliveries() []Delivery {
	s.lock()
	defer s.unlock()
	return mapped(s.attempts, func(a *attempt) Delivery { return a.Delivery })
}

// PendingDeliveries counts the deliveries that are delayed or on their way, but not those held.
func (s *Server) PendingDeliveries() int {
	s.lock()
	defer s.unlock()
	return s.sending
}

// Payload returns the JSON of a webhook about a job as it is now, without sending it.
func (s *Server) Payload(jobID int64, action string) []byte {
	s.lock()
	defer s.unlock()
	return mustJSON(s.site.jobEvent(s.mustJob(jobID), action))
}

func (s *Server) announce(j *job, action string) {
	if len(s.hooks) == 0 {
		return
	}
	delivery := Delivery{
		GUID: s.newGUID(), Event: "workflow_job", Action: action,
		JobID: j.ID, Repository: j.Repository, RunnerName: j.RunnerName,
	}
	for _, h := range s.hooks {
		installationID, hears := s.hears(h, j.repository)
		if !hears {
			continue
		}
		event := s.site.jobEvent(j, action)
		if installationID != 0 {
			event.Installation = &idJSON{installationID}
		}
		s.outbox = append(s.outbox, message{delivery, h, j.repository, installationID, func() []byte { return mustJSON(event) }, j.spec.unsent})
	}
}

func (s *Server) hears(h *hook, repository *scope) (installationID int64, hears bool) {
	if h.Inactive || !slices.Contains(h.Events, "workflow_job") && !slices.Contains(h.Events, "*") {
		return 0, false
	}
	if h.App == 0 {
		return 0, h.scope == nil || repository.within(h.scope)
	}
	for _, a := range s.apps {
		if a.ID == h.App && a.sees(repository) {
			return a.InstallationID, true
		}
	}
	return 0, false
}

func (s *Server) newGUID() string {
	return fmt.Sprintf("%08x-0000-11f1-8000-%012x", uint32(s.now.UnixMicro()), s.nextID())
}
