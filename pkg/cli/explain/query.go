package explain

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github/rest"
)

// Query names a job or a run. A bare id has no Host and no Repository, and may be either.
type Query struct {
	// Host only ever selects among the pools' own hosts: nothing is sent to it.
	Host, Repository string
	Run, Job         int64
	// InRun is the run in a job's URL.
	InRun int64
}

// jobPath matches the pages of a run, of a job and of its check run, and their paths in the API.
var jobPath = regexp.MustCompile(`(?i)^(?:(?:/api/v3)?/repos)??/([^/]+/[^/]+)/` +
	`(?:actions/runs/(\d+)(?:/attempts/\d+)?(?:/job/(\d+))?|(?:actions/jobs|runs)/(\d+))(?:/.*)?$`)

// ParseQuery reads an id, or a URL as copied from a browser. It never repeats a URL, which may hold a password.
func ParseQuery(argument string) (Query, error) {
	argument = strings.TrimSpace(argument)
	if id := parseID(argument); id > 0 {
		return Query{Run: id, Job: id}, nil
	}
	if !strings.Contains(argument, "://") {
		argument = "https://" + argument
	}
	malformed := errors.New("give a job's id, or a URL such as https://github.com/OWNER/REPOSITORY/actions/runs/RUN/job/JOB")
	address, err := url.Parse(argument)
	if err != nil || address.Host == "" {
		return Query{}, malformed
	}
	match := jobPath.FindStringSubmatch(address.Path)
	if match == nil || !rest.ValidRepository(match[1]) {
		return Query{}, malformed
	}
	query := Query{Host: scope.Host(address), Repository: match[1]}
	if web := strings.TrimPrefix(query.Host, "api."); web == "github.com" || strings.HasSuffix(web, ".ghe.com") {
		query.Host = web
	}
	if job := match[3] + match[4]; job != "" {
		query.Job, query.InRun = parseID(job), parseID(match[2])
	} else {
		query.Run = parseID(match[2])
	}
	if query.Job+query.Run == 0 {
		return Query{}, malformed
	}
	return query, nil
}

// parseID gives 0 for anything but a positive number.
func parseID(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return max(id, 0)
}

func (q Query) matches(job *v1alpha1.WorkflowJobSpec) bool {
	return (q.Host == "" || q.Host == job.Host) && (q.Job != 0 && q.Job == job.ID || q.Run != 0 && q.Run == job.RunID)
}
