package survey

import (
	"cmp"
	"errors"
	"maps"
	"time"
)

var errNoBudget = errors.New("sweep has spent its share of the quota")

// purpose is what a call is for. Each has an income of its own, so that none can starve another.
type purpose int

const (
	listingRunners purpose = iota
	// watching covers deliveries and the runs of recently active repositories.
	watching
	readingJobs
	// touring is the round over all other repositories.
	touring
	purposes
)

// Sweep's allowance is a fifth of the hourly quota. The constants below are shares of that, and are chosen
// so that no hour exceeds it: income and the reserves make 96%, and loans are repaid from income.
const (
	assumedQuota = 5000
	quotaShare   = 0.2
	incomeShare  = 0.8
	// A purpose saves two minutes of its income. What it cannot save goes to a common reserve.
	savingsTime  = 2 * time.Minute
	reserveShare = 0.13
	// After a quiet hour, sweep may borrow until the hour's calls reach loanShare. Half of its income then repays that.
	loanShare = 0.55
	slot      = 10 * time.Minute
)

var (
	incomes = [purposes]float64{listingRunners: 0.1, watching: 0.55, readingJobs: 0.15, touring: 0.2}
	// floors are the parts of the reserve that a purpose leaves to more urgent ones.
	floors = [purposes]float64{listingRunners: 0.25, watching: 0.15, readingJobs: 0, touring: 0.5}
)

// toursPerMinute bounds the round when it is free, since unchanged answers may count towards the secondary limits.
const toursPerMinute = 200

// budget holds what has been spent and not yet earned back, so its zero value is full.
// The methods take the credential's hourly quota, or 0 if that is unknown.
type budget struct {
	At      time.Time         `json:"at"`
	Own     [purposes]float64 `json:"own"`
	Reserve float64           `json:"reserve"`
	Loan    float64           `json:"loan"`
	Tours   float64           `json:"tours"`
	// Calls counts the last hour's, by slot.
	Calls map[int64]int `json:"calls"`
}

func allowance(quota int) float64 { return quotaShare * float64(cmp.Or(quota, assumedQuota)) }

func slotOf(at time.Time) int64 { return at.Unix() / int64(slot.Seconds()) }

// earn adds the income since the last time.
func (b *budget) earn(now time.Time, quota int) {
	elapsed := min(max(now.Sub(b.At), 0), 24*time.Hour)
	income := allowance(quota) * incomeShare * elapsed.Hours()
	repaid := min(b.Loan, income/2)
	b.At, b.Loan, income = now, b.Loan-repaid, income-repaid
	for p, share := range incomes {
		saved := min(b.Own[p], income*share)
		b.Own[p] -= saved
		b.Reserve -= income*share - saved
	}
	if b.Reserve < 0 {
		b.Loan, b.Reserve = max(b.Loan+b.Reserve, 0), 0
	}
	b.Tours = max(b.Tours-toursPerMinute*elapsed.Minutes(), 0)
	if b.Calls == nil {
		b.Calls = map[int64]int{}
	}
	maps.DeleteFunc(b.Calls, func(old int64, _ int) bool { return old < slotOf(now.Add(-time.Hour)) })
}

func (b *budget) savings(p purpose, quota int) float64 {
	return max(allowance(quota)*incomeShare*incomes[p]*savingsTime.Hours(), 2) - b.Own[p]
}

func (b *budget) reserve(p purpose, quota int) float64 {
	return allowance(quota)*reserveShare*(1-floors[p]) - b.Reserve
}

// tourable is the number of repositories that the round may start on.
func (b *budget) tourable(quota int) int {
	return int(min(b.savings(touring, quota)+max(b.reserve(touring, quota), 0), toursPerMinute-b.Tours))
}

// spend pays for one call, and gives the way to undo that. The round asks tourable instead, and is never
// refused: half a look at a repository would be lost.
func (b *budget) spend(p purpose, quota int) (refund func(), ok bool) {
	hour := 0
	for _, calls := range b.Calls {
		hour += calls
	}
	var from *float64
	switch {
	case b.savings(p, quota) >= 1:
		from = &b.Own[p]
	case b.reserve(p, quota) >= 1:
		from = &b.Reserve
	case p == touring:
		from = &b.Own[p]
	case float64(hour) < allowance(quota)*loanShare:
		from = &b.Loan
	default:
		return nil, false
	}
	if p == touring {
		b.Tours++
	}
	*from++
	b.Calls[slotOf(b.At)]++
	return func() {
		*from--
		b.Calls[slotOf(b.At)]--
	}, true
}

// add charges what another budget spent between two of its states.
func (b *budget) add(before, after budget) {
	for p := range b.Own {
		b.Own[p] += after.Own[p] - before.Own[p]
	}
	b.Reserve += after.Reserve - before.Reserve
	b.Loan += after.Loan - before.Loan
	b.Tours += after.Tours - before.Tours
	for slot, calls := range after.Calls {
		b.Calls[slot] += calls - before.Calls[slot]
	}
}
