package heap

import "testing"

func TestSmallHeapsGetHeadroomAndLargeOnesAShare(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 2 << 20: 200, 8 << 20: 100, 16 << 20: 50, 1 << 30: 25} {
		if got := percentFor(live); got != want {
			t.Errorf("percentFor(%d) = %d, want %d", live, got, want)
		}
	}
}
