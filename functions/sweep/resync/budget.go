package resync

import (
	"cmp"
	"errors"
	"time"
)

var errNoBudget = errors.New("sweep has spent its share of the quota")

const (
	assumedQuota = 5000
	// quotaShare is the part of a credential's hourly quota that sweep may use: its allowance.
	quotaShare = 0.2
	// The bucket holds bucketShare of the allowance, and the rest flows in over an hour.
	bucketShare = 0.42
	// reservedShare of the allowance stays in the bucket for urgent calls.
	reservedShare = 0.1
)

// budget is a token bucket. It is stored as the last hour's calls, so that the spending of several
// replicas adds up, and a burst is forgiven once it is an hour old.
type budget struct {
	// Calls go by the minute since 1970.
	Calls map[int64]int `json:"calls"`
}

func minuteOf(at time.Time) int64 { return at.Unix() / 60 }

// allowance takes the hourly quota, or 0 if that is unknown.
func allowance(quota int) float64 { return quotaShare * float64(cmp.Or(quota, assumedQuota)) }

// left is the number of calls in the bucket. No hour exceeds the allowance while that stays above zero.
func (b budget) left(now time.Time, quota int) float64 {
	size, inflow := allowance(quota)*bucketShare, allowance(quota)*(1-bucketShare)/60
	left, spent := size, 0
	for age := range int64(61) {
		spent += b.Calls[minuteOf(now)-age]
		left = min(left, size+inflow*float64(age)-float64(spent))
	}
	return left
}

// lastHour gives a copy without older calls.
func (b budget) lastHour(now time.Time) budget {
	recent := budget{Calls: map[int64]int{}}
	for minute, calls := range b.Calls {
		if minute < minuteOf(now)/5 {
			// Some stored budgets count in tens of minutes.
			minute *= 10
		}
		if calls > 0 && minute >= minuteOf(now)-60 {
			recent.Calls[min(minute, minuteOf(now))] += calls
		}
	}
	return recent
}

// purpose is what a call is for. In one sweep each may take only a part of the bucket, so none starves another.
type purpose struct {
	name  string
	share float64
	// urgent purposes may use the reserve.
	urgent bool
}

var (
	listingRunners    = purpose{"runners", 0.125, true}
	readingDeliveries = purpose{"deliveries", 0.5, true}
	listingLikely     = purpose{"likely repositories", 0.5, true}
	readingJobs       = purpose{"new queued runs", 0.9, true}
	checkingRecords   = purpose{"open records", 0.25, false}
	listingBusy       = purpose{"busy repositories", 0.125, false}
	readingOtherRuns  = purpose{"other open runs", 0.125, false}
	scanning          = purpose{"all repositories", 0.125, false}
)

// limit is the number of calls for a purpose in a sweep that begins with this budget. So that everything goes
// on under any load, the first sweep of a minute grants one at least: to other than urgent purposes, every third minute.
func (b budget) limit(p purpose, now time.Time, quota int) int {
	left := b.left(now, quota)
	if !p.urgent {
		left -= allowance(quota) * reservedShare
	}
	if minute := minuteOf(now); b.Calls[minute] == 0 && (p.urgent || minute%3 == 0) {
		return max(int(left*p.share), 1)
	}
	return max(int(left*p.share), 0)
}
