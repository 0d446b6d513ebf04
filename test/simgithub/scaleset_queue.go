package simgithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	firstMessageID       = 100000001
	maxEntries           = 50
	defaultPollHold      = 50 * time.Second
	defaultSessionLinger = 75 * time.Second
)

// queue belongs to a set, and outlives its sessions.
type queue struct {
	// entries are in no message yet. urgent is true if one of them ends a held poll.
	entries       []json.RawMessage
	urgent        bool
	messages      []*queueMessageJSON
	lastMessageID int64
	// changed is closed to make held polls look again.
	changed chan struct{}
	history []countsAt
}

type countsAt struct {
	statisticsJSON
	at time.Time
}

type session struct {
	id, owner string
	// adminToken last opened or refreshed it, and queueToken is its newest.
	adminToken, queueToken string
	polls                  int
	usedAt                 time.Time
	// held is true for HoldSession's, which is never abandoned.
	held bool
}

type statisticsJSON struct {
	Available  int `json:"totalAvailableJobs"`
	Acquired   int `json:"totalAcquiredJobs"`
	Assigned   int `json:"totalAssignedJobs"`
	Running    int `json:"totalRunningJobs"`
	Registered int `json:"totalRegisteredRunners"`
	Busy       int `json:"totalBusyRunners"`
	Idle       int `json:"totalIdleRunners"`
}

type queueMessageJSON struct {
	ID         int64          `json:"messageId"`
	Type       string         `json:"messageType"`
	Statistics statisticsJSON `json:"statistics"`
	Body       string         `json:"body"`
}

type entryJSON struct {
	Type        string    `json:"messageType"`
	JobID       string    `json:"jobId,omitempty"`
	RequestID   int64     `json:"runnerRequestId"`
	Owner       string    `json:"ownerName"`
	Repository  string    `json:"repositoryName"`
	RunID       int64     `json:"workflowRunId"`
	Name        string    `json:"jobDisplayName"`
	WorkflowRef string    `json:"jobWorkflowRef"`
	Event       string    `json:"eventName"`
	Labels      []string  `json:"requestLabels"`
	QueueTime   time.Time `json:"queueTime"`
	AssignTime  time.Time `json:"scaleSetAssignTime"`
	StartTime   time.Time `json:"runnerAssignTime"`
	FinishTime  time.Time `json:"finishTime"`
	RunnerID    int64     `json:"runnerId,omitempty"`
	RunnerName  string    `json:"runnerName,omitempty"`
	Result      string    `json:"result,omitempty"`
}

// HoldSession opens a set's session for another client, such as ARC's listener, which announces a capacity and
// reads nothing. DropSession ends it.
func (s *Server) HoldSession(setName, owner string, capacity int) {
	s.lock()
	defer s.unlock()
	set := s.mustSet(setName)
	if set.session != nil {
		panic(fmt.Sprintf("simgithub: scale set %q has a session", setName))
	}
	set.session, set.Capacity = &session{id: newGUID(), owner: owner, held: true}, capacity
	s.fill(set)
}

// DropSession ends a set's session without a word to its client.
func (s *Server) DropSession(setName string) { s.locked(func() { s.closeSession(s.mustSet(setName)) }) }

// PostEntry puts any JSON value among a set's entries.
func (s *Server) PostEntry(setName, entry string) {
	s.lock()
	defer s.unlock()
	set := s.mustSet(setName)
	set.entries, set.urgent = append(set.entries, json.RawMessage(entry)), true
	set.wakePolls()
}

// PostBody queues a message with any body, such as one that is cut short or empty.
func (s *Server) PostBody(setName, body string) {
	s.lock()
	defer s.unlock()
	set := s.mustSet(setName)
	s.addMessage(set, body)
	set.wakePolls()
}

// PostEarlyCompletion tells a running job's set that the job has ended, although it goes on.
func (s *Server) PostEarlyCompletion(jobID int64, result string) {
	s.lock()
	defer s.unlock()
	j := s.mustJob(jobID)
	entry := s.entry("JobCompleted", j)
	entry.Result = result
	s.postEntry(j.set, entry)
}

func (s *Server) entry(kind string, j *job) entryJSON {
	entry := entryJSON{
		Type: kind, JobID: j.guid, RequestID: j.requestID, Owner: j.repository.parent.name, Repository: j.repository.name,
		RunID: j.RunID, Name: j.Name, Event: "push", Labels: j.Labels,
		WorkflowRef: fmt.Sprintf("%s/.github/workflows/%s.yml@refs/heads/%s", j.Repository, j.run.workflow, j.run.branch),
		AssignTime:  j.assignedAt.UTC(), StartTime: j.StartedAt.UTC(), RunnerID: j.RunnerID, RunnerName: j.RunnerName,
	}
	if s.faults.ScaleSets.Offers {
		entry.QueueTime = j.QueuedAt.UTC()
	}
	if s.faults.ScaleSets.NoJobID {
		entry.JobID = ""
	}
	return entry
}

