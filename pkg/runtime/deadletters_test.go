package runtime

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"startline.dev/startline/pkg/events"
)

func TestADeadLetterWithNoExtensionsIsCountedAndAForeignEventIsNot(t *testing.T) {
	f, counted := started(t, wantLinux), 0
	f.runtime.Load().countDeadLetter = func(context.Context) error {
		counted++
		return nil
	}
	for eventType, want := range map[string]int{events.JobQueued: 1, events.RunnerRetired: 1, events.PoolDue: 0, "com.example.order": 0} {
		counted = 0
		if reply := post(f, "application/json", eventType, poolData); reply.Code != http.StatusAccepted || counted != want {
			t.Errorf("%s: answered %d and counted %d, want 202 and %d", eventType, reply.Code, counted, want)
		}
	}
}

func TestAnEventWithTooManyValuesIsRefused(t *testing.T) {
	data := `{"items":[` + strings.Repeat("{},", 1e6) + `{}]}`
	if reply := post(started(t, wantLinux), "application/json", events.PoolDue, data); reply.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("answered %d %s", reply.Code, reply.Body)
	}
}
