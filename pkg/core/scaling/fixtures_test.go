package scaling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

const (
	sec    = time.Second
	minute = time.Minute
)

var t0 = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return t0.Add(-d) }

// scene builds an Input. Runners and jobs are numbered from 1, in the order in which they are added.
type scene struct {
	Input
	spec   *v1alpha1.RunnerPoolSpec
	status *v1alpha1.RunnerPoolStatus
}

func newScene() *scene {
	pool := &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Name: "linux", Namespace: "ci", UID: "abcde-1", Generation: 1},
		Spec:       v1alpha1.RunnerPoolSpec{GitHub: v1alpha1.GitHubSpec{URL: "https://github.com/acme"}},
		Status:     v1alpha1.RunnerPoolStatus{ObservedGeneration: 1, Access: &v1alpha1.Access{ObservedGeneration: 1}},
	}
	return &scene{Input{Pool: pool, Now: t0}, &pool.Spec, &pool.Status}
}

func (s *scene) max(n int32) { s.spec.MaxRunners = &n }

func (s *scene) metric(kind v1alpha1.MetricType, scaling v1alpha1.ScalingType, up, down string) *v1alpha1.ScalingConfig {
	config := &v1alpha1.ScalingConfig{Type: scaling, ScaleUpValue: value(up), ScaleDownValue: value(down)}
	s.spec.Metrics = append(s.spec.Metrics, v1alpha1.Metric{Type: kind, ScalingConfig: config})
	return config
}

func value(text string) *intstr.IntOrString {
	if text == "" {
		return nil
	}
	return new(intstr.Parse(text))
}

func duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

func times[T any](n int, add func() T) {
	for range n {
		add()
	}
}

func (s *scene) requested() *record.Runner {
	name := record.TicketName(record.Prefix(s.Pool), int64(len(s.Runners)+1))
	r := &record.Runner{ObjectMeta: metav1.ObjectMeta{Name: name}, Phase: v1alpha1.RunnerRequested, RequestedAt: ago(time.Hour)}
	s.Runners = append(s.Runners, r)
	return r
}

func (s *scene) starting() *record.Runner {
	r := s.requested()
	r.Register(1, "", "", r.RequestedAt)
	return r
}

func (s *scene) idle() *record.Runner {
	r := s.starting()
	r.Phase, r.RunningAt = v1alpha1.RunnerIdle, r.RegisteredAt
	return r
}

func (s *scene) online(d time.Duration) *record.Runner {
	r := s.idle()
	r.RunningAt, r.OnlineAt = ago(d), ago(d)
	return r
}

func (s *scene) busy() *record.Runner { return s.busySince(30 * minute) }

func (s *scene) busySince(d time.Duration) *record.Runner {
	r, job := s.idle(), s.queuedFor(d)
	record.Advance(job, record.JobUpdate{Phase: v1alpha1.JobStarted, Runner: r.Name}, ago(d))
	r.Claim(job.Name, ago(d))
	r.Occupy(ago(d))
	return r
}

func (s *scene) exited(d time.Duration) *record.Runner {
	r := s.idle()
	r.ExitCode, r.ExitedAt = new(int32(0)), ago(d)
	r.Retire(record.Exited, "", ago(d))
	return r
}

func (s *scene) finished() *record.Runner {
	r := s.exited(time.Hour)
	r.Finish(r.ExitedAt)
	return r
}

// failed adds a runner that lived for two seconds.
func (s *scene) failed(reason record.Reason, d time.Duration) *record.Runner {
	r := s.starting()
	r.RequestedAt = ago(d + 2*sec)
	r.Retire(reason, "it broke", ago(d))
	r.Finish(ago(d))
	return r
}

func (s *scene) crashes(n int, d time.Duration) {
	times(n, func() *record.Runner { return s.failed(record.Crashed, d) })
}

func waits(r *record.Runner, reason record.Reason, d time.Duration) *record.Runner {
	r.Wait(reason, "no luck", ago(d))
	return r
}

func old(r *record.Runner) *record.Runner {
	r.Revision = "old"
	return r
}

func (s *scene) queued() *v1alpha1.WorkflowJob { return s.queuedFor(sec) }

func (s *scene) queuedFor(d time.Duration) *v1alpha1.WorkflowJob {
	job := &v1alpha1.WorkflowJob{Status: v1alpha1.WorkflowJobStatus{Pool: "ci/linux"}}
	spec := v1alpha1.WorkflowJobSpec{Host: "github.com", ID: int64(len(s.Jobs) + 1), Repository: "acme/web", Labels: []string{"linux"}}
	record.Advance(job, record.JobUpdate{Job: spec, Phase: v1alpha1.JobQueued}, ago(d))
	s.Jobs = append(s.Jobs, job)
	return job
}

func (s *scene) queue(n int, d time.Duration) {
	times(n, func() *v1alpha1.WorkflowJob { return s.queuedFor(d) })
}

// decide stores the status, and checks that a second count would leave it alone.
func (s *scene) decide(t *testing.T) Decision {
	t.Helper()
	before := s.Pool.DeepCopy()
	d := Decide(s.Input)
	if diff := cmp.Diff(before.Status, s.Pool.Status); diff != "" {
		t.Fatalf("Decide changed its input:\n%s", diff)
	}
	s.Pool.Status = d.Status
	again := Decide(s.Input)
	if diff := cmp.Diff(d.Status, again.Status); diff != "" || again.Binding {
		t.Fatalf("a second count changed the status (binding: %v):\n%s", again.Binding, diff)
	}
	return d
}

// actions describes what a decision does, leaving out what it does not.
func actions(d Decision) string {
	var parts []string
	list := func(name string, n int, item func(int) any) {
		var items []string
		for i := range n {
			items = append(items, fmt.Sprint(item(i)))
		}
		if n > 0 {
			parts = append(parts, name+" "+strings.Join(items, " "))
		}
	}
	list("create", len(d.Create), func(i int) any { return strings.TrimPrefix(d.Create[i], "linux-abcde-") })
	list("retire", len(d.Retire), func(i int) any { return fmt.Sprintf("%d:%s", d.Retire[i].Runner.Number(), d.Retire[i].Reason) })
	list("overflow", len(d.Overflow), func(i int) any { return d.Overflow[i].Spec.ID })
	if d.Probe != nil {
		parts = append(parts, fmt.Sprint("probe ", d.Probe.Number()))
	}
	if ready := readyOf(d); ready.Status != metav1.ConditionTrue {
		parts = append(parts, ready.Reason)
	}
	return strings.Join(parts, "; ")
}

func readyOf(d Decision) *metav1.Condition {
	return meta.FindStatusCondition(d.Status.Conditions, v1alpha1.ConditionReady)
}

// row is a scene, with the target, the actions and the time to the next count that it should give.
type row struct {
	name  string
	given func(*scene)
	want  string
}

func run(t *testing.T, rows []row) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			s := newScene()
			row.given(s)
			d := s.decide(t)
			got := strings.TrimSuffix(fmt.Sprintf("target %d; %s", d.Status.Target, actions(d)), "; ")
			if !d.NextAt.IsZero() {
				got += fmt.Sprint("; next ", d.NextAt.Sub(s.Now))
			}
			if got != row.want {
				t.Errorf("\n got %s\nwant %s", got, row.want)
			}
		})
	}
}
