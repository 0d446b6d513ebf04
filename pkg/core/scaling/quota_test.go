package scaling

import "testing"

func TestTheProbeOfABrokenScaleSetIsNoStandby(t *testing.T) {
	s := newScene()
	s.scaleSet(0, 0, 0)
	s.crashes(3, minute)
	s.Quota = Unshared(10, "")
	if need := s.decide(t).Need; need.Queued != 1 || need.Standby != 0 {
		t.Errorf("the probe is asked for as %+v", need)
	}
	s.starting()
	if spare := s.decide(t).Need.Spare; len(spare) != 0 {
		t.Errorf("the probe would yield: %v", spare)
	}
}
