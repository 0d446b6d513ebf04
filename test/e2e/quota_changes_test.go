package e2e_test

import (
	"testing"

	"startline.dev/startline/test/world"
)

func TestStandbyAboveANewOrLoweredQuotaGoes(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Cold: []world.Role{world.Score}})
	s.CreatePool("warm", world.MinRunners(3))
	s.awaitIdle(3)
	s.CreateQuota(s.NewQuota(2))
	s.awaitIdle(2)
	s.SetLimits(world.Resources("runners", "1"))
	s.awaitIdle(1)
	s.awaitTargetReason("warm", "2 waiting for quota fleet")
	s.ExpectRunners(3)
}

func TestALoweredLimitHoldsAgainstRoomThatWasGrantedAhead(t *testing.T) {
	t.Parallel()
	s := newScene(t, world.Options{Replicas: map[world.Role]int{world.Score: 2}})
	s.CreateQuota(s.NewQuota(100))
	s.CreatePool("linux")
	s.awaitRunning(s.QueueJobs("linux", 1, 0), 1)
	s.SetLimits(world.Resources("runners", "2"))
	s.awaitRunning(s.QueueJobs("linux", 4, 0), 1)
	s.finishJobs()
	s.expectPeak(2)
}
