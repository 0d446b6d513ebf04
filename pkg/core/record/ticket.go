package record

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/events"
)

// A runner's name is a ticket, made of its pool's prefix and a number. Two scorers that want the same
// runner create the same name, so that the API server refuses one of them.
// It fits 54 characters, where the container hooks cut it, with ten digits to spare.
const (
	maxPoolPart = 37
	uidPart     = 5
)

var ticketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,36}-[0-9a-f]{5}-[1-9][0-9]{0,9}$`)

// Prefix is the part of a runner's name that tells its pool from all others, earlier pools of the same
// name included. It is also the name of the pool's anchor.
func Prefix(pool *v1alpha1.RunnerPool) string {
	name := strings.ReplaceAll(pool.Name[:min(len(pool.Name), maxPoolPart)], ".", "-")
	return strings.TrimRight(name, "-") + "-" + string(pool.UID[:min(len(pool.UID), uidPart)])
}

// TicketName names the runner with the given number, counted from 1.
func TicketName(prefix string, number int64) string {
	return prefix + "-" + strconv.FormatInt(number, 10)
}

// VoidTicket is the tombstone that keeps a number from ever being used.
func VoidTicket(pool *v1alpha1.RunnerPool, number int64, now time.Time) *Runner {
	r := &Runner{Pool: pool.Name, Phase: v1alpha1.RunnerFinished, Reason: Void, RequestedAt: now, FinishedAt: now}
	r.Namespace, r.Name = pool.Namespace, TicketName(Prefix(pool), number)
	return r
}

// SplitTicket undoes TicketName. It is cheap, and does not check the prefix; see IsTicket.
func SplitTicket(name string) (prefix string, number int64) {
	i := strings.LastIndexByte(name, '-')
	if i < 0 {
		return "", 0
	}
	number, _ = strconv.ParseInt(name[i+1:], 10, 64)
	return name[:i], number
}

// IsTicket tells whether a name from outside has the shape of a runner's name.
func IsTicket(name string) bool { return ticketPattern.MatchString(name) }

// Prefix is the Prefix of the pool that issued the runner's name.
func (r *Runner) Prefix() string {
	prefix, _ := SplitTicket(r.Name)
	return prefix
}

// Number is the runner's number in its pool.
func (r *Runner) Number() int64 {
	_, number := SplitTicket(r.Name)
	return number
}

// PoolRef names a pool. Its String is what a job's status holds.
func PoolRef(pool *v1alpha1.RunnerPool) events.Ref {
	return events.Ref{Namespace: pool.Namespace, Name: pool.Name}
}

// ParseRef undoes events.Ref's String.
func ParseRef(key string) events.Ref {
	namespace, name, _ := strings.Cut(key, "/")
	return events.Ref{Namespace: namespace, Name: name}
}

// UIDPart is the part of a prefix that comes from the pool's UID.
func UIDPart(prefix string) string { return prefix[max(len(prefix)-uidPart, 0):] }
