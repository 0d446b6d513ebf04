package quota

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// maxHolders is how many shares a sentence names.
const maxHolders = 4

// Binding tells whether a new status differs from the stored one in what scorers act on. Mere counts can
// be stored later.
func (q *Quota) Binding(status *v1alpha1.RunnerQuotaStatus) bool {
	return q.Status.ObservedGeneration != status.ObservedGeneration || q.Status.Contended != status.Contended ||
		!equality.Semantic.DeepEqual(q.Status.Grants, status.Grants)
}

// Settled tells whether every pool had all it wanted, and nothing to give back, when the present spec was last shared out.
func (q *Quota) Settled() bool {
	return q.Status.ObservedGeneration == q.Generation && !q.Status.Contended
}

// status has everything but the grants. Granted runners count as used: they are created at once.
func (a *Allocation) status(qs *quotaState) v1alpha1.RunnerQuotaStatus {
	u := qs.now
	status := v1alpha1.RunnerQuotaStatus{ObservedGeneration: u.Generation, Shares: make([]v1alpha1.ShareStatus, len(u.used))}
	var weights float64
	for share := range u.used {
		weights += u.weight(share)
	}
	for share, used := range u.used {
		fair, borrowed := Amounts{}, Amounts{}
		for r, name := range u.resources {
			fair[name] = max(int64(float64(u.limits[r])*u.weight(share)/weights), u.reserves[share][r])
			if used[r] > fair[name] {
				borrowed[name] = used[r] - fair[name]
			}
		}
		status.Shares[share] = v1alpha1.ShareStatus{Name: u.Spec.Shares[share].Name, Used: u.amounts(used).list(), Fair: fair.list(), Borrowed: borrowed.list()}
	}
	total, words, scarcest := make(vector, len(u.limits)), make([]string, len(u.limits)), 0
	for r := range total {
		total[r], words[r] = u.total(r), u.describe(r)
		if float64(total[r])*float64(u.limits[scarcest]) > float64(total[scarcest])*float64(u.limits[r]) {
			scarcest = r
		}
	}
	if len(total) > 0 {
		status.Used, status.Usage, status.HeldBy = u.amounts(total).list(), strings.Join(words, ", "), u.holders(scarcest)
	}
	for _, c := range a.pools {
		if s := c.waitsAt; s != nil && s.quotaState == qs {
			waiting := int32(max(c.Queued-c.Granted, 0))
			status.Contended, status.Waiting = true, status.Waiting+waiting
			status.Shares[s.share].Waiting += waiting
		}
	}
	status.Next = qs.next()
	return status
}

func (qs *quotaState) next() string {
	if qs.first == nil {
		return ""
	}
	return qs.now.Spec.Shares[qs.first.waitsAt.share].Name
}

func (u *usage) describe(r int) string {
	name := u.resources[r]
	return fmt.Sprintf("%s %s/%s", name, quantity(name, u.total(r)), quantity(name, u.limits[r]))
}

// holders names the shares that use or reserve the most of a resource.
func (u *usage) holders(r int) string {
	held := func(share int) int64 { return max(u.used[share][r], u.reserves[share][r]) }
	var shares []int
	for share := range u.used {
		if held(share) > 0 {
			shares = append(shares, share)
		}
	}
	slices.SortStableFunc(shares, func(x, y int) int { return cmp.Compare(held(y), held(x)) })
	var words []string
	for _, share := range shares[:min(len(shares), maxHolders)] {
		word := fmt.Sprint(u.Spec.Shares[share].Name, " ", quantity(u.resources[r], held(share)))
		if held(share) > u.used[share][r] {
			word += " reserved"
		}
		words = append(words, word)
	}
	if more := len(shares) - maxHolders; more > 0 {
		words = append(words, fmt.Sprint(more, " more"))
	}
	return strings.Join(words, ", ")
}

// describeWait reads like "quota fleet: runners 10/10, held by web 6, rest 4; next is deploy".
func (c *poolState) describeWait() string {
	s := c.waitsAt
	words := fmt.Sprintf("quota %s: %s", s.now.Name, s.now.describe(c.lacks))
	if holders := s.now.holders(c.lacks); holders != "" {
		words += ", held by " + holders
	}
	if next := s.next(); next != "" {
		words += "; next is " + next
	}
	return words
}
