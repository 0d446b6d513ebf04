package batch

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestFairSharesSlotsAmongKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		fair := Fair[byte]{Slots: 4}
		granted := make(chan string, 16)
		done := map[string]chan struct{}{}
		ask := func(names ...string) {
			for _, name := range names {
				finished := make(chan struct{})
				done[name] = finished
				go func() {
					if release, err := fair.Acquire(ctx, name[0], 0); err == nil {
						defer release()
						granted <- name
						select {
						case <-finished:
						case <-ctx.Done():
						}
					}
				}()
				synctest.Wait()
			}
		}
		expect := func(when string, want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(granted) > 0 {
				got = append(got, <-granted)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s, %v got slots, want %v", when, got, want)
			}
		}

		ask("a1", "a2", "a3", "a4", "a5", "a6")
		expect("with one key", "a1", "a2", "a3", "a4")
		ask("b1", "b2", "b3")
		expect("beside a key that holds every slot", "b1", "b2")
		close(done["a1"])
		close(done["a2"])
		expect("while the first key has its half")
		close(done["a3"])
		expect("once it has less", "a5")
		ask("c1", "d1", "e1", "e2")
		expect("with more keys than slots", "c1", "d1", "e1")

		cancel()
		synctest.Wait()
		if len(fair.queues) > 0 {
			t.Errorf("%d keys are still known after every caller has left", len(fair.queues))
		}
	})
}
