package explain

import (
	"strings"
	"testing"
)

func TestParseQuery(t *testing.T) {
	job, run := Query{Host: "github.com", Repository: "acme/web", Job: 34}, Query{Host: "github.com", Repository: "acme/web", Run: 12}
	inRun := job
	inRun.InRun = 12
	for argument, want := range map[string]Query{
		" 34\r\n": {Run: 34, Job: 34},
		"https://github.com/acme/web/actions/runs/12/job/34":                      inRun,
		"HTTPS://WWW.GitHub.com:443/acme/web/actions/runs/12/job/34/?pr=5#step:2": inRun,
		"github.com/acme/web/actions/runs/12/attempts/2/job/34":                   inRun,
		"https://github.com/acme/web/runs/34?check_suite_focus=true":              job,
		"https://api.github.com/repos/acme/web/actions/jobs/34":                   job,
		"https://github.com/acme/web/actions/runs/12":                             run,
		"https://github.com/acme/web/actions/runs/12/attempts/2":                  run,
		"https://github.com/acme/web/actions/runs/12/workflow":                    run,
		"https://git.example:8443/api/v3/repos/acme/web/actions/runs/12":          {Host: "git.example:8443", Repository: "acme/web", Run: 12},
		"https://github.com/repos/web/actions/runs/12":                            {Host: "github.com", Repository: "repos/web", Run: 12},
	} {
		if got, err := ParseQuery(argument); got != want || err != nil {
			t.Errorf("ParseQuery(%q) = %+v, %v; want %+v", argument, got, err, want)
		}
	}
	for _, argument := range []string{
		"", "0", "-4", "99999999999999999999", "linux", "https://me:hunter2@github.com/acme/web/pull/7",
		"https://github.com/acme/../actions/runs/12", "https://github.com/acme/web/actions/runs/12/job/0",
	} {
		if got, err := ParseQuery(argument); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("ParseQuery(%q) = %+v, %v", argument, got, err)
		}
	}
}
