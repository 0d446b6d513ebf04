package quota

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// state describes a pool by its numbers of runners. One runner costs cores CPUs and gpus GPUs.
type state struct {
	busy, spare, leaving, queued, standby int
	cores, gpus                           int64
	waited                                time.Duration
}

func (s state) claim(pool string) *Claim {
	cost := Amounts{runners: 1, cpu: s.cores * 1000, gpu: s.gpus}
	return &Claim{
		Pool: pool, UID: "uid", Cost: cost, Used: times(s.busy+s.spare+s.leaving, cost), Leaving: times(s.leaving, cost),
		Spare: slices.Repeat([]Amounts{cost}, s.spare), Queued: s.queued, Standby: s.standby, Since: start.Add(-s.waited),
	}
}

func allocate(quotas []*Quota, pools map[string]state) *Allocation {
	var claims []*Claim
	for pool, s := range pools {
		claims = append(claims, s.claim(pool))
	}
	return Allocate(quotas, claims)
}

func TestAllocate(t *testing.T) {
	a, b := share("a", 0, 1, nil), share("b", 0, 1, nil)
	urgent, reserving := share("a", 100, 1, nil), share("a", 0, 1, Amounts{runners: 2})
	ten := func(shares ...v1alpha1.Share) []*Quota {
		return []*Quota{newQuota("fleet", Amounts{runners: 10}, shares...)}
	}
	cores := func(n int64, shares ...v1alpha1.Share) []*Quota {
		return []*Quota{newQuota("fleet", Amounts{cpu: n * 1000, gpu: 1}, shares...)}
	}
	type pools = map[string]state
	// Each result is granted, promised and yielded.
	type results = map[string][3]int
	for name, c := range map[string]struct {
		quotas []*Quota
		pools  pools
		want   results
	}{
		"by weight":                {ten(share("a", 0, 4, nil), b), pools{"a/x": {queued: 20}, "b/x": {queued: 20}}, results{"a/x": {8}, "b/x": {2}}},
		"borrowing":                {ten(a, b), pools{"a/x": {queued: 20}, "b/x": {queued: 1}}, results{"a/x": {9}, "b/x": {1}}},
		"giving back":              {ten(a, b), pools{"a/x": {busy: 8, queued: 20, waited: time.Hour}, "b/x": {queued: 9}}, results{"b/x": {2}}},
		"priority beats age":       {ten(urgent, b), pools{"a/x": {busy: 8, queued: 1}, "b/x": {busy: 1, queued: 27, waited: time.Hour}}, results{"a/x": {1}}},
		"age breaks a tie":         {ten(a, b), pools{"a/x": {busy: 4, queued: 1}, "b/x": {busy: 4, queued: 1, waited: 1}, "a/y": {leaving: 1}}, results{"b/x": {1}, "a/x": {0, 1}}},
		"pools of one share":       {ten(a), pools{"a/x": {busy: 4, queued: 20, waited: time.Hour}, "a/y": {queued: 20}}, results{"a/x": {1}, "a/y": {5}}},
		"a reserve is not lent":    {ten(reserving, b), pools{"b/x": {queued: 20}}, results{"b/x": {8}}},
		"a reserve beats priority": {ten(reserving, share("b", 9, 1, nil)), pools{"a/x": {queued: 5}, "b/x": {queued: 20}}, results{"a/x": {2}, "b/x": {8}}},
		"reserves above the limit": {ten(share("a", 0, 1, Amounts{runners: 16}), share("b", 0, 1, Amounts{runners: 4})), pools{"a/x": {queued: 20}, "b/x": {queued: 20}}, results{"a/x": {8}, "b/x": {2}}},
		"a lowered limit":          {ten(a, b), pools{"a/x": {busy: 15, queued: 1}, "b/x": {queued: 1}}, results{}},

		"standby above it goes":     {ten(a, b), pools{"a/x": {busy: 8, spare: 5}}, results{"a/x": {0, 0, 3}}},
		"jobs go before standby":    {ten(urgent, b), pools{"a/x": {standby: 5}, "b/x": {queued: 8}}, results{"a/x": {2}, "b/x": {8}}},
		"standby yields":            {ten(urgent, b), pools{"a/x": {spare: 4}, "b/x": {busy: 5, queued: 3}}, results{"a/x": {0, 0, 2}, "b/x": {1, 2}}},
		"and yields only once":      {ten(a, b), pools{"a/x": {spare: 2, leaving: 2, standby: 2}, "b/x": {busy: 6, queued: 2}}, results{"b/x": {0, 2}}},
		"not to standby":            {ten(a, b), pools{"a/x": {spare: 10}, "b/x": {standby: 3}}, results{}},
		"not within a reserve":      {ten(reserving, b), pools{"a/x": {spare: 3}, "b/x": {busy: 7, queued: 3}}, results{"a/x": {0, 0, 1}, "b/x": {0, 1}}},
		"a reserve keeps standby":   {ten(reserving, b), pools{"a/x": {standby: 3}, "b/x": {busy: 8, queued: 3}}, results{"a/x": {2}}},
		"not if that does not help": {cores(8, a, b), pools{"a/x": {spare: 7, cores: 1}, "b/x": {busy: 1, queued: 1, cores: 1, gpus: 1}}, results{}},

		"by dominant resource":       {cores(24, a, b), pools{"a/x": {queued: 20, cores: 4}, "b/x": {queued: 20, cores: 1}}, results{"a/x": {3}, "b/x": {12}}},
		"room is gathered":           {cores(20, a, b), pools{"a/x": {queued: 1, cores: 16}, "b/x": {busy: 10, queued: 9, cores: 1}}, results{}},
		"unless the turn would pass": {cores(20, a, b), pools{"a/x": {busy: 1, queued: 1, cores: 8}, "b/x": {busy: 9, queued: 9, cores: 1}}, results{"b/x": {3}}},
		"a GPU holds up no CPU":      {cores(8, urgent, b), pools{"a/x": {busy: 1, queued: 1, cores: 2, gpus: 1}, "b/x": {queued: 9, cores: 1}}, results{"b/x": {6}}},
		"too large holds up nobody":  {cores(8, urgent, b), pools{"a/x": {queued: 1, cores: 9}, "b/x": {queued: 9, cores: 1}}, results{"b/x": {8}}},

		"two quotas": {
			append(ten(a, b), newQuota("team", Amounts{runners: 2}, a)),
			pools{"a/x": {queued: 20}, "b/x": {queued: 20}}, results{"a/x": {2}, "b/x": {8}},
		},
		"nothing is gathered for a pool that has filled another quota": {
			append(cores(20, urgent, b), newQuota("team", Amounts{runners: 1}, a)),
			pools{"a/x": {busy: 1, queued: 1, cores: 8}, "b/x": {busy: 6, queued: 9, cores: 1}}, results{"b/x": {6}},
		},
		"the inner quota orders its own": {
			append(ten(a, b), newQuota("team", Amounts{runners: 99}, v1alpha1.Share{Name: "y", Pools: []string{"a/y"}, Priority: 1}, a)),
			pools{"a/x": {queued: 20}, "a/y": {queued: 20}, "b/x": {queued: 20}}, results{"a/y": {5}, "b/x": {5}},
		},
	} {
		got, allocation := results{}, allocate(c.quotas, c.pools)
		for pool := range c.pools {
			if v := allocation.Decision(pool); v.Granted+v.Promised+v.Yield > 0 {
				got[pool] = [3]int{v.Granted, v.Promised, v.Yield}
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestStatusSaysWhoHoldsTheRoomAndWhoIsNext(t *testing.T) {
	q := newQuota("fleet", Amounts{runners: 12, cpu: 400_000}, share("deploy", 100, 1, Amounts{runners: 2}), share("web", 0, 2, nil), share("rest", 0, 1, nil))
	a := allocate([]*Quota{q}, map[string]state{"web/x": {busy: 9, queued: 5, cores: 2}, "rest/x": {busy: 1, queued: 3, cores: 1}, "deploy/x": {}})
	if got, want := a.Decision("web/x").Why, "quota fleet: runners 10/12, held by web 9, deploy 2 reserved, rest 1; next is rest"; got != want {
		t.Errorf("got %q", got)
	}
	if got := a.Decision("deploy/x"); got != (Decision{Room: 2}) {
		t.Errorf("deploy: %+v", got)
	}
	status := a.Issue().Statuses["fleet"]
	web := status.Shares[1]
	if status.Usage != "cpu 19/400, runners 10/12" || status.Waiting != 8 || status.Next != "rest" || !status.Contended ||
		web.Waiting != 5 || costOf(web.Fair)[runners] != 6 || !cmp.Equal(costOf(web.Borrowed), Amounts{runners: 3}) {
		t.Errorf("got %+v", status)
	}
}

func TestMost(t *testing.T) {
	q := []*Quota{newQuota("fleet", Amounts{runners: 10, cpu: 8000}, share("a", 0, 1, Amounts{cpu: 2000}), share("b", 0, 1, nil))}
	if most, why := Most(q, "b/x", Amounts{runners: 1, cpu: 2000}); most != 3 || why != "" {
		t.Errorf("got %d, %q", most, why)
	}
	if most, why := Most(q, "b/x", Amounts{runners: 1, cpu: 7000}); most != 0 || !strings.Contains(why, "needs cpu 7, and the RunnerQuota fleet leaves its share b at most 6") {
		t.Errorf("got %d, %q", most, why)
	}
	if huge := costOf(corev1.ResourceList{cpu: resource.MustParse("9e99")}); huge[cpu] != maxCost {
		t.Errorf("got %v", huge)
	}
}
