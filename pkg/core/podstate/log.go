package podstate

import (
	"regexp"
	"strings"
)

// Activity is what the runner program's own output says about its job.
type Activity int

// The activities.
const (
	// ActivityUnknown is what a log says that is empty, unreadable, or has lost its start to rotation.
	ActivityUnknown Activity = iota
	// NoJobYet means that the log reaches back to before any job, and shows none.
	NoJobYet
	JobRunning
	JobEnded
)

// The runner program prints these in Program.cs, Runner.cs and JobDispatcher.cs. A line that permits a
// deletion must match from its start, since other lines quote a job's name.
var (
	beforeAnyJob = regexp.MustCompile(`^(\[RUNNER [^]]* Listener] Runner is built for |[-0-9]+ [:.0-9]+Z: Listening for Jobs)`)
	jobEnded     = regexp.MustCompile(`^[-0-9]+ [:.0-9]+Z: Job .* completed with result: `)
)

const jobStarted = "Z: Running job: "

// After gives the activity once one more line of the log has been read.
func (a Activity) After(line string) Activity {
	switch {
	case jobEnded.MatchString(line):
		return JobEnded
	case strings.Contains(line, jobStarted):
		return JobRunning
	case a == ActivityUnknown && beforeAnyJob.MatchString(line):
		return NoJobYet
	}
	return a
}
