package explain

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

// maxSearched bounds the calls that a bare id with no record may cost.
const maxSearched = 30

// poolSession is one of a pool's credentials, at the pool's own URL.
type poolSession struct {
	*rest.Client
	pool *placement.Pool
}

// open gives the sessions that may know the queried job, those whose scope holds it first.
func (g *gatherer) open(ctx context.Context, query Query) (sessions []poolSession, faults []error) {
	job := &v1alpha1.WorkflowJobSpec{Host: query.Host, Repository: query.Repository}
	var others []poolSession
	for _, object := range g.Pools {
		pool := placement.Prepare(object)
		if query.Host != "" && !mayCover(pool, job) {
			continue
		}
		for _, credential := range pool.Spec.GitHub.Credentials {
			opened, err := g.clients.Open(ctx, github.TargetOf(object), credential)
			switch {
			case apierrors.IsForbidden(err):
				faults = append(faults, errors.New("you may not read the credentials in namespace "+g.cluster.SystemNamespace))
			case err != nil:
				faults = append(faults, err)
			case pool.InScope(job):
				sessions = append(sessions, poolSession{opened, pool})
			default:
				others = append(others, poolSession{opened, pool})
			}
			if err == nil {
				g.noteLimit(opened.CanRegister(ctx))
			}
		}
	}
	return append(sessions, others...), faults
}

func (g *gatherer) noteLimit(err error) {
	if wait, ok := errors.AsType[*github.WaitError](err); ok {
		g.LimitedUntil[wait.Credential] = wait.Until
	}
}

// askGitHub stops at the first credential that sees the jobs.
func (g *gatherer) askGitHub(ctx context.Context, query Query) {
	sessions, faults := g.open(ctx, query)
	asked, answered := map[[2]string]bool{}, false
	for _, s := range sessions {
		repositories := []string{query.Repository}
		if query.Repository == "" && len(asked) < maxSearched {
			var err error
			if repositories, err = s.SomeRepositories(ctx, s.pool.Searched()); err != nil {
				faults = append(faults, err)
			}
		}
		for _, repository := range repositories {
			question := [2]string{s.Credential(), repository}
			if asked[question] || len(asked) == maxSearched {
				continue
			}
			asked[question] = true
			jobs, err := s.TimedJobs(ctx, repository, query.Run, query.Job)
			if len(jobs) > 0 {
				g.useJobs(ctx, s, repository, jobs)
				return
			}
			if err == nil && query.Job == 0 {
				var run *rest.Run
				if run, err = s.Run(ctx, repository, query.Run); run != nil {
					g.useEmptyRun(query, run)
					return
				}
			}
			if err != nil {
				g.noteLimit(err)
				faults = append(faults, err)
				break
			}
			answered = true
		}
	}
	if len(faults) > 0 && !answered {
		g.GitHubFault = github.MostHopeful(faults)
	}
}

// useJobs makes GitHub's jobs the subjects, which leaves out the records of a run's earlier attempts.
func (g *gatherer) useJobs(ctx context.Context, s poolSession, repository string, jobs []webhook.Job) {
	recorded := g.Subjects
	g.session, g.Subjects = s.Client, nil
	// Not knowing only hides a group's refusal of public repositories.
	public, _ := s.IsPublic(ctx, repository)
	unmatched := g.scaleSetRecords(s.Scope.Host, jobs[0].RunID)
	for _, job := range jobs {
		subject := Subject{GitHub: &job, Spec: v1alpha1.WorkflowJobSpec{
			Host: s.Scope.Host, ID: job.ID, RunID: job.RunID, Repository: repository, Public: public,
			Labels: job.Labels, Workflow: job.Workflow, Name: job.Name, URL: job.HTMLURL,
		}}
		if i := slices.IndexFunc(recorded, func(other Subject) bool { return other.Spec.ID == job.ID }); i >= 0 {
			subject.Spec, subject.Record = recorded[i].Spec, recorded[i].Record
		}
		// A job that both kinds of pool fit may have two records. The scale set's is the one that GitHub acts on.
		if i := matchScaleSetRecord(unmatched, &job); i >= 0 {
			subject.Record = unmatched[i]
			subject.Spec.ScaleSetJob, subject.Spec.Enterprise = subject.Record.Spec.ScaleSetJob, subject.Record.Spec.Enterprise
			unmatched = slices.Delete(unmatched, i, i+1)
		}
		g.Subjects = append(g.Subjects, subject)
		g.NoEarlierThan(job.CreatedAt.Time, job.CompletedAt.Time)
	}
}

// useEmptyRun makes a run that lists no job the subject. Records stay, since the API may lag behind
// the webhooks, unless they are all of an earlier attempt.
func (g *gatherer) useEmptyRun(query Query, run *rest.Run) {
	current := func(s Subject) bool { return s.Record.Phase() != v1alpha1.JobDone || run.Status == webhook.Completed }
	if !slices.ContainsFunc(g.Subjects, current) {
		g.Subjects = []Subject{{EmptyRun: run, Spec: v1alpha1.WorkflowJobSpec{
			Host: query.Host, RunID: query.Run, Repository: query.Repository, Workflow: run.Workflow, URL: run.HTMLURL,
		}}}
	}
}

// readGroups brings up to date what the runner groups admit, which a pool's status may not show yet.
func (g *gatherer) readGroups(ctx context.Context) {
	for _, object := range g.Pools {
		pool := placement.Prepare(object)
		concerned := slices.ContainsFunc(g.Subjects, func(s Subject) bool {
			fit := fitOf(pool, s.Spec)
			return s.GitHub != nil && s.GitHub.Status == webhook.Queued && (fit == placement.Fits || fit == placement.GroupRefuses)
		})
		if !concerned {
			continue
		}
		for _, credential := range pool.Spec.GitHub.Credentials {
			if admitted, err := g.admitted(ctx, object, credential); err == nil {
				object.Status.Access = cmp.Or(object.Status.Access, &v1alpha1.Access{})
				object.Status.Access.Group = admitted
				break
			}
		}
	}
}

func (g *gatherer) admitted(ctx context.Context, pool *v1alpha1.RunnerPool, credential string) (*v1alpha1.GroupAccess, error) {
	s, err := g.clients.Open(ctx, github.TargetOf(pool), credential)
	if err != nil {
		return nil, err
	}
	return s.GroupAdmits(ctx, placement.Prepare(pool).GroupName())
}

func (g *gatherer) readHooks(ctx context.Context) {
	if g.session != nil && slices.ContainsFunc(g.Subjects, func(s Subject) bool { return s.Record == nil && s.GitHub.Status == webhook.Queued }) {
		var err error
		g.Hooks, err = g.session.Hooks(ctx)
		g.HooksKnown = err == nil
	}
}
