package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// startingIn gives each pool's pods a start-up time of their own.
func startingIn(delays map[string]time.Duration) func(*corev1.Pod) simnodes.Behavior {
	return func(pod *corev1.Pod) simnodes.Behavior {
		pool, _, _ := strings.Cut(pod.Name, "-")
		return simnodes.Behavior{StartDelay: delays[pool]}
	}
}

func TestPoolsThatTakeEachOthersJobsWasteNoRunner(t *testing.T) {
	t.Parallel()
	// The longer times are past scaleDownDelay, so a runner whose job is taken could be retired at once.
	for _, seconds := range [][2]time.Duration{{20, 5}, {5, 20}, {100, 70}, {70, 100}} {
		for kind, first := range map[string]world.PoolChange{"webhook pool": offering(10, "linux"), "scale set": world.ScaleSet()} {
			t.Run(fmt.Sprintf("a %s starts in %d s and the other pool in %d s", kind, seconds[0], seconds[1]), func(t *testing.T) {
				t.Parallel()
				w := setWorld{world.New(t, world.Options{}), t}
				w.Nodes.Behave(startingIn(map[string]time.Duration{"linux": seconds[0] * time.Second, "other": seconds[1] * time.Second}))
				w.CreatePool("other", offering(0, "linux"))
				if w.CreatePool("linux", first, world.MaxRunners(3)); kind == "scale set" {
					w.AwaitListening("linux")
				}
				w.QueueJobs("linux", 8, 0)

				w.passUntilRunning(8)
				w.finish()
				w.ExpectRunners(8)
			})
		}
	}
}
