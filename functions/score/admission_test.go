package score

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"startline.dev/startline/pkg/runtime/bus"
)

func TestNoEventIsAdmittedWithItsTimeNearlySpent(t *testing.T) {
	for name, tc := range map[string]struct {
		events     int
		work       time.Duration
		anyRefused bool
	}{
		"a burst on a slow API server":   {events: 400, work: time.Second},
		"more than can be done in time":  {events: 4000, work: time.Second, anyRefused: true},
		"writes that take a few seconds": {events: 400, work: 5 * time.Second, anyRefused: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate, outcomes := newAdmission(), make(chan string)
				for range tc.events {
					go func() {
						ctx, cancel := context.WithTimeout(t.Context(), bus.HandlerTime)
						defer cancel()
						leave, _, err := gate.enter(ctx, "runners/linux")
						if err != nil {
							outcomes <- "refused"
							return
						}
						time.Sleep(tc.work)
						leave()
						outcomes <- map[bool]string{true: "done", false: "cut off"}[ctx.Err() == nil]
					}()
				}
				count := map[string]int{}
				for range tc.events {
					count[<-outcomes]++
				}
				if count["cut off"] > 0 || count["done"] < admitted || count["refused"] > 0 != tc.anyRefused {
					t.Errorf("the events ended as %v", count)
				}
			})
		})
	}
}