func (s *Server) postEntry(set *scaleSet, entry entryJSON) {
	s.noteCounts(set)
	faults := s.faults.ScaleSets
	if faults.Blind && entry.Type == "JobAssigned" || faults.LoseEntry != nil && faults.LoseEntry(entry.Type) || faults.Truncate && len(set.entries) >= maxEntries {
		return
	}
	set.entries = append(set.entries, mustJSON(entry))
	if entry.Type != "JobStarted" {
		set.urgent = true
		set.wakePolls()
	}
}

func (q *queue) wakePolls() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

func (set *scaleSet) count() statisticsJSON {
	counts := statisticsJSON{Available: len(set.offers), Assigned: len(set.jobs)}
	for j := range set.jobs {
		if j.State == JobInProgress {
			counts.Running++
		}
	}
	for r := range set.runners {
		switch {
		case r.Removed != "":
			delete(set.runners, r)
			continue
		case r.busy():
			counts.Busy++
		case r.Online:
			counts.Idle++
		}
		counts.Registered++
	}
	return counts
}

// noteCounts keeps what StatisticsLag reports later.
func (s *Server) noteCounts(set *scaleSet) {
	if s.faults.ScaleSets.StatisticsLag > 0 {
		set.history = append(set.history, countsAt{set.count(), s.now})
	}
}

func (s *Server) statistics(set *scaleSet) statisticsJSON {
	faults, counts := s.faults.ScaleSets, set.count()
	if faults.ZeroStatistics {
		return statisticsJSON{}
	}
	if then := s.now.Add(-faults.StatisticsLag); len(set.history) > 0 && set.history[len(set.history)-1].at.After(then) {
		counts = statisticsJSON{}
		for _, past := range set.history {
			if !past.at.After(then) {
				counts = past.statisticsJSON
			}
		}
	}
	if faults.Blind {
		counts.Assigned = counts.Running
	}
	counts.Assigned += faults.Phantoms
	return counts
}

func (s *Server) addMessage(set *scaleSet, body string) *queueMessageJSON {
	set.lastMessageID++
	message := &queueMessageJSON{set.lastMessageID, "RunnerScaleSetJobMessages", s.statistics(set), body}
	set.messages = append(set.messages, message)
	return message
}

// nextMessage gives the first message past a cursor, or nil. A held poll is not ended by JobStarted alone.
func (s *Server) nextMessage(set *scaleSet, cursor int64, held bool) *queueMessageJSON {
	for _, message := range set.messages {
		if message.ID > cursor {
			if !s.faults.ScaleSets.ReplayOldStatistics {
				message.Statistics = s.statistics(set)
			}
			return message
		}
	}
	if len(set.entries) == 0 || held && !set.urgent {
		return nil
	}
	size := min(len(set.entries), maxEntries)
	message := s.addMessage(set, string(mustJSON(set.entries[:size])))
	set.entries = set.entries[size:]
	if set.urgent = set.urgent && len(set.entries) > 0; message.ID <= cursor {
		return s.nextMessage(set, cursor, held)
	}
	return message
}

func (s *Server) closeSession(set *scaleSet) {
	set.session = nil
	set.wakePolls()
}

// useSession notes activity, and drops the session if none follows.
func (s *Server) useSession(set *scaleSet, current *session) {
	current.usedAt = s.now
	linger := cmp.Or(s.faults.ScaleSets.SessionLinger, defaultSessionLinger)
	s.after(linger, func() {
		if set.session == current && !current.held && current.polls == 0 && s.now.Sub(current.usedAt) >= linger {
			s.closeSession(set)
		}
	})
}

// poll is called with the lock held, and releases it while it waits.
func (s *Server) poll(c *actionsCall) reply {
	set, current := c.grant.set, c.grant.session
	capacity, err := strconv.Atoi(c.http.Header.Get("X-ScaleSetMaxCapacity"))
	if err != nil || capacity < 0 || c.http.Header.Get("Accept") != "application/json; api-version="+actionsVersion {
		return exception(http.StatusBadRequest, "ArgumentException", "The poll needs its capacity and its api-version.")
	}
	if s.faults.ScaleSets.HangPolls {
		s.waitUnlocked(c, nil)
		return reply{}
	}
	set.Capacity = capacity
	s.fill(set)
	current.polls++
	defer func() {
		current.polls--
		s.useSession(set, current)
	}()
	cursor, _ := strconv.ParseInt(c.query.Get("lastMessageId"), 10, 64)
	hold := cmp.Or(s.faults.ScaleSets.PollHold, defaultPollHold)
	until := s.now.Add(hold)
	s.after(hold, set.wakePolls)
	for held := false; ; held = true {
		if refusal, refused := s.checkQueueToken(c); refused {
			return refusal
		}
		switch message := s.nextMessage(set, cursor, held); {
		case message != nil:
			return ok(message)
		case s.faults.ScaleSets.EmptyOK:
			return ok(nil)
		case !s.now.Before(until):
			return reply{status: http.StatusAccepted}
		}
		if set.changed == nil {
			set.changed = make(chan struct{})
		}
		if !s.waitUnlocked(c, set.changed) {
			return reply{}
		}
	}
}

