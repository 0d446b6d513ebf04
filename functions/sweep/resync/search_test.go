package resync

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
	"startline.dev/startline/pkg/github/webhook"
)

const hourlyAllowance = 1000

func TestALostJobIsFoundAndFollowedToItsEnd(t *testing.T) {
	f := newFixture(t, 3)
	f.addToRun(2, 7, 1, webhook.Completed)
	f.addToRun(2, 7, 2, webhook.Queued)
	f.addToRun(2, 7, 3, waiting)
	f.finds(2, 1, time.Minute)
	if again := f.sweep(time.Minute); len(f.Jobs) != 1 || len(again.Updates)+len(again.Retract) > 0 {
		t.Fatalf("%d records; a second sweep found %+v", len(f.Jobs), again)
	}
	f.finishAll()
	f.sweep(time.Second)
	if job := f.job(2); job.Phase() != v1alpha1.JobDone || job.Spec.Public || job.Spec.RunID != 7 {
		t.Errorf("got %+v", job)
	}
	charged := f.github.charged
	if idle := f.sweep(time.Minute); f.github.charged != charged || len(idle.Updates) > 0 || idle.Err != nil {
		t.Errorf("an idle sweep cost %d calls, and found %+v", f.github.charged-charged, idle)
	}
}

func TestAFalseEndIsUndoneInAQuietRepository(t *testing.T) {
	f := newFixture(t, 2000)
	const quiet = 1999
	id := f.add(quiet, webhook.Queued)
	f.hearQueued(quiet, id)
	record.Advance(f.job(id), record.JobUpdate{Phase: v1alpha1.JobDone}, f.clock.Now())
	f.must(f.sweep(time.Minute).Err)
	if phase := f.job(id).Phase(); phase != v1alpha1.JobQueued {
		t.Errorf("the job is %s after a sweep, want Queued", phase)
	}
}

func TestAnOldRunIsFoundBehindNewerOnes(t *testing.T) {
	f := newFixture(t, 1)
	old := f.add(0, webhook.Queued)
	for range 150 {
		f.add(0, webhook.Completed)
	}
	f.finds(old, 1, time.Minute)
}

func TestASmallInstallPingedEverySecondMissesNothing(t *testing.T) {
	f := newFixture(t, 5)
	for n := range 60 {
		f.finds(f.add(n%5, webhook.Queued), 1, time.Second)
		f.finishAll()
	}
}

func TestHundredsOfLostRunsAreFoundInAFewSweeps(t *testing.T) {
	f := newFixture(t, 1)
	for range 400 {
		f.add(0, webhook.Queued)
	}
	for range 3 {
		f.sweep(time.Minute)
	}
	if len(f.Jobs) != 400 {
		t.Errorf("found %d of 400 jobs", len(f.Jobs))
	}
}

// failDelivery logs a time-out, which has no status code.
func (f *fixture) failDelivery(repository int, id int64) {
	d := fakeDelivery{Delivery: rest.Delivery{ID: id, Event: "workflow_job", Action: webhook.Queued, At: f.clock.Now()}}
	d.Request.Payload = webhook.Payload{
		Action: webhook.Queued, Job: webhook.Job{ID: id, RunID: id, Labels: []string{"linux"}},
		Repository: webhook.Repository{FullName: repositoryName(repository), HTMLURL: f.url + "/" + repositoryName(repository)},
	}
	f.github.deliveries = append(f.github.deliveries, d)
}

func TestTwoThousandRepositoriesStayWithinAFifthOfTheQuota(t *testing.T) {
	for _, cold := range []bool{false, true} {
		t.Run(fmt.Sprint("cold=", cold), func(t *testing.T) {
			f := newFixture(t, 2000)
			f.cold, f.github.deliveries = cold, []fakeDelivery{}
			far := f.add(250, webhook.Queued)
			for minute := 0; f.clock.Since(start) < 57*time.Minute; minute++ {
				f.must(f.sweep(time.Minute).Err)
				switch minute % 15 {
				case 5:
					f.finds(f.add(9-minute/15, webhook.Queued), 2, time.Minute)
				case 10:
					id := f.add(1900+minute, webhook.Queued)
					f.failDelivery(1900+minute, id)
					f.finds(id, 2, time.Minute)
				case 7, 12:
					for _, job := range f.Jobs {
						f.github.jobs[job.Spec.Repository][0].Status = webhook.Completed
					}
				}
			}
			if f.github.charged > hourlyAllowance || f.job(far) == nil {
				t.Errorf("an hour cost %d calls; the round found %v", f.github.charged, f.job(far))
			}
		})
	}
}

