package e2e_test

import (
	"testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

func TestTwentyJobsGetTwentyRunnersAndLeaveNothing(t *testing.T) {
	t.Parallel()
	const jobs = 20
	for name, topology := range map[string]world.Topology{
		"five services": world.FiveServices,
		"all in one":    world.AllInOne,
		"standalone":    world.StandaloneOnly,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, world.Options{Topology: topology})
			w.CreatePool("linux")

			w.QueueJobs("linux", jobs, 0)
			w.AwaitJobs(simgithub.JobInProgress, jobs)
			w.AwaitRunners(v1alpha1.RunnerBusy, jobs)
			if pods, secrets := len(w.Pods()), len(w.Secrets()); pods != jobs || secrets != jobs {
				t.Errorf("%d pods and %d Secrets, want %d of each", pods, secrets, jobs)
			}

			w.GitHub.FinishAll()
			w.AwaitClean()
			w.ExpectRunners(jobs)
			if registered := w.GitHub.Registrations(); registered != jobs {
				t.Errorf("%d runners were registered, want %d", registered, jobs)
			}
			if w.Broker != nil && len(w.Broker.Deliveries("sweep")) > 0 {
				t.Errorf("sweep was called: %v", w.Broker.Deliveries("sweep"))
			}
		})
	}
}
