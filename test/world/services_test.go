package world

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"startline.dev/startline/pkg/events"
)

func TestKilledReplicaMakesNoMoreCalls(t *testing.T) {
	t.Parallel()
	w := New(t, Options{})
	w.CreatePool("linux")
	var killed atomic.Bool
	w.Services.Intercept(Provision, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/pods") && !killed.Swap(true) {
			w.Services.Kill(Provision)
			return nil, errors.New("crashed")
		}
		return next.RoundTrip(request)
	})
	w.QueueJobs("linux", 1, time.Millisecond)
	w.Eventually("a retry to find no replica", func() bool { return len(w.failedDeliveries()) >= 2 })
	if pods := len(w.Pods()); pods != 0 {
		t.Errorf("a dead provision created %d pods", pods)
	}

	w.Must(w.Services.Replace(t.Context(), Provision))
	w.Must(w.Services.Roll(t.Context(), Score))
	w.AwaitClean()
	w.ExpectRunners(1)
}

func TestColdRolesKeepNoReplica(t *testing.T) {
	t.Parallel()
	w := New(t, Options{Cold: []Role{Score, Provision, Reap, Sweep}})
	w.CreatePool("linux")
	w.QueueJobs("linux", 1, time.Millisecond)
	w.AwaitClean()
	w.Sweep()
	if reply := w.Deliver(Score, NewEvent(events.PoolDue, []byte("{"))); reply.Status != http.StatusBadRequest {
		t.Errorf("a cold score answered %v to a broken event, want 400", reply)
	}
	if roles := w.Services.Roles(); len(roles) != 2 || roles[0] != Listen || roles[1] != Source {
		t.Errorf("%v are running, want only listen and source", roles)
	}
}