func TestETagsThatNeverMatchDoNotStarveTheSearch(t *testing.T) {
	f := newFixture(t, 2000)
	f.github.restless, f.github.deliveries = true, []fakeDelivery{}
	f.github.groups = []json.RawMessage{[]byte(`{"id": 1, "name": "Default"}`), []byte(`{"id": 2, "name": "GPU", "visibility": "selected"}`)}
	f.Pools = append(f.Pools, newPool("gpu", f.url+"/acme"))
	f.Pools[1].Spec.GitHub.RunnerGroup = "GPU"
	for n := range 10 {
		for range 5 {
			f.must(f.sweep(time.Minute).Err)
		}
		f.finds(f.add(n, webhook.Queued), 2, time.Minute)
		f.finishAll()
	}
}

func TestAColdRoundResumesAndEnds(t *testing.T) {
	f := newFixture(t, 200)
	f.cold = true
	for range 150 {
		f.add(199, webhook.Completed)
	}
	f.finds(f.add(199, webhook.Queued), 40, time.Minute)
	f.sweep(time.Minute)
	f.sweep(time.Minute)
	leases, err := f.clients().Leases(t.Context())
	if err != nil || len(leases) != 1 || leases[0].Round < time.Minute || leases[0].Quota.Limit != 5000 || !leases[0].SweptAt.Equal(f.clock.Now()) {
		t.Errorf("got %+v, %v", leases, err)
	}
}

func TestNoHourExceedsTheAllowanceWhateverTheDemand(t *testing.T) {
	f := newFixture(t, 0)
	session, err := f.clients().Open(t.Context(), github.TargetOf(f.Pools[0]), "github")
	f.must(err)
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var b budget
		purposes := []purpose{listingRunners, readingDeliveries, listingLikely, readingJobs, checkingRecords, listingBusy, readingOtherRuns, scanning}
		var spent []time.Time
		hunger := make([]int, len(purposes))
		interval := []time.Duration{5 * time.Second, 20 * time.Second, time.Minute}[seed%3]
		for now := start; now.Sub(start) < 5*time.Hour; now = now.Add(interval) {
			if random.Float64() < interval.Minutes()/30 || now.Equal(start) {
				for p := range hunger {
					hunger[p] = []int{0, 0, 3, maxCalls}[random.IntN(4)]
				}
			}
			l := openCheckpoint(github.LeaseState{}, now)
			l.session, l.opening, l.Budget = session, b.lastHour(now), b.lastHour(now)
			for i, p := range purposes {
				for range hunger[i] {
					done, err := l.meter(p)()
					if err != nil {
						break
					}
					done(false)
					spent = append(spent, now)
				}
			}
			b = l.Budget
		}
		for i := hourlyAllowance; i < len(spent); i++ {
			if span := spent[i].Sub(spent[i-hourlyAllowance]); span < time.Hour {
				t.Fatalf("seed %d: over %d calls in %s", seed, hourlyAllowance, span)
			}
		}
	}
}

func TestReplicasThatSweepAtOnceBothPay(t *testing.T) {
	f := newFixture(t, 0)
	session, err := f.clients().Open(t.Context(), github.TargetOf(f.Pools[0]), "github")
	f.must(err)
	var stored github.LeaseState
	for _, replica := range []*checkpoint{openCheckpoint(stored, start), openCheckpoint(stored, start)} {
		replica.session = session
		for range 30 {
			_, err := replica.meter(listingLikely)()
			f.must(err)
		}
		replica.writeTo(&stored, nil)
	}
	if b := openCheckpoint(stored, start).Budget; b.Calls[minuteOf(start)] != 60 {
		t.Errorf("got %+v, want 60 calls spent", b)
	}
}

