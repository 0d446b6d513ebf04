package simgithub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Removal says why a registration is gone.
type Removal string

// The ways in which a registration goes.
const (
	RemovedAfterJob Removal = "after its job"
	RemovedByAPI    Removal = "by the API"
	RemovedByGitHub Removal = "by GitHub"
)

// Runner is a snapshot of a registration. It tells the truth, whatever Faults make the API say.
type Runner struct {
	ID      int64
	Name    string
	Scope   string
	Group   string
	GroupID int64
	Labels  []string
	// ScaleSetID is 0 for an ordinary runner.
	ScaleSetID int64
	// Credential made the registration; see Request.Credential.
	Credential string
	Foreign    bool
	Online     bool
	Busy       bool
	// JobID is the job that it runs, or last ran.
	JobID        int64
	RegisteredAt time.Time
	// OnlineAt is when it connected; zero if it never did.
	OnlineAt time.Time
	// Removed is empty while the registration exists.
	Removed Removal
}

// RunnerSpec describes a registration made without the API.
type RunnerSpec struct {
	Name string
	// Scope defaults to the default organisation, and Group to Default.
	Scope  string
	Group  string
	Labels []string
	// Offline and Persistent apply to foreign runners: one never connects, the other takes job after job.
	Offline    bool
	Persistent bool
}

type runner struct {
	Runner
	scope      *scope
	group      *RunnerGroup
	set        *scaleSet
	has        labelSet
	class      string
	secret     string
	job        *job
	since      time.Time // when it last went online or offline
	changed    chan struct{}
	persistent bool
	started    bool // a process has used its config
	running    bool // and has not exited
	takesJobs  bool
	picksUp    bool
	spent      bool // has had its one job
	dead       bool // died during that job
	// othersTakeAssigned points at that switch, for an ordinary runner.
	othersTakeAssigned *bool
}

type runnerTable struct {
	runners       map[int64]*runner // removed ones too
	runnerOrder   []*runner
	latestNamed   map[string]*runner
	registrations int
}

// Register makes a registration as generate-jitconfig does, and returns its id and config.
func (s *Server) Register(spec RunnerSpec) (id int64, jitConfig string) {
	s.lock()
	defer s.unlock()
	r := s.registerSpec(spec)
	s.registrations++
	return r.ID, s.site.jitConfig(r)
}

// AddForeignRunner adds another system's runner, which needs no Run, and returns its id.
// Removing it through the API is a violation.
func (s *Server) AddForeignRunner(spec RunnerSpec) int64 {
	s.lock()
	defer s.unlock()
	r := s.registerSpec(spec)
	r.Foreign, r.persistent, r.takesJobs, r.picksUp = true, spec.Persistent, true, true
	if !spec.Offline {
		s.setOnline(r, true)
	}
	return r.ID
}

// RemoveRunner makes GitHub drop a registration, and reports whether there was one.
// A job that it is running goes on.
func (s *Server) RemoveRunner(name string) bool {
	s.lock()
	defer s.unlock()
	r := s.latestNamed[name]
	if r == nil || r.Removed != "" {
		return false
	}
	s.remove(r, RemovedByGitHub)
	return true
}

// Runner returns the latest registration with a name, and whether it still exists.
func (s *Server) Runner(name string) (Runner, bool) {
	s.lock()
	defer s.unlock()
	r := s.latestNamed[name]
	if r == nil {
		return Runner{}, false
	}
	return r.snapshot(), r.Removed == ""
}

// Runners returns the registrations that exist now, foreign ones included, oldest first.
func (s *Server) Runners() []Runner {
	s.lock()
	defer s.unlock()
	return mapped(filtered(s.runnerOrder, func(r *runner) bool { return r.Removed == "" }), (*runner).snapshot)
}

// RunnerHistory returns every registration ever made, oldest first.
func (s *Server) RunnerHistory() []Runner {
	s.lock()
	defer s.unlock()
	return mapped(s.runnerOrder, (*runner).snapshot)
}

// Registrations counts the registrations ever made, apart from foreign runners.
func (s *Server) Registrations() int {
	s.lock()
	defer s.unlock()
	return s.registrations
}

func (r *runner) snapshot() Runner {
	snapshot := r.Runner
	snapshot.Labels, snapshot.Busy = slices.Clone(r.Labels), r.busy()
	return snapshot
}

func (r *runner) busy() bool { return r.job != nil || r.dead }

// wake tells the runner's process to look at its state again.
func (r *runner) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (s *Server) registerSpec(spec RunnerSpec) *runner {
	owner := s.mustScope(cmp.Or(spec.Scope, DefaultOrganization))
	group := owner.groupNamed(cmp.Or(spec.Group, "Default"))
	if group == nil || owner.runnersByName[strings.ToLower(spec.Name)] != nil {
		panic(fmt.Sprintf("simgithub: runner %q exists, or group %q does not", spec.Name, spec.Group))
	}
	return s.register(owner, group, spec.Name, spec.Labels)
}

func (s *Server) register(owner *scope, group *RunnerGroup, name string, labels []string) *runner {
	r := &runner{
		Runner: Runner{
			ID: s.nextID(), Name: name, Scope: owner.path, Group: group.Name, GroupID: group.ID,
			Labels: slices.Clone(labels), RegisteredAt: s.now,
		},
		scope: owner, group: group, has: newLabelSet(labels), secret: rand.Text(), since: s.now,
		changed: make(chan struct{}, 1), othersTakeAssigned: &s.faults.ScaleSets.OthersTakeAssigned,
	}
	r.class = fmt.Sprintf("%d/%d/%s", owner.id, group.ID, r.has.key)
	s.runners[r.ID], s.latestNamed[name], owner.runnersByName[strings.ToLower(name)] = r, r, r
	s.runnerOrder = append(s.runnerOrder, r)
	owner.runners = append(owner.runners, r)
	s.scheduleExpiry(r)
	return r
}

func (s *Server) remove(r *runner, why Removal) {
	if r.Removed != "" {
		return
	}
	r.Removed = why
	s.idle.remove(r.class, r)
	delete(r.scope.runnersByName, strings.ToLower(r.Name))
	at, _ := slices.BinarySearchFunc(r.scope.runners, r.ID, func(r *runner, id int64) int { return cmp.Compare(r.ID, id) })
	r.scope.runners = slices.Delete(r.scope.runners, at, at+1)
	r.wake()
}

func (s *Server) setOnline(r *runner, online bool) {
	r.Online, r.since = online, s.now
	if online {
		r.OnlineAt = s.now
		s.offerRunner(r)
	} else {
		s.idle.remove(r.class, r)
	}
	s.scheduleExpiry(r)
}

// expiry is when GitHub drops a runner that has nothing to do, if it does.
func (s *Server) expiry(r *runner) (at time.Time, expires bool) {
	ttl := cmp.Or(s.faults.UnusedRunnerTTL, 24*time.Hour)
	if r.Online {
		ttl = s.faults.IdleRunnerTTL
	}
	return r.since.Add(ttl), ttl > 0 && r.Removed == "" && !r.Foreign
}

func (s *Server) scheduleExpiry(r *runner) {
	at, expires := s.expiry(r)
	if !expires {
		return
	}
	s.after(at.Sub(s.now), func() {
		if at, expires := s.expiry(r); expires && !at.After(s.now) && !r.busy() {
			s.remove(r, RemovedByGitHub)
		}
	})
}
