package simgithub

import (
	"net/http"
	"strings"
)

const (
	repoRoute       = "/repos/{owner}/{repo}"
	orgRoute        = "/orgs/{org}"
	enterpriseRoute = "/enterprises/{enterprise}"
)

// IsRegistration reports whether the request is a generate-jitconfig, in any scope.
func (r Request) IsRegistration() bool { return isRegistration(r.Route) }

// IsRegistration reports whether the call was a generate-jitconfig, in any scope.
func (c Call) IsRegistration() bool { return isRegistration(c.Route) }

func isRegistration(route string) bool {
	return strings.HasSuffix(route, "/generate-jitconfig") || route == RouteJITConfig
}

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	add := func(method, route string, e endpoint) {
		mux.HandleFunc(method+" "+route, func(w http.ResponseWriter, r *http.Request) { s.serveEndpoint(w, r, route, e) })
	}
	get := func(route string, needs Permission, handle func(*call) reply) {
		add(http.MethodGet, route, endpoint{handle: handle, needs: needs})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.serveEndpoint(w, r, "", endpoint{handle: func(*call) reply { return notFound() }})
	})

	for _, base := range []string{repoRoute, orgRoute, enterpriseRoute} {
		base += "/actions/runners"
		add(http.MethodPost, base+"/generate-jitconfig", endpoint{handle: s.generateJITConfig, needs: ManageRunners, registers: true})
		add(http.MethodDelete, base+"/{id}", endpoint{handle: s.deleteRunner, needs: ManageRunners})
		get(base, ManageRunners, s.listRunners)
		get(base+"/{id}", ManageRunners, s.getRunner)
	}
	for _, base := range []string{orgRoute, enterpriseRoute} {
		get(base+"/actions/runner-groups", ManageRunners, s.listGroups)
		get(base+"/actions/runner-groups/{id}", ManageRunners, s.getGroup)
	}
	get(orgRoute+"/actions/runner-groups/{id}/repositories", ManageRunners, s.listGroupRepositories)
	get(orgRoute+"/actions/runner-groups/{id}/runners", ManageRunners, s.listGroupRunners)
	add(http.MethodPost, orgRoute+"/actions/runner-groups", endpoint{handle: s.createGroup, needs: ManageRunners})
	add(http.MethodPatch, orgRoute+"/actions/runner-groups/{id}", endpoint{handle: s.updateGroup, needs: ManageRunners})
	add(http.MethodPut, orgRoute+"/actions/runner-groups/{id}/repositories", endpoint{handle: s.updateGroup, needs: ManageRunners})
	add(http.MethodDelete, orgRoute+"/actions/runner-groups/{id}", endpoint{handle: s.deleteGroup, needs: ManageRunners})
	get(enterpriseRoute+"/actions/runner-groups/{id}/organizations", ManageRunners, s.listGroupOrganizations)

	get(orgRoute, "", func(c *call) reply { return ok(s.site.organization(c.scope)) })
	get(orgRoute+"/repos", "", s.listRepositories)
	get(repoRoute, "", func(c *call) reply { return ok(s.site.repository(c.scope)) })
	get("/installation/repositories", "", s.listInstallationRepositories)
	get(repoRoute+"/actions/runs", ReadActions, s.listRuns)
	get(repoRoute+"/actions/runs/{id}", ReadActions, s.getRun)
	get(repoRoute+"/actions/runs/{id}/jobs", ReadActions, s.listJobs)
	get(repoRoute+"/actions/jobs/{id}", ReadActions, s.getJob)
	add(http.MethodPost, repoRoute+"/actions/jobs/{id}/rerun", endpoint{handle: s.rerunJob, needs: WriteActions})
	add(http.MethodPost, repoRoute+"/actions/runs/{id}/rerun-failed-jobs", endpoint{handle: s.rerunFailedJobs, needs: WriteActions})
	add(http.MethodGet, "/rate_limit", endpoint{handle: s.getRateLimit, free: true})

	for _, base := range []string{repoRoute, orgRoute} {
		get(base+"/hooks", ManageHooks, s.listHooks)
		get(base+"/hooks/{hook}", ManageHooks, s.getHook)
		get(base+"/hooks/{hook}/deliveries", ManageHooks, s.listDeliveries)
		get(base+"/hooks/{hook}/deliveries/{id}", ManageHooks, s.getDelivery)
		add(http.MethodPost, base+"/hooks/{hook}/deliveries/{id}/attempts", endpoint{handle: s.redeliver, needs: ManageHooks})
		add(http.MethodGet, base+"/installation", endpoint{handle: s.getInstallation, forApp: true})
	}
	add(http.MethodGet, "/app", endpoint{handle: s.getApp, forApp: true})
	add(http.MethodGet, "/app/installations/{id}", endpoint{handle: s.getInstallation, forApp: true})
	add(http.MethodPost, "/app/installations/{id}/access_tokens", endpoint{handle: s.issueToken, forApp: true})
	add(http.MethodGet, "/app/hook/config", endpoint{handle: s.getAppHookConfig, forApp: true})
	add(http.MethodGet, "/app/hook/deliveries", endpoint{handle: s.listDeliveries, forApp: true})
	add(http.MethodGet, "/app/hook/deliveries/{id}", endpoint{handle: s.getDelivery, forApp: true})
	add(http.MethodPost, "/app/hook/deliveries/{id}/attempts", endpoint{handle: s.redeliver, forApp: true})
	return mux
}
