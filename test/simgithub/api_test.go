package simgithub

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

type item struct {
	ID     int64
	Name   string
	Status string
	Busy   bool
}

type list struct {
	Total                       int    `json:"total_count"`
	Runs                        []item `json:"workflow_runs"`
	Groups                      []item `json:"runner_groups"`
	Runners, Jobs, Repositories []item
}

func (f *fixture) list(path string) list { return decode[list](f.t, f.get(path).body) }

func names(items []item) []string { return mapped(items, func(i item) string { return i.Name }) }

func TestRegistrationRules(t *testing.T) {
	f := newFixture(t, Options{})
	created := decode[struct {
		Runner item
		Config string `json:"encoded_jit_config"`
	}](t, f.generate("r").body)
	equal(t, "status", created.Runner.Status, "offline")
	equal(t, "config exceeds 4 KB", len(created.Config) > 4096, true)
	for name, want := range map[string]int{"r": 409, "a/b": 422, "": 422, strings.Repeat("n", 65): 422} {
		equal(t, "registering "+name, f.generate(name).status, want)
	}
	const jit = "/actions/runners/generate-jitconfig"
	equal(t, "no labels", f.call("POST", "/orgs/acme"+jit, jitRequest{"x", 1, nil}).status, 422)
	equal(t, "unknown group", f.call("POST", "/orgs/acme"+jit, jitRequest{"x", 9, linux}).status, 404)
	equal(t, "unknown scope", f.call("POST", "/orgs/nobody"+jit, jitRequest{"x", 1, linux}).status, 404)
	for _, scope := range []string{"/repos/ACME/web", "/enterprises/acme-corp"} {
		equal(t, scope, f.call("POST", scope+jit, jitRequest{"r", 1, linux}).status, 201)
	}
	equal(t, "registrations", f.Registrations(), 3)
}

func TestRunnerLists(t *testing.T) {
	f := newFixture(t, Options{})
	f.Queue(JobSpec{Labels: linux})
	for i := range 130 {
		f.AddForeignRunner(RunnerSpec{Name: fmt.Sprint("r", i), Labels: linux})
	}
	for query, want := range map[string]int{"": 30, "per_page=500": 100, "per_page=100&page=2": 30, "page=99": 0, "name=r1": 1} {
		equal(t, query, len(f.list(runnersURL+"?"+query).Runners), want)
	}
	next, _, _ := strings.Cut(f.get(runnersURL).header.Get("Link"), ",")
	equal(t, "link", next, "<"+f.APIURL()+runnersURL+`?page=2>; rel="next"`)

	first := f.list(runnersURL).Runners[0]
	equal(t, "fresh", first, item{first.ID, "r0", "online", true})
	f.SetFaults(Faults{StaleBusy: true, StaleStatus: true})
	equal(t, "stale", f.list(runnersURL).Runners[0], item{first.ID, "r0", "offline", false})
	equal(t, "DELETE", f.delete(fmt.Sprint(runnersURL, "/", first.ID)).status, 422)
	equal(t, "violations", len(f.Violations()), 1)
}

func TestGroupsAndRepositories(t *testing.T) {
	f := newFixture(t, Options{})
	id := f.AddRunnerGroup(RunnerGroup{Name: "some", Selected: []string{"api"}})
	const groups = "/orgs/acme/actions/runner-groups"
	equal(t, "for web", names(f.list(groups+"?visible_to_repository=web").Groups), []string{"Default"})
	equal(t, "for api", names(f.list(groups+"?visible_to_repository=api").Groups), []string{"Default", "some"})
	equal(t, "selected", names(f.list(fmt.Sprint(groups, "/", id, "/repositories")).Repositories), []string{"api"})

	f.Queue(JobSpec{Repository: "api"})
	f.Queue(JobSpec{Repository: "web"})
	f.Queue(JobSpec{Repository: "api", NoPush: true})
	equal(t, "by push", names(decode[[]item](t, f.get("/orgs/acme/repos?sort=pushed").body)), []string{"web", "api"})
}

