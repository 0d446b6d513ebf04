package simgithub

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Output is what a runner program has printed so far, in the words and with the tracing of GitHub's image.
func (s *Server) Output(process RunnerProcess) string {
	s.lock()
	defer s.unlock()
	var out strings.Builder
	stamp := func(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05Z") }
	say := func(at time.Time, line string) {
		fmt.Fprintf(&out, "[RUNNER %[1]s INFO Terminal] WRITE LINE: %[1]s: %[2]s\n%[1]s: %[2]s\n", stamp(at), line)
	}
	fmt.Fprintf(&out, "[RUNNER %s INFO Listener] Runner is built for Linux (X64) - linux-x64.\n", stamp(s.now))
	id, _ := decodeJITConfig(cmp.Or(process.JITConfig, process.Env[JITConfigVariable]))
	r := s.runners[id]
	if r == nil || r.OnlineAt.IsZero() {
		say(s.now, "Runner connect error: The request timed out. Retrying until reconnected.")
		return out.String()
	}
	out.WriteString("\n√ Connected to GitHub\n\n")
	say(r.OnlineAt, "Listening for Jobs")
	if process.Outdated || process.NeverTakesJob {
		say(s.now, "An error occurred: Runner version v2.300.0 is deprecated and cannot receive messages.")
	}
	if j := s.jobs[r.JobID]; j != nil {
		say(j.StartedAt, "Running job: "+j.Name)
		if j.State == JobCompleted && r.running {
			say(j.CompletedAt, "Job "+j.Name+" completed with result: Succeeded")
		}
		fmt.Fprintf(&out, "[RUNNER %s INFO JobDispatcher] Successfully renew job request\n", stamp(s.now))
	}
	return out.String()
}
