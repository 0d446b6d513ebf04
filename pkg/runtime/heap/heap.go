// Package heap paces the garbage collector for a function that is tiny at rest and large in a burst.
// Go's default of doubling collects a small heap all the time, and lets a large one double.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// The heap may grow by minPercent between collections, or by headroom if that is more.
	minPercent = 25
	maxPercent = 200
	headroom   = 8 << 20
)

// Tune sets the pace again after every collection, unless GOGC does.
var Tune = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
})

func adjust(struct{}) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	debug.SetGCPercent(percentFor(sample[0].Value.Uint64()))
	runtime.AddCleanup(new([64]byte), adjust, struct{}{})
}

func percentFor(live uint64) int {
	return int(min(max(100*headroom/max(live, 1), minPercent), maxPercent))
}
