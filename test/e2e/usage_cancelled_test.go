package e2e_test

import (
	"math"
	"testing"
	"time"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/test/world"
)

func TestAJobCancelledInTheQueueGetsOneEvent(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Sweep}, NodesOff: true})
	s.CreatePool("linux")
	id := s.queue()
	s.Eventually("the job's record", func() bool { return s.hasRecord(id) })
	s.Settle()
	s.Advance(20 * time.Second)
	s.GitHub.Cancel(id)
	s.Settle()
	s.passSteps(2, time.Minute)
	s.passSteps(2, 15*time.Minute)

	var job events.FinishedJob
	sent := s.Broker.Events(events.JobFinished)
	if len(sent) != 1 || sent[0].DataAs(&job) != nil || s.hasRecord(id) {
		t.Fatalf("%d events, or the record is left", len(sent))
	}
	if job.ID != id || job.Conclusion != "cancelled" || job.Pool.Name != "linux" || job.Busy != (events.Usage{}) || math.Round(*job.WaitSeconds/10) != 2 {
		t.Errorf("got %s", sent[0].Data())
	}
}
