package reap

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"startline.dev/startline/pkg/core/podstate"
	"startline.dev/startline/pkg/github"
)

func TestJudge(t *testing.T) {
	now := time.Now()
	running, ended := podstate.State{Running: true}, podstate.State{Ended: true}
	lately, longAgo := now.Add(-patience+time.Second), now.Add(-patience)
	down, throttled := errors.New("502"), fmt.Errorf("removing: %w", &github.WaitError{})
	for name, c := range map[string]struct {
		evidence
		want verdict
	}{
		"it exited":                             {evidence{container: ended, removal: github.Absent}, remove},
		"it died, and GitHub thinks it busy":    {evidence{container: ended, removal: github.Busy}, remove},
		"it exited, and GitHub is down":         {evidence{container: ended, fault: down}, remove},
		"it has a job":                          {evidence{container: running, removal: github.Busy, waitingSince: longAgo}, veto},
		"it has a job, and its status is late":  {evidence{removal: github.Busy}, veto},
		"it never started, and is removed":      {evidence{mayHaveStarted: true, removal: github.Removed}, remove},
		"it cannot start, and GitHub is down":   {evidence{fault: down}, remove},
		"it may have started; GitHub is down":   {evidence{mayHaveStarted: true, fault: down}, postpone},
		"it runs, and was just removed":         {evidence{container: running, removal: github.Removed}, wait},
		"it runs, unknown to GitHub":            {evidence{container: running, removal: github.Absent, waitingSince: lately}, wait},
		"it runs, and GitHub keeps it":          {evidence{container: running, removal: github.Kept, waitingSince: longAgo}, postpone},
		"it runs, and the budget is spent":      {evidence{container: running, fault: throttled, waitingSince: longAgo}, postpone},
		"it runs long after its removal":        {evidence{container: running, removal: github.Absent, waitingSince: longAgo}, inspect},
		"it runs, and GitHub was down for long": {evidence{container: running, fault: down, waitingSince: longAgo}, postpone},
	} {
		if got := judge(c.evidence, now); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}

func TestJudgeActivity(t *testing.T) {
	const unknown = podstate.ActivityUnknown
	for name, c := range map[string]struct {
		atGitHub, inLog podstate.Activity
		want            verdict
	}{
		"nothing is known":                        {unknown, unknown, search},
		"its log shows no job":                    {unknown, podstate.NoJobYet, remove},
		"its log shows a job":                     {unknown, podstate.JobRunning, veto},
		"its log shows the job's end":             {unknown, podstate.JobEnded, remove},
		"GitHub shows a job, and its log the end": {podstate.JobRunning, podstate.JobEnded, veto},
		"it hangs in a job that GitHub has ended": {podstate.JobEnded, podstate.JobRunning, remove},
	} {
		if got := judgeActivity(c.atGitHub, c.inLog); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
