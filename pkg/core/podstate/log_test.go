package podstate

import (
	"strings"
	"testing"
)

func TestActivity(t *testing.T) {
	const (
		at        = "2026-01-01 12:00:00Z: "
		built     = "[RUNNER 2026-01-01 12:00:00Z INFO Listener] Runner is built for Linux (X64) - linux-x64.\n"
		retrying  = at + "Runner connect error: timed out. Retrying until reconnected.\n"
		listening = at + "Listening for Jobs\n"
		running   = at + "Running job: build\n"
		ended     = at + "Job build completed with result: Succeeded\n"
		working   = "[WORKER 2026-01-01 12:00:00Z INFO StepsRunner] Processing step\n"
	)
	for name, c := range map[string]struct {
		log  string
		want Activity
	}{
		"no output":                          {"", ActivityUnknown},
		"it never connected":                 {built + retrying, NoJobYet},
		"it waits, with tracing off":         {listening, NoJobYet},
		"it runs a job":                      {built + listening + running + working, JobRunning},
		"its job has ended":                  {listening + running + working + ended, JobEnded},
		"rotated during a job":               {working + retrying, ActivityUnknown},
		"rotated, and then the job ended":    {working + ended, JobEnded},
		"the listener restarts beside a job": {listening + running + built + listening, JobRunning},
		"two writers share a line":           {listening + "[RUNNER 2026-01-01 12:00:00Z INFO HostContext] " + running, JobRunning},
		"a job's name looks like its end":    {listening + at + "Running job: " + ended, JobRunning},
		"a step's name looks like the start": {strings.TrimSpace(working) + listening, ActivityUnknown},
	} {
		var got Activity
		for line := range strings.Lines(c.log) {
			got = got.After(line)
		}
		if got != c.want {
			t.Errorf("%s: activity %d, want %d", name, got, c.want)
		}
	}
}