// waitUnlocked reports false if the client or the server has gone.
func (s *Server) waitUnlocked(c *actionsCall, changed <-chan struct{}) bool {
	s.unlock()
	defer s.lock()
	select {
	case <-changed:
		return true
	case <-c.http.Context().Done():
	case <-s.ctx.Done():
	}
	return false
}

func (s *Server) deleteMessage(c *actionsCall) reply {
	set := c.grant.set
	at := slices.IndexFunc(set.messages, func(message *queueMessageJSON) bool { return message.ID == c.id("id") })
	if at >= 0 {
		set.messages = slices.Delete(set.messages, at, at+1)
	} else if s.faults.ScaleSets.SecondDeleteIs404 {
		return reply{status: http.StatusNotFound}
	}
	s.useSession(set, c.grant.session)
	return reply{status: http.StatusNoContent}
}

type sessionJSON struct {
	ID         string         `json:"sessionId"`
	Owner      string         `json:"ownerName"`
	Set        setJSON        `json:"runnerScaleSet"`
	QueueURL   string         `json:"messageQueueUrl"`
	QueueToken string         `json:"messageQueueAccessToken"`
	Statistics statisticsJSON `json:"statistics"`
}

func (s *Server) createSession(c *actionsCall) reply {
	var request struct {
		Owner string `json:"ownerName"`
	}
	if json.Unmarshal(c.Body, &request) != nil || request.Owner == "" {
		return exception(http.StatusBadRequest, "ArgumentException", "ownerName is required.")
	}
	if c.set.session != nil {
		return exception(http.StatusConflict, "RunnerScaleSetSessionConflictException",
			fmt.Sprintf("The actions runner scaleset %s already has an active session.", c.set.Name))
	}
	c.set.session = &session{id: newGUID(), owner: request.Owner}
	c.set.Sessions++
	return s.describeSession(c)
}

func (s *Server) describeSession(c *actionsCall) reply {
	current := c.set.session
	if s.faults.ScaleSets.RefreshVoidsToken {
		delete(s.grants, current.queueToken)
	}
	current.adminToken = c.token
	current.queueToken = s.issue(&grant{kind: queueToken, credential: c.Credential, scope: c.set.scope, set: c.set, session: current}, 50*time.Minute)
	s.useSession(c.set, current)
	address := s.actionsURL + queuePath + "?sessionId=" + current.id
	if s.faults.ScaleSets.NoQueueURL {
		address = ""
	}
	return ok(sessionJSON{current.id, current.owner, s.describeSet(c.set), address, current.queueToken, s.statistics(c.set)})
}

func (s *Server) sessionGone() reply {
	if s.faults.ScaleSets.GoneSessionIs404 {
		return exception(http.StatusNotFound, "RunnerAdminException", "The session was not found.")
	}
	return exception(http.StatusBadRequest, "RunnerScaleSetSessionExpiredException", "The session has expired.")
}

func (c *actionsCall) hasSession() bool {
	return c.set.session != nil && c.set.session.id == c.http.PathValue("session")
}

func (s *Server) refreshSession(c *actionsCall) reply {
	if !c.hasSession() || s.faults.ScaleSets.NoResume && c.set.session.adminToken != c.token {
		return s.sessionGone()
	}
	return s.describeSession(c)
}

func (s *Server) deleteSession(c *actionsCall) reply {
	if !c.hasSession() || s.faults.ScaleSets.NoTakeOver && c.set.session.adminToken != c.token {
		return s.sessionGone()
	}
	s.closeSession(c.set)
	return reply{status: http.StatusNoContent}
}

func (s *Server) acquireJobs(c *actionsCall) reply {
	var wanted []int64
	if !s.faults.ScaleSets.Offers {
		return reply{http.StatusNotFound, plainText("404 page not found")}
	}
	if json.Unmarshal(c.Body, &wanted) != nil || c.set != c.grant.set {
		return exception(http.StatusBadRequest, "ArgumentException", "The body must be an array of request ids.")
	}
	var won []int64
	for _, j := range oldestFirst(c.set.offers) {
		if slices.Contains(wanted, j.requestID) {
			won = append(won, j.requestID)
			s.assignToSet(c.set, j)
			s.matchJob(j)
		}
	}
	return valueList(won)
}

func (s *Server) acquirableJobs(c *actionsCall) reply {
	if len(c.set.offers) == 0 {
		return reply{status: http.StatusNoContent}
	}
	return valueList(mapped(oldestFirst(c.set.offers), func(j *job) entryJSON { return s.entry("JobAvailable", j) }))
}
