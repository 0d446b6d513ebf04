package resync

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/webhook"
)

// sweepOneCallDeep is a sweep of a GitHub so slow that it answers only the calls made before its first answer.
func (f *fixture) sweepOneCallDeep() {
	f.clock.Step(time.Minute)
	f.github.latency.Store(int64(time.Second))
	for _, payload := range Run(f.Context(), f.clients(), f.Snapshot, f.clock.Now(), time.Now().Add(1900*time.Millisecond)).Updates {
		f.hear(payload)
	}
}

func TestProgressSurvivesTheDeadline(t *testing.T) {
	for name, lose := range map[string]func(*fixture) int64{
		"silently": func(f *fixture) int64 { return f.add(0, webhook.Queued) },
		"by a failed delivery": func(f *fixture) int64 {
			id := f.add(1500, webhook.Queued)
			f.failDelivery(1500, id)
			return id
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 2000)
			id := lose(f)
			// Three sweeps do; the others are for a busy machine.
			for sweeps := 0; f.job(id) == nil; sweeps++ {
				if f.sweepOneCallDeep(); sweeps == 30 {
					t.Fatal("the job was not found")
				}
			}
		})
	}
}

func (f *fixture) behind() time.Duration {
	leases, err := f.clients().Leases(f.Context())
	f.must(err)
	return leases[0].Behind
}

func TestAFailedDeliveryIsMadeUpForFromItsPayloadAlone(t *testing.T) {
	f := newFixture(t, 3)
	f.github.fail = func(r *http.Request) int {
		if strings.Contains(r.URL.Path, "/actions/runs") {
			return http.StatusBadGateway
		}
		return 0
	}
	id := f.add(1, webhook.Queued)
	f.failDelivery(1, id)
	if f.sweep(time.Minute); f.job(id) == nil {
		t.Error("the job has no record")
	}
	for range 6 {
		f.sweep(time.Minute)
	}
	if behind := f.behind(); behind != 6*time.Minute {
		t.Errorf("after six minutes with no listing, sweep says that it is %s behind", behind)
	}
	f.github.fail = nil
	if f.sweep(time.Minute); f.behind() != 0 {
		t.Errorf("sweep has caught up, and says that it is %s behind", f.behind())
	}
}

func TestThePayloadOfAJobThatHasEndedStartsNothing(t *testing.T) {
	f := newFixture(t, 3)
	f.failDelivery(1, f.add(1, webhook.Completed))
	if found := f.sweep(time.Minute); len(found.Updates) > 0 {
		t.Errorf("found %+v", found.Updates)
	}
}

func TestAWorkflowThatUsesThePoolsGoesBeforeHostedRuns(t *testing.T) {
	f := newFixture(t, 2)
	f.finds(f.add(1, webhook.Queued), 1, time.Minute)
	f.finishAll()
	for range 3000 {
		f.lastID++
		f.github.jobs[repositoryName(0)] = append(f.github.jobs[repositoryName(0)], webhook.Job{ID: f.lastID, RunID: f.lastID, Status: webhook.InProgress})
	}
	for range 5 {
		f.sweep(time.Minute)
	}
	f.Jobs = nil
	f.addToRun(1, 9000, 9001, webhook.InProgress)
	f.addToRun(1, 9000, 9002, webhook.Queued)
	f.finds(9002, 5, time.Minute)
}

func TestProgressStoredByAnEarlierReleaseOpens(t *testing.T) {
	f := newFixture(t, 2000)
	stored := fmt.Sprintf(`{"budget":{"at":%[1]q,"own":[1,2,3,4],"reserve":5,"loan":0,"tours":7,"calls":{"%[2]d":100}},`+
		`"scopes":{"orgs/acme":{"seenAt":%[1]q,"groupsAt":%[1]q,"groupsFor":1,"hooks":[{"id":1,"last":2}],"hooksAt":%[1]q,`+
		`"watched":["acme/r0000"],"cursor":1250,"roundAt":%[1]q,"round":600000000000}},"appHook":{"last":9},`+
		`"suspects":[{"name":"acme/r1900","id":1900,"run":1,"at":%[1]q}]}`, start.Format(time.RFC3339), start.Unix()/600)
	f.must(f.clients().UpdateLease(t.Context(), "github", func(state *github.LeaseState) { state.Search = stored }))
	flagged, listed, next := f.add(1900, webhook.Queued), f.add(1800, webhook.Queued), f.add(1250, webhook.Queued)
	f.failDelivery(1800, listed)
	f.must(f.sweep(time.Minute).Err)
	if f.job(flagged) == nil || f.job(next) == nil || f.job(listed) != nil {
		t.Errorf("flagged: %v; at the cursor: %v; dealt with before: %v", f.job(flagged), f.job(next), f.job(listed))
	}
	if calls := openCheckpoint(github.LeaseState{Search: stored}, start).Budget.Calls; calls[minuteOf(start)] != 100 {
		t.Errorf("the stored calls became %v", calls)
	}
}
