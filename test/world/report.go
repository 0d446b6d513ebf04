package world

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
)

// Report is the state of the promises at one moment. Each list holds sentences, and is empty if
// all is well.
type Report struct {
	// Jobs counts GitHub's jobs, and JobsRun those that a runner started. JobsLost counts those that a
	// fault of the test's own ended.
	Jobs, JobsRun, JobsLost int
	// Runners counts the records ever created, and Registrations the runners ever registered.
	Runners, Registrations int
	// LostConfigs counts the runners whose config was lost between GitHub and their Secret.
	LostConfigs int
	Pools       map[types.NamespacedName]PoolReport

	// Killed, OverCap, Leaks and Misuse must be empty at all times.
	Killed, OverCap, Leaks []string
	// Misuse is what the simulated GitHub and Broker hold against the product.
	Misuse []string
	// Unfinished jobs and Leftovers must be gone once the work is done and no pool keeps standby runners.
	Unfinished, Leftovers []string
}

// Violations returns what must never happen, whatever the faults.
func (r Report) Violations() []string { return slices.Concat(r.Killed, r.OverCap, r.Leaks, r.Misuse) }

// ExtraRunners is the number of runners that ran no job.
func (r Report) ExtraRunners() int { return r.Runners - r.JobsRun }

// Report reads the cluster, GitHub and the logs. It costs about twenty requests, so poll Unfinished
// and Leftovers instead.
func (m *Monitor) Report(ctx context.Context) (Report, error) {
	report := Report{
		Registrations: m.install.GitHub.Registrations(),
		Pools:         map[types.NamespacedName]PoolReport{},
		Misuse:        m.install.GitHub.Violations(),
		Unfinished:    m.Unfinished(),
	}
	if m.install.Broker != nil {
		report.Misuse = append(report.Misuse, m.install.Broker.Violations()...)
	}
	report.countJobs(m.install.GitHub.Jobs())
	var err error
	if report.Leftovers, err = m.Leftovers(ctx); err != nil {
		return report, err
	}
	if err := m.inspectLogsAndRecords(ctx); err != nil {
		return report, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	report.Runners, report.LostConfigs, report.Leaks = len(m.runners), len(m.lostConfigs), slices.Clone(m.leaks)
	for name, pool := range m.pools {
		report.Pools[name] = *pool
		if max(pool.PeakPods, pool.PeakRunners) > pool.MaxRunners {
			report.OverCap = append(report.OverCap, fmt.Sprintf("pool %s reached %d pods and %d runners, but maxRunners is %d",
				name, pool.PeakPods, pool.PeakRunners, pool.MaxRunners))
		}
	}
	return report, nil
}

func (r *Report) countJobs(jobs []simgithub.Job) {
	r.Jobs = len(jobs)
	for _, job := range jobs {
		if job.RunnerName != "" {
			r.JobsRun++
		}
		if job.Lost {
			r.JobsLost++
		}
		if job.Killed {
			r.Killed = append(r.Killed, fmt.Sprintf("job %d was killed on %s", job.ID, job.RunnerName))
		}
	}
}

// Unfinished describes the jobs that have not completed at GitHub.
func (m *Monitor) Unfinished() (jobs []string) {
	for _, job := range m.install.GitHub.Jobs() {
		if job.State != simgithub.JobCompleted {
			jobs = append(jobs, fmt.Sprintf("job %d is %s", job.ID, job.State))
		}
	}
	return jobs
}

// Leftovers describes the registrations, runner pods, runner Secrets and live records that exist now.
func (m *Monitor) Leftovers(ctx context.Context) (left []string, err error) {
	for _, runner := range m.install.GitHub.Runners() {
		if !runner.Foreign {
			left = append(left, "registration "+runner.Name)
		}
	}
	if groups := m.install.GitHub.MadeGroups(); len(groups) > 0 {
		var pools v1alpha1.RunnerPoolList
		if err := m.install.Kube.List(ctx, &pools); err != nil {
			return nil, err
		}
		for _, group := range groups {
			if !slices.ContainsFunc(pools.Items, func(pool v1alpha1.RunnerPool) bool { return pool.Status.OwnGroup == group }) {
				left = append(left, "runner group "+group)
			}
		}
	}
	for _, kind := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Pod"),
		corev1.SchemeGroupVersion.WithKind("Secret"),
		v1alpha1.GroupVersion.WithKind("EphemeralRunner"),
	} {
		for _, namespace := range m.install.RunnerNamespaces {
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			if err := m.install.Kube.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelPool}); err != nil {
				return nil, err
			}
			for _, object := range list.Items {
				if object.Labels[v1alpha1.LabelPhase] != string(v1alpha1.RunnerFinished) {
					left = append(left, kind.Kind+" "+object.Name)
				}
			}
		}
	}
	return left, nil
}

func (m *Monitor) inspectLogsAndRecords(ctx context.Context) error {
	for _, file := range m.install.Services.logFiles() {
		log, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		m.inspect(filepath.Base(file), log)
	}
	for prefix, resources := range map[string][]string{
		"/api/v1":                      {"pods", "configmaps", "events"},
		"/apis/coordination.k8s.io/v1": {"leases"},
		path.Join("/apis", v1alpha1.GroupVersion.String()): {"runnerpools", "ephemeralrunners", "workflowjobs"},
	} {
		for _, resource := range resources {
			for _, namespace := range m.install.namespaces() {
				list, err := m.install.ControlPlane.Client.Discovery().RESTClient().Get().AbsPath(prefix, "namespaces", namespace, resource).DoRaw(ctx)
				if err != nil {
					return fmt.Errorf("list %s: %w", resource, err)
				}
				m.inspect(resource+" in "+namespace, list)
			}
		}
	}
	return nil
}
