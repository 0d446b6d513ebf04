package simgithub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	defaultReassignAfter = 5 * time.Minute
	maxReassignments     = 3
)

// ScaleSetFaults are the switches for the scale-set protocol's reported misbehaviour, and for its unconfirmed points.
// The zero value is github.com on a good day.
type ScaleSetFaults struct {
	// Offers plays Enterprise Server: jobs are offered, and go nowhere until they are acquired.
	Offers bool
	// NoJobID leaves the GUID out of entries, which needs Offers.
	NoJobID bool
	// DropExtraLabels gives a new set its name as its only label, as an old Enterprise Server does.
	DropExtraLabels bool
	// SetsFirst assigns a job to a set even if an ordinary runner is idle.
	SetsFirst bool
	// OthersTakeAssigned lets an ordinary runner take a job that is assigned to a set.
	OthersTakeAssigned bool
	// AssignWithoutSession goes on assigning, up to the last capacity, to a set that has no session.
	AssignWithoutSession bool
	// DeleteKeepsOnline leaves the idle online runners of a deleted set registered.
	DeleteKeepsOnline bool

	// ReassignAfter is when an assignment that no runner took is cancelled and made again. The default is 5 minutes.
	ReassignAfter time.Duration
	// ReassignGap is the time between the two.
	ReassignGap time.Duration
	// ReassignNewID gives the job another GUID then.
	ReassignNewID bool

	// Truncate loses the entries past the 50th, where otherwise they come in later messages.
	Truncate bool
	// LoseEntry is asked about each entry by its type, such as JobAssigned. It must not call the Server.
	LoseEntry func(entryType string) bool
	// ZeroStatistics reports every count as 0.
	ZeroStatistics bool
	// Blind leaves the jobs that wait out of both entries and statistics. The set's runners still take them.
	Blind bool
	// Phantoms is added to totalAssignedJobs, and takes up capacity.
	Phantoms int
	// StatisticsLag reports the counts of this long ago.
	StatisticsLag time.Duration
	// ReplayOldStatistics repeats a message with the counts of its first delivery.
	ReplayOldStatistics bool

	// TokenLifetime applies to admin and queue tokens. The defaults are 17 and 50 minutes.
	TokenLifetime time.Duration
	// RefuseFreshToken answers 401 to the first use of each registration token.
	RefuseFreshToken bool
	// FreshTokenLag goes on with that until the token is this old.
	FreshTokenLag time.Duration
	// RefreshVoidsToken ends a queue token when the session is refreshed.
	RefreshVoidsToken bool
	// SessionLinger is how long an abandoned session blocks others. The default is 75 s.
	SessionLinger time.Duration
	// NoTakeOver ignores the deletion of a session by another admin token than the one that last used it.
	NoTakeOver bool
	// NoResume refuses such a token the refresh of a session.
	NoResume bool
	// GoneSessionIs404 answers for an unknown session with 404 and not 400.
	GoneSessionIs404 bool
	// NoQueueURL opens sessions with an empty messageQueueUrl.
	NoQueueURL bool
	// PollHold is how long an empty poll is held. The default is 50 s.
	PollHold time.Duration
	// EmptyOK ends an empty poll at once, with 200 and no body.
	EmptyOK bool
	// HangPolls never answers a poll that begins while it is set.
	HangPolls bool
	// SecondDeleteIs404 refuses the deletion of a message that is gone.
	SecondDeleteIs404 bool
	// UnknownRunnerIs404 refuses the deletion of a runner that is gone.
	UnknownRunnerIs404 bool
}

// ScaleSetSpec describes a set made without the API, as by ARC.
type ScaleSetSpec struct {
	Name string
	// Scope defaults to the default organisation, and Group to Default.
	Scope, Group string
	// Labels come after the name, which is always one.
	Labels []string
}

// ScaleSet is a snapshot of a scale set. It tells the truth, whatever the faults make the API say.
type ScaleSet struct {
	ID                 int64
	Name, Scope, Group string
	Labels             []string
	// Foreign is true for a set that AddScaleSet made. Deleting it through the API is a violation.
	Foreign bool
	// Capacity is what the last poll announced.
	Capacity int
	// Assigned counts waiting and running jobs.
	Assigned, Running int
	// SessionOwner is empty if the set has no session, and Sessions counts those ever opened.
	SessionOwner string
	Sessions     int
	// Unread counts the messages that have not been deleted, and the entries that are in none yet.
	Unread int
}

type scaleSet struct {
	ScaleSet
	scope     *scope
	group     *RunnerGroup
	has       labelSet
	createdAt time.Time
	jobs      map[*job]bool
	offers    map[*job]bool
	runners   map[*runner]bool
	session   *session
	queue
}