func TestRunSearch(t *testing.T) {
	f := newFixture(t, Options{})
	const runs = "/repos/acme/web/actions/runs"
	f.AddForeignRunner(RunnerSpec{Name: "r", Labels: linux})
	id := f.Queue(JobSpec{Labels: linux, Run: "shared"})
	f.Queue(JobSpec{Labels: linux, Run: "shared"})
	equal(t, "queued runs", f.list(runs+"?status=queued").Total, 0)
	jobs := f.list(fmt.Sprint(runs, "/", f.list(runs + "?status=in_progress").Runs[0].ID, "/jobs")).Jobs
	equal(t, "jobs", []string{jobs[0].Status, jobs[1].Status}, []string{"in_progress", "queued"})

	f.clock.Step(time.Minute)
	f.SetFaults(Faults{JobStateLag: time.Minute})
	f.Finish(id)
	status := func() string {
		return decode[item](t, f.get(fmt.Sprint("/repos/acme/web/actions/jobs/", id)).body).Status
	}
	equal(t, "lagging", status(), "in_progress")
	f.clock.Step(time.Minute)
	equal(t, "caught up", status(), "completed")

	f.SetFaults(Faults{})
	for range 1001 {
		f.Queue(JobSpec{})
	}
	equal(t, "page 1,000", len(f.list(runs+"?status=queued&per_page=1&page=1000").Runs), 1)
	equal(t, "page 1,001", len(f.list(runs+"?status=queued&per_page=1&page=1001").Runs), 0)
	now := f.clock.Now().UTC().Format(time.RFC3339)
	for filter, want := range map[string]int{"%3C" + now: 1, "%3E%3D" + now: 1001, "*.." + now: 1002} {
		equal(t, filter, f.list(runs+"?per_page=1&created="+filter).Total, want)
	}
}

func TestETagsAreFreeAndHoldForOneToken(t *testing.T) {
	f := newFixture(t, Options{})
	f.AddToken("other")
	const runs = "/repos/acme/web/actions/runs?status=queued"
	tag := f.get(runs).header.Get("ETag")
	equal(t, "unchanged", f.get(runs, "If-None-Match", tag).status, 304)
	equal(t, "quota used", f.QuotaUsed(f.token), 1)
	equal(t, "other token", f.as("other").get(runs, "If-None-Match", tag).status, 200)
	f.Queue(JobSpec{})
	equal(t, "changed", f.get(runs, "If-None-Match", tag).status, 200)
}

func TestPrimaryLimitIsSharedByAUsersTokens(t *testing.T) {
	f := newFixture(t, Options{Limits: Limits{PerHour: 2}})
	f.AddToken("a", WithUser("u"))
	f.AddToken("b", WithUser("u"))
	equal(t, "remaining", f.as("a").get(runnersURL).header.Get("X-RateLimit-Remaining"), "1")
	equal(t, "remaining", f.as("b").get(runnersURL).header.Get("X-RateLimit-Remaining"), "0")
	equal(t, "spent", f.as("a").get(runnersURL).status, 403)
	equal(t, "rate_limit", f.as("a").get("/rate_limit").status, 200)
	equal(t, "another user", f.get(runnersURL).status, 200)
	f.clock.Step(time.Hour)
	equal(t, "after the reset", f.as("a").get(runnersURL).status, 200)

	f.SetLimits(Limits{})
	f.ExhaustQuota(f.token, 8*time.Minute)
	refused := f.get(runnersURL)
	equal(t, "exhausted", refused.status, 403)
	equal(t, "reset", refused.header.Get("X-RateLimit-Reset"), fmt.Sprint(f.clock.Now().Add(8*time.Minute).Unix()))
}

func TestSecondaryLimitIsPerEndpoint(t *testing.T) {
	for retryAfter, limits := range map[string]Limits{
		"40": {PointsPerMinute: 10},
		"":   {PointsPerMinute: 10, Status: 429, OmitRetryAfter: true},
	} {
		f := newFixture(t, Options{Limits: limits})
		f.generate("a")
		f.clock.Step(20 * time.Second)
		f.generate("b")
		refused := f.generate("c")
		equal(t, "status", refused.status, cmp.Or(limits.Status, 403))
		equal(t, "Retry-After", refused.header.Get("Retry-After"), retryAfter)
		equal(t, "logged as limited", f.Calls()[2].Limited, true)
		equal(t, "another endpoint", f.get(runnersURL).status, 200)
		f.clock.Step(40 * time.Second)
		equal(t, "with one call's room", []int{f.generate("c").status, f.generate("d").status}, []int{201, refused.status})
	}
}

