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
func (a *Allocation) status(b *book) v1alpha1.RunnerQuotaStatus {
	l := b.now
	status := v1alpha1.RunnerQuotaStatus{ObservedGeneration: l.Generation, Shares: make([]v1alpha1.ShareStatus, len(l.used))}
	var weights float64
	for share := range l.used {
		weights += l.weight(share)
	}
	for share, used := range l.used {
		fair, borrowed := Amounts{}, Amounts{}
		for r, name := range l.resources {
			fair[name] = max(int64(float64(l.limits[r])*l.weight(share)/weights), l.reserves[share][r])
			if used[r] > fair[name] {
				borrowed[name] = used[r] - fair[name]
			}
		}
		status.Shares[share] = v1alpha1.ShareStatus{Name: l.Spec.Shares[share].Name, Used: l.amounts(used).list(), Fair: fair.list(), Borrowed: borrowed.list()}
	}
	total, usage, scarcest := make(vector, len(l.limits)), make([]string, len(l.limits)), 0
	for r := range total {
		total[r], usage[r] = l.total(r), l.usage(r)
		if float64(total[r])*float64(l.limits[scarcest]) > float64(total[scarcest])*float64(l.limits[r]) {
			scarcest = r
		}
	}
	if len(total) > 0 {
		status.Used, status.Usage, status.HeldBy = l.amounts(total).list(), strings.Join(usage, ", "), l.holders(scarcest)
	}
	for _, c := range a.claimants {
		if s := c.waitsAt; s != nil && s.book == b {
			waiting := int32(max(c.Queued-c.Granted, 0))
			status.Contended, status.Waiting = true, status.Waiting+waiting
			status.Shares[s.share].Waiting += waiting
		}
	}
	status.Next = b.next()
	return status
}

func (b *book) next() string {
	if b.first == nil {
		return ""
	}
	return b.now.Spec.Shares[b.first.waitsAt.share].Name
}

func (l *ledger) usage(r int) string {
	name := l.resources[r]
	return fmt.Sprintf("%s %s/%s", name, quantity(name, l.total(r)), quantity(name, l.limits[r]))
}

// holders names the shares that use or reserve the most of a resource.
func (l *ledger) holders(r int) string {
	held := func(share int) int64 { return max(l.used[share][r], l.reserves[share][r]) }
	var shares []int
	for share := range l.used {
		if held(share) > 0 {
			shares = append(shares, share)
		}
	}
	slices.SortStableFunc(shares, func(x, y int) int { return cmp.Compare(held(y), held(x)) })
	var words []string
	for _, share := range shares[:min(len(shares), maxHolders)] {
		word := fmt.Sprint(l.Spec.Shares[share].Name, " ", quantity(l.resources[r], held(share)))
		if held(share) > l.used[share][r] {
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
func (c *claimant) describeWait() string {
	s := c.waitsAt
	words := fmt.Sprintf("quota %s: %s", s.now.Name, s.now.usage(c.lacks))
	if holders := s.now.holders(c.lacks); holders != "" {
		words += ", held by " + holders
	}
	if next := s.next(); next != "" {
		words += "; next is " + next
	}
	return words
}