// assignment is a job's side of the protocol.
type assignment struct {
	set       *scaleSet
	guid      string
	requestID int64
	// assignments counts how often it has been assigned, and pausedUntil is the gap before the next time.
	assignments int
	assignedAt  time.Time
	pausedUntil time.Time
}

// AddScaleSet adds another system's set, and returns its id.
func (s *Server) AddScaleSet(spec ScaleSetSpec) int64 {
	s.lock()
	defer s.unlock()
	owner := s.mustScope(cmp.Or(spec.Scope, DefaultOrganization))
	set := s.createSet(owner, owner.groupNamed(cmp.Or(spec.Group, "Default")), spec.Name, append([]string{spec.Name}, spec.Labels...))
	set.Foreign = true
	return set.ID
}

// ScaleSets returns the sets that exist, oldest first.
func (s *Server) ScaleSets() []ScaleSet {
	s.lock()
	defer s.unlock()
	return mapped(s.sets, (*scaleSet).snapshot)
}

// ScaleSet returns the first set with a name, and whether there is one.
func (s *Server) ScaleSet(name string) (ScaleSet, bool) {
	s.lock()
	defer s.unlock()
	if set := s.findSet(func(set *scaleSet) bool { return set.Name == name }); set != nil {
		return set.snapshot(), true
	}
	return ScaleSet{}, false
}

// DeleteScaleSet removes a set under its client, as GitHub or ARC's uninstallation does. Running jobs go on.
func (s *Server) DeleteScaleSet(name string) { s.locked(func() { s.deleteSet(s.mustSet(name)) }) }

// MoveScaleSet puts a set in another runner group, as an administrator may.
func (s *Server) MoveScaleSet(name, group string) {
	s.lock()
	defer s.unlock()
	set := s.mustSet(name)
	set.group = set.scope.groupNamed(group)
}

// RegisterInScaleSet adds another system's online runner to a set, and returns its id. It needs no Run.
func (s *Server) RegisterInScaleSet(setName, runnerName string) int64 {
	s.lock()
	defer s.unlock()
	r := s.registerIn(s.mustSet(setName), runnerName)
	r.Foreign, r.takesJobs, r.picksUp = true, true, true
	s.setOnline(r, true)
	return r.ID
}

func (set *scaleSet) snapshot() ScaleSet {
	snapshot, counts := set.ScaleSet, set.count()
	snapshot.Labels, snapshot.Group = slices.Clone(set.Labels), set.group.Name
	snapshot.Assigned, snapshot.Running, snapshot.Unread = counts.Assigned, counts.Running, len(set.messages)+len(set.entries)
	if set.session != nil {
		snapshot.SessionOwner = set.session.owner
	}
	return snapshot
}

func (s *Server) findSet(is func(*scaleSet) bool) *scaleSet {
	if at := slices.IndexFunc(s.sets, is); at >= 0 {
		return s.sets[at]
	}
	return nil
}

func (s *Server) mustSet(name string) *scaleSet {
	set := s.findSet(func(set *scaleSet) bool { return set.Name == name })
	if set == nil {
		panic(fmt.Sprintf("simgithub: no scale set %q", name))
	}
	return set
}

func (s *Server) createSet(owner *scope, group *RunnerGroup, name string, labels []string) *scaleSet {
	s.lastSetID++
	set := &scaleSet{
		ScaleSet: ScaleSet{ID: s.lastSetID, Name: name, Scope: owner.path, Labels: labels},
		scope:    owner, group: group, has: newLabelSet(labels), createdAt: s.now,
		jobs: map[*job]bool{}, offers: map[*job]bool{}, runners: map[*runner]bool{},
		queue: queue{lastMessageID: firstMessageID - 1},
	}
	s.sets = append(s.sets, set)
	return set
}

func (s *Server) deleteSet(set *scaleSet) {
	s.sets = without(s.sets, set)
	s.closeSession(set)
	for r := range set.runners {
		if !r.busy() && (!r.Online || !s.faults.ScaleSets.DeleteKeepsOnline) {
			s.remove(r, RemovedByGitHub)
		}
	}
	for _, j := range oldestFirst(set.jobs) {
		if j.set = nil; j.State == JobQueued && j.runner == nil {
			s.offerJob(j)
		}
	}
}

func (s *Server) registerIn(set *scaleSet, name string) *runner {
	r := s.register(set.scope, set.group, name, set.Labels)
	r.set, r.ScaleSetID, r.class = set, set.ID, fmt.Sprint("set/", set.ID)
	r.othersTakeAssigned = nil
	set.runners[r] = true
	s.noteCounts(set)
	return r
}