func TestTokensAreChecked(t *testing.T) {
	f := newFixture(t, Options{})
	f.AddToken("reader", WithPermissions(ReadActions))
	f.AddToken("narrow", WithScopes("acme/web"))
	f.AddToken("revoked")
	f.RevokeToken("revoked")
	for token, want := range map[string]int{"reader": 403, "narrow": 404, "revoked": 401, "": 401} {
		equal(t, token, f.as(token).generate("r").status, want)
	}
}

func TestAppTokens(t *testing.T) {
	f := newFixture(t, Options{})
	a := f.AddApp(App{Repositories: []string{"api"}})
	issue := func(key []byte, issuer int64, life time.Duration) response {
		signed := must(jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
			Issuer: fmt.Sprint(issuer), IssuedAt: jwt.NewNumericDate(f.clock.Now()), ExpiresAt: jwt.NewNumericDate(f.clock.Now().Add(life)),
		}).SignedString(must(jwt.ParseRSAPrivateKeyFromPEM(key))))
		return f.as(signed).call("POST", fmt.Sprintf("/app/installations/%d/access_tokens", a.InstallationID), nil)
	}
	equal(t, "wrong key", issue(NewPrivateKey(), a.ID, 9*time.Minute).status, 401)
	equal(t, "wrong issuer", issue(a.PrivateKey, a.ID+1, 9*time.Minute).status, 401)
	equal(t, "expired", issue(a.PrivateKey, a.ID, -time.Minute).status, 401)
	equal(t, "too long a life", issue(a.PrivateKey, a.ID, time.Hour).status, 401)

	installed := f.as(decode[struct{ Token string }](t, issue(a.PrivateKey, a.ID, 9*time.Minute).body).Token)
	equal(t, "repositories", names(installed.list("/installation/repositories").Repositories), []string{"api"})
	equal(t, "registration", installed.generate("r").status, 201)
	equal(t, "credential", f.Runners()[0].Credential, a.Credential())
	equal(t, "enterprise", installed.get("/enterprises/acme-corp/actions/runners").status, 403)
	equal(t, "the App's own endpoint", installed.get("/app/hook/deliveries").status, 401)
	f.clock.Step(time.Hour)
	equal(t, "after an hour", installed.generate("s").status, 401)
}

func TestInterceptor(t *testing.T) {
	for _, test := range []struct {
		outcome       Outcome
		status, retry int
	}{
		{Outcome{Status: 502}, 502, 201},
		{Outcome{Status: 502, AfterWork: true}, 502, 409},
		{Outcome{Disconnect: true}, 0, 201},
		{Outcome{LoseReply: true}, 0, 409},
	} {
		f := newFixture(t, Options{})
		f.Intercept(func(Request) Outcome { return test.outcome })
		equal(t, "status", f.generate("r").status, test.status)
		f.Intercept(nil)
		equal(t, "retry", f.generate("r").status, test.retry)
		logged := f.Calls()[0]
		equal(t, "log", fmt.Sprint(logged.IsRegistration(), logged.Status, logged.Credential), fmt.Sprint(true, test.status, f.token))
	}
}

func TestThePrefixFollowsTheHost(t *testing.T) {
	f := newFixture(t, Options{})
	for address, want := range map[string]int{
		"https://api.example.com/orgs/acme":        200,
		"https://api.example.com/api/v3/orgs/acme": 404,
		"https://git.example.com/api/v3/orgs/acme": 200,
	} {
		request, recorder := httptest.NewRequest(http.MethodGet, address, nil), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"token " + f.token}, "User-Agent": {"test"}}
		f.Handler().ServeHTTP(recorder, request)
		equal(t, address, recorder.Code, want)
	}
}
