package quota

import "testing"

// A pool acts on its grant alone while its quotas are settled.
func TestAQuotaIsNotSettledWhileRoomMustBeGivenBack(t *testing.T) {
	for name, c := range map[string]struct {
		pool    state
		through int64
		settled bool
	}{
		"within the limit":     {state{busy: 1, spare: 1}, 2, true},
		"only jobs above it":   {state{busy: 3}, 3, true},
		"standby above it":     {state{spare: 3}, 3, false},
		"a grant that exceeds": {state{busy: 1}, 50, false},
	} {
		q, claim := newQuota("fleet", Amounts{runners: 2}, share("a", 0, 1, nil)), c.pool.claim("a/x")
		claim.Tickets = NewTickets(1, []int64{1, 2, 3}[:c.pool.busy+c.pool.spare])
		grant := q.grantOf(claim.Pool, claim.UID)
		grant.Through, grant.Cost = c.through, claim.Cost.list()
		q.Status.Grants = append(q.Status.Grants, grant)
		if q.Status = Allocate([]*Quota{q}, []*Claim{claim}).Issue().Statuses["fleet"]; q.Settled() != c.settled {
			t.Errorf("%s: settled is %t", name, q.Settled())
		}
	}
}