func oldestFirst(jobs map[*job]bool) []*job {
	list := make([]*job, 0, len(jobs))
	for j := range jobs {
		list = append(list, j)
	}
	slices.SortFunc(list, func(a, b *job) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// sameSide tells whether a runner may have a job as far as scale sets go: a set's runners take only its jobs.
func (r *runner) sameSide(j *job) bool {
	return r.set == j.set || r.othersTakeAssigned != nil && *r.othersTakeAssigned
}

func (set *scaleSet) fits(j *job) bool {
	inGroup := strings.EqualFold(j.spec.Group, set.group.Name) || j.spec.Group == "" && len(j.Labels) > 0
	return inGroup && set.has.covers(j.wants) && set.scope.admits(set.group, j.repository)
}

func (s *Server) roomIn(set *scaleSet) int {
	if set.session == nil && !s.faults.ScaleSets.AssignWithoutSession {
		return 0
	}
	return set.Capacity - len(set.jobs) - s.faults.ScaleSets.Phantoms
}

func (s *Server) unassigned(j *job) bool {
	_, queued := s.queued.position[j]
	return queued && j.set == nil && !s.now.Before(j.pausedUntil)
}

// offerToSets gives a queued job to a set that has room, or on Enterprise Server offers it to all of them.
func (s *Server) offerToSets(j *job) {
	fitting := filtered(s.sets, func(set *scaleSet) bool { return set.fits(j) && s.roomIn(set) > 0 })
	if len(fitting) > 1 {
		s.random.Shuffle(len(fitting), func(a, b int) { fitting[a], fitting[b] = fitting[b], fitting[a] })
	}
	for _, set := range fitting {
		s.offerTo(set, j)
	}
}

func (s *Server) offerTo(set *scaleSet, j *job) {
	if !s.unassigned(j) || set.offers[j] {
		return
	}
	if j.guid == "" {
		j.guid = newGUID()
	}
	if !s.faults.ScaleSets.Offers {
		s.assignToSet(set, j)
		return
	}
	if j.requestID == 0 {
		j.requestID = s.nextID()
	}
	set.offers[j] = true
	s.postEntry(set, s.entry("JobAvailable", j))
}

// fill pulls in GitHub's backlog, as far as the set has room.
func (s *Server) fill(set *scaleSet) {
	if s.roomIn(set) <= 0 {
		return
	}
	backlog := map[*job]bool{}
	for _, class := range s.queued.list {
		for _, j := range class.items {
			if j.set == nil && set.fits(j) {
				backlog[j] = true
			}
		}
	}
	for _, j := range oldestFirst(backlog) {
		if s.roomIn(set) <= 0 {
			return
		}
		s.offerTo(set, j)
		s.matchJob(j)
	}
}

func (s *Server) withdrawOffers(j *job) {
	for _, set := range s.sets {
		delete(set.offers, j)
	}
}

func (s *Server) assignToSet(set *scaleSet, j *job) {
	s.withdrawOffers(j)
	j.set, set.jobs[j], j.assignedAt = set, true, s.now
	j.assignments++
	s.postEntry(set, s.entry("JobAssigned", j))
	if turn := j.assignments; turn <= maxReassignments {
		s.after(cmp.Or(s.faults.ScaleSets.ReassignAfter, defaultReassignAfter), func() {
			if j.set == set && j.assignments == turn && j.runner == nil {
				s.reassign(j)
			}
		})
	}
}

// Reassign cancels the assignment of a job that waits in a scale set, and makes it again.
func (s *Server) Reassign(jobID int64) { s.locked(func() { s.reassign(s.mustJob(jobID)) }) }

func (s *Server) reassign(j *job) {
	s.leaveSet(j, "canceled")
	if s.faults.ScaleSets.ReassignNewID {
		j.guid, j.requestID = "", 0
	}
	j.pausedUntil = s.now.Add(s.faults.ScaleSets.ReassignGap)
	s.after(s.faults.ScaleSets.ReassignGap, func() {
		if s.unassigned(j) {
			s.offerJob(j)
		}
	})
}

func (s *Server) leaveSet(j *job, result string) {
	set, entry := j.set, s.entry("JobCompleted", j)
	if entry.Result, entry.FinishTime = result, s.now; j.runner != nil && j.runner.set != set {
		entry.RunnerID, entry.RunnerName = 0, ""
	}
	delete(set.jobs, j)
	j.set = nil
	s.postEntry(set, entry)
}

// startedInSet and completedInSet tell a job's set, if it has one.
func (s *Server) startedInSet(j *job) {
	s.withdrawOffers(j)
	switch set := j.set; {
	case set == nil:
	case j.runner.set != set:
		s.leaveSet(j, "canceled")
		s.fill(set)
	default:
		s.postEntry(set, s.entry("JobStarted", j))
	}
}

func (s *Server) completedInSet(j *job) {
	s.withdrawOffers(j)
	if set := j.set; set != nil {
		results := map[string]string{"success": "succeeded", "cancelled": "canceled"}
		s.leaveSet(j, cmp.Or(results[j.Conclusion], "failed"))
		s.fill(set)
	}
}

func newGUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