func TestManyPoolsCostWhatOneDoes(t *testing.T) {
	var calls []int
	for _, pools := range []int{1, 350} {
		f := newFixture(t, 5)
		for n := 1; n < pools; n++ {
			f.Pools = append(f.Pools, newPool(fmt.Sprint("pool", n), f.url+"/ACME"))
		}
		f.add(0, webhook.Queued)
		if findings := f.sweep(0); len(findings.Access) != pools || len(findings.Updates) != 1 {
			t.Fatalf("%d pools: %d checked, %d jobs found", pools, len(findings.Access), len(findings.Updates))
		}
		calls = append(calls, len(f.github.calls))
	}
	if calls[0] != calls[1] {
		t.Errorf("calls: %v", calls)
	}
}

func TestAnEnterprisePoolIsSearchedThroughItsRepositories(t *testing.T) {
	f := newFixture(t, 30)
	f.Pools[0].Spec.GitHub.URL = f.url + "/enterprises/big"
	for n := range 20 {
		f.Pools[0].Spec.SearchRepositories = append(f.Pools[0].Spec.SearchRepositories, repositoryName(n))
	}
	unlisted, id := f.add(25, webhook.Queued), f.add(19, webhook.Queued)
	f.finds(id, 1, time.Minute)
	if f.job(id).Spec.Enterprise != "big" || f.job(unlisted) != nil {
		t.Errorf("got %+v", f.Jobs)
	}
}

func TestARecordIsRetractedOnlyOnGitHubsWord(t *testing.T) {
	f := newFixture(t, 3)
	f.hearQueued(0, 1)
	f.hearQueued(1, 2)
	f.hearQueued(2, 3)
	f.github.fail = func(r *http.Request) int {
		for repository, status := range map[int]int{1: http.StatusNotFound, 2: http.StatusBadGateway} {
			if strings.Contains(r.URL.Path, repositoryName(repository)) {
				return status
			}
		}
		return 0
	}
	if early := f.sweep(time.Second); len(early.Retract) > 0 {
		t.Errorf("retracted %v before GitHub could know it", early.Retract[0].Name)
	}
	if late := f.sweep(time.Minute); f.job(1) != nil || f.job(2) == nil || f.job(3) == nil || late.Err == nil {
		t.Errorf("left %d records, with error %v", len(f.Jobs), late.Err)
	}
}

func TestARepositoryThatFailsInTheRoundIsTriedAgain(t *testing.T) {
	f := newFixture(t, 2000)
	id := f.add(20, webhook.Queued)
	f.github.fail = func(r *http.Request) int {
		if strings.Contains(r.URL.Path, repositoryName(20)) {
			return http.StatusInternalServerError
		}
		return 0
	}
	f.sweep(0)
	f.cold, f.github.fail = true, nil
	f.finds(id, 1, time.Minute)
}

func TestASilentGitHubEndsTheSweepWithItsLeaseSaved(t *testing.T) {
	f := newFixture(t, 0)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	f.url = silent.URL
	f.token("silent")
	f.Pools[0].Spec.GitHub = v1alpha1.GitHubSpec{URL: silent.URL + "/acme", Credentials: []string{"silent"}}
	f.Runners = append(f.Runners, newRunner(1, v1alpha1.RunnerIdle))
	f.clock.Step(time.Minute)
	findings := Run(t.Context(), f.clients(), f.Snapshot, f.clock.Now(), time.Now().Add(4*time.Second))
	leases, err := f.clients().Leases(t.Context())
	if len(findings.Access)+len(findings.Unlisted) > 0 || err != nil || len(leases) != 1 {
		t.Errorf("found %+v; %d Leases, %v", findings, len(leases), err)
	}
}

// BenchmarkRound reports, in minutes of a clock that it drives, how long the first rounds over 2,000 quiet
// repositories take with a quota of 5,000.
func BenchmarkRound(b *testing.B) {
	for name, rounds := range map[string]int{"warm": 2, "cold": 1} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, 2000)
			f.cold, f.github.deliveries = name == "cold", []fakeDelivery{}
			for round := 1; round <= rounds; round++ {
				began, charged := f.clock.Now(), f.github.charged
				f.finds(f.add(2000-round, webhook.Queued), 2000, time.Minute)
				f.finishAll()
				b.ReportMetric(f.clock.Since(began).Minutes(), fmt.Sprintf("minutes/round%d", round))
				b.ReportMetric(float64(f.github.charged-charged), fmt.Sprintf("calls/round%d", round))
				f.sweep(time.Minute)
			}
		})
	}
}
