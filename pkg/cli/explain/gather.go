package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/kube"
)

type gatherer struct {
	*Facts
	cluster *overview.Cluster
	clients *rest.Clients
	// session is the one that saw the jobs at GitHub, or nil.
	session *rest.Client
}

// Gather reads what the cluster knows and, as far as the operator may read the credentials, what GitHub says.
func Gather(ctx context.Context, cluster *overview.Cluster, clients *rest.Clients, query Query, now time.Time) (*Facts, error) {
	records, err := cluster.Read(ctx, now)
	if err != nil {
		return nil, err
	}
	g := &gatherer{cluster: cluster, clients: clients, Facts: &Facts{
		Records: records, Pods: map[events.Ref]*corev1.Pod{}, Online: map[events.Ref]bool{}, LimitedUntil: map[string]time.Time{},
	}}
	g.readLeases(ctx)
	query = g.findRecords(query)
	g.askGitHub(ctx, query)
	if len(g.Subjects) == 0 && !g.findByRunner(query) && !g.addScaleSetJobs(query) && !g.addURLOnly(query) {
		return nil, g.notFound(query)
	}
	g.readGroups(ctx)
	g.readHooks(ctx)
	g.readRunners(ctx)
	return g.Facts, ctx.Err()
}

// readLeases is worth no error: a pool's status names a rate limit too.
func (g *gatherer) readLeases(ctx context.Context) {
	leases, _ := g.clients.Leases(ctx)
	for _, lease := range leases {
		g.NoEarlierThan(lease.SweptAt)
	}
}

// findRecords gives the query with what the records add to a bare id.
func (g *gatherer) findRecords(query Query) Query {
	if query.Job != 0 && slices.ContainsFunc(g.Jobs, func(job *v1alpha1.WorkflowJob) bool { return query.matches(&job.Spec) && job.Spec.ID == query.Job }) {
		query.Run = 0
	}
	for _, job := range g.Jobs {
		if query.matches(&job.Spec) {
			g.Subjects = append(g.Subjects, Subject{Spec: job.Spec, Record: job})
			query.Host, query.Repository = job.Spec.Host, job.Spec.Repository
			if job.Spec.ID != query.Job {
				query.Job = 0
			}
		}
	}
	return query
}

// findByRunner covers a job whose record has been pruned: that of a failed runner lasts far longer.
func (g *gatherer) findByRunner(query Query) bool {
	for _, pool := range g.Pools {
		host := placement.Prepare(pool).Scope.Host
		name := record.JobName(host, query.Job)
		if cmp.Or(query.Host, host) == host && slices.ContainsFunc(g.Runners, func(r *record.Runner) bool { return r.Job == name }) {
			g.Subjects = []Subject{{Spec: v1alpha1.WorkflowJobSpec{Host: host, ID: query.Job, Repository: query.Repository}}}
			return true
		}
	}
	return false
}

// addURLOnly makes a subject of a URL alone, if there is something to say about it: that no pool is for
// its repository, or that GitHub could not be asked.
func (g *gatherer) addURLOnly(query Query) bool {
	spec := v1alpha1.WorkflowJobSpec{Host: query.Host, ID: query.Job, RunID: query.Run, Repository: query.Repository}
	covered := slices.ContainsFunc(g.Pools, func(pool *v1alpha1.RunnerPool) bool { return mayCover(placement.Prepare(pool), &spec) })
	if query.Host == "" || covered && g.GitHubFault == nil {
		return false
	}
	g.Subjects = []Subject{{Spec: spec}}
	return true
}

// mayCover gives an enterprise the benefit of the doubt: only a webhook says which one a repository is in.
func mayCover(pool *placement.Pool, job *v1alpha1.WorkflowJobSpec) bool {
	return pool.InScope(job) || pool.Scope.Enterprise != "" && pool.Scope.Host == job.Host && job.Enterprise == ""
}

func (g *gatherer) notFound(query Query) error {
	if query.Host != "" {
		return errors.New("neither startline nor GitHub knows this job: check the URL, and that a pool's credential can see " + query.Repository)
	}
	if g.GitHubFault != nil {
		return fmt.Errorf("no record of job %d was found, and GitHub could not be asked: %w", query.Job, g.GitHubFault)
	}
	return fmt.Errorf("job %d is neither on record nor in the most active repositories: give its URL", query.Job)
}

// readRunners looks at the runners that the answers will name. What cannot be read, the records tell, a little later.
func (g *gatherer) readRunners(ctx context.Context) {
	for _, joinedJob := range g.joinJobs() {
		runner := joinedJob.runner
		if runner == nil || !runner.Live() {
			continue
		}
		if pod, _ := kube.Find(ctx, g.cluster.Kube.Pods(runner.Namespace), runner.Name); pod != nil {
			g.Pods[runner.Ref()] = pod
		}
		if runner.Phase == v1alpha1.RunnerIdle && joinedJob.pool != nil && g.session != nil {
			if listed, err := g.clients.Runner(ctx, github.TargetOf(joinedJob.pool.RunnerPool), runner.GitHubID); err == nil {
				g.Online[runner.Ref()] = listed != nil && listed.Online
			}
		}
	}
}
