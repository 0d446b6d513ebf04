package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

type (
	runnerPool = v1alpha1.RunnerPool
	jobSpec    = v1alpha1.WorkflowJobSpec
)

func newPool(name string, changes ...func(*runnerPool)) *Pool {
	pool := &runnerPool{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ci"}}
	pool.Spec.GitHub.URL, pool.Spec.Labels = "https://github.com/acme", []string{"self-hosted", "Linux"}
	for _, change := range changes {
		change(pool)
	}
	return Prepare(pool)
}

func newJob() *jobSpec {
	return &jobSpec{Host: "github.com", Repository: "Acme/Web", Labels: []string{"linux"}}
}

func url(url string) func(*runnerPool) { return func(p *runnerPool) { p.Spec.GitHub.URL = url } }

func priority(n int32) func(*runnerPool) { return func(p *runnerPool) { p.Spec.Priority = n } }

func paused(p *runnerPool) { p.Spec.Paused = true }

func group(group v1alpha1.GroupAccess) func(*runnerPool) {
	return func(p *runnerPool) { p.Status.Access = &v1alpha1.Access{Group: &group} }
}

func counting(lists ...[]string) func(*runnerPool) {
	return func(p *runnerPool) {
		for _, names := range lists {
			p.Spec.Metrics = append(p.Spec.Metrics, v1alpha1.Metric{RepositoryNames: names})
		}
	}
}

func TestFit(t *testing.T) {
	enterprise := url("https://github.com/enterprises/big")
	for name, c := range map[string]struct {
		pool func(*runnerPool)
		job  func(*jobSpec)
		want Misfit
	}{
		"a subset of the labels, in any case": {},
		"a label that the pool lacks":         {job: func(j *jobSpec) { j.Labels = []string{"linux", "arm64"} }, want: LabelsMissing},
		"the name is the default label":       {pool: func(p *runnerPool) { p.Spec.Labels = nil }, job: func(j *jobSpec) { j.Labels = []string{"POOL"} }},
		"no labels":                           {job: func(j *jobSpec) { j.Labels = nil }, want: NoLabels},
		"no labels, opted in":                 {pool: func(p *runnerPool) { p.Spec.AcceptUnlabeledJobs = true }, job: func(j *jobSpec) { j.Labels = nil }},
		"another host":                        {job: func(j *jobSpec) { j.Host = "git.example.com" }, want: OutOfScope},
		"another organisation":                {pool: url("https://github.com/acme-labs"), want: OutOfScope},
		"the pool's repository":               {pool: url("https://github.com/acme/web")},
		"another repository":                  {pool: url("https://github.com/acme/api"), want: OutOfScope},
		"an unreadable URL":                   {pool: url("github"), want: OutOfScope},
		"the pool's enterprise":               {pool: enterprise, job: func(j *jobSpec) { j.Enterprise = "BIG" }},
		"no enterprise named":                 {pool: enterprise, want: OutOfScope},
		"none named, but listed":              {pool: func(p *runnerPool) { enterprise(p); p.Spec.Repositories = []string{"acme/web"} }},
		"listed by name":                      {pool: func(p *runnerPool) { p.Spec.Repositories = []string{"api", "web"} }},
		"not listed":                          {pool: func(p *runnerPool) { p.Spec.Repositories = []string{"other/web"} }, want: RepositoryNotListed},
		"counted by no metric":                {pool: counting([]string{"api"}, []string{"docs"}), want: NotCounted},
		"counted by one":                      {pool: counting([]string{"api"}, nil)},
		"outside the runner group":            {pool: group(v1alpha1.GroupAccess{SelectedOnly: true}), want: GroupRefuses},
		"in the runner group":                 {pool: group(v1alpha1.GroupAccess{SelectedOnly: true, Repositories: []string{"acme/web"}})},
		"its organisation is in the group":    {pool: group(v1alpha1.GroupAccess{SelectedOnly: true, Repositories: []string{"acme/*"}})},
		"a public repository":                 {pool: group(v1alpha1.GroupAccess{RefusesPublic: true}), job: func(j *jobSpec) { j.Public = true }, want: GroupRefuses},
	} {
		pool, job := newPool("pool"), newJob()
		if c.pool != nil {
			pool = newPool("pool", c.pool)
		}
		if c.job != nil {
			c.job(job)
		}
		if got := pool.Fit(job); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestMissingLabels(t *testing.T) {
	job := &jobSpec{Labels: []string{"LINUX", "GPU"}}
	if got := newPool("pool").MissingLabels(job); !slices.Equal(got, []string{"GPU"}) || job.Labels[0] != "LINUX" {
		t.Errorf("got %q, and the job has %q", got, job.Labels)
	}
}

// rooms gives each pool as much room as its name has occurrences in the text.
func rooms(text string) Room { return func(p *Pool) int { return strings.Count(text, p.Name) } }

func TestChoose(t *testing.T) {
	gpu := func(p *runnerPool) { p.Spec.Labels = append(p.Spec.Labels, "gpu") }
	for name, c := range map[string]struct {
		pools      []*Pool
		room, want string
	}{
		"room beats priority":          {[]*Pool{newPool("a", priority(9)), newPool("b")}, "b", "b"},
		"priority beats labels":        {[]*Pool{newPool("a"), newPool("b", gpu, priority(1))}, "ab", "b"},
		"fewer labels beat the name":   {[]*Pool{newPool("a", gpu), newPool("b")}, "ab", "b"},
		"then the name":                {[]*Pool{newPool("b"), newPool("a")}, "ab", "a"},
		"a full pool beats a paused":   {[]*Pool{newPool("a", paused), newPool("b")}, "", "b"},
		"a job waits in a paused pool": {[]*Pool{newPool("a", paused), newPool("b", paused)}, "", "a"},
		"none fits":                    {[]*Pool{newPool("a", url("https://github.com/other"))}, "a", ""},
	} {
		got := ""
		if pool := Choose(c.pools, newJob(), rooms(c.room)); pool != nil {
			got = pool.Name
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSpill(t *testing.T) {
	for name, c := range map[string]struct {
		from       *Pool
		left       []string
		room, want string
	}{
		"to the next pools, as far as they have room": {newPool("a"), nil, "aaabc", "1>b 2>c"},
		"nowhere to go":                        {newPool("a"), nil, "aaa", ""},
		"never back":                           {newPool("a"), []string{"ci/b"}, "bbbc", "1>c"},
		"but back from a paused pool":          {newPool("a", paused), []string{"ci/b"}, "b", "1>b"},
		"and from one that no longer fits":     {newPool("a", counting([]string{"api"})), []string{"ci/b"}, "b", "1>b"},
		"from a pool that is gone or not made": {nil, nil, "ab", "1>a 2>b"},
	} {
		var jobs []*v1alpha1.WorkflowJob
		for id := range int64(3) {
			job := &v1alpha1.WorkflowJob{Spec: *newJob(), Status: v1alpha1.WorkflowJobStatus{LeftPools: c.left}}
			job.Spec.ID = id + 1
			jobs = append(jobs, job)
		}
		var got []string
		for _, move := range NewMover(c.from, []*Pool{newPool("c"), newPool("b"), newPool("a")}, rooms(c.room)).Spill(jobs) {
			got = append(got, fmt.Sprintf("%d>%s", move.Job.Spec.ID, move.To.Name))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAMoveRemembersThePoolItLeft(t *testing.T) {
	job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: "ci/a"}}
	moved := Move{Job: job, To: newPool("b")}.Apply(time.Time{})
	if moved.Status.Pool != "ci/b" || !slices.Equal(moved.Status.LeftPools, []string{"ci/a"}) || job.Status.Pool != "ci/a" {
		t.Errorf("moved: %+v; original: %+v", moved.Status, job.Status)
	}
}
