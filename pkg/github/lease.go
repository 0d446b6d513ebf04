package github

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/kube"
)

const (
	leaseLabel      = "startline.dev/lease"
	leaseLabelValue = "github"

	annotationPrefix = "startline.dev/"
	// MaxSearchBytes and maxPoolsBytes keep a Lease under the 256 KiB that annotations may take.
	MaxSearchBytes = 100 << 10
	maxPoolsBytes  = 140 << 10
)

// LeaseState is what the services share about one credential.
type LeaseState struct {
	Credential string
	Pause
	// Quota is as the last sweep saw it.
	Quota   Quota
	SweptAt time.Time
	// Round is how long the last full search of the largest scope took; 0 until one has ended.
	Round time.Duration
	// Behind is how long the oldest work that the last sweep left undone had waited.
	Behind time.Duration
	// Pools are those that may have registrations, the most important first.
	Pools []KnownPool
	// Groups are those that startline made with this credential, and has not yet seen removed.
	Groups []OwnGroup
	// Search is sweep's own: its budget and cursors.
	Search string
}

// KnownPool is enough of a pool to find and remove its registrations after it has vanished.
type KnownPool struct {
	Prefix    string `json:"prefix"`
	Namespace string `json:"namespace"`
	URL       string `json:"url"`
	// GoneAt is when sweep first missed the pool.
	GoneAt time.Time `json:"goneAt,omitzero"`
}

// LeaseName names a credential's Lease.
func LeaseName(credential string) string {
	const longest = 200
	if len(credential) > longest {
		credential = fmt.Sprintf("%s-%x", strings.TrimRight(credential[:longest-64], ".-"), sha256.Sum256([]byte(credential)))
	}
	return "github-" + credential
}

// ParseLease reads a credential's Lease. An annotation that cannot be read counts as absent.
func ParseLease(lease *coordinationv1.Lease) LeaseState {
	get := func(key string) string { return lease.Annotations[annotationPrefix+key] }
	when := func(key string) time.Time {
		at, _ := time.Parse(time.RFC3339, get(key))
		return at
	}
	state := LeaseState{
		Credential: get("credential"), SweptAt: when("swept-at"), Search: get("search"),
		Pause: Pause{LimitedUntil: when("limited-until"), RegistrationsLimitedUntil: when("registrations-limited-until"), version: get("limited-version")},
		Quota: Quota{Reset: when("quota-reset")},
	}
	state.Quota.Limit, _ = strconv.Atoi(get("quota-limit"))
	state.Quota.Remaining, _ = strconv.Atoi(get("quota-remaining"))
	state.Round, _ = time.ParseDuration(get("round"))
	state.Behind, _ = time.ParseDuration(get("behind"))
	if json.Unmarshal([]byte(get("scopes-limited-until")), &state.ScopesLimitedUntil) != nil {
		state.ScopesLimitedUntil = nil
	}
	if json.Unmarshal([]byte(get("pools")), &state.Pools) != nil {
		state.Pools = nil
	}
	if json.Unmarshal([]byte(get("groups")), &state.Groups) != nil {
		state.Groups = nil
	}
	return state
}

func (s LeaseState) writeTo(lease *coordinationv1.Lease) {
	when := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return at.UTC().Format(time.RFC3339)
	}
	values := map[string]string{
		"credential": s.Credential, "swept-at": when(s.SweptAt), "search": s.Search, "pools": encodePools(s.Pools),
		"limited-until": when(s.LimitedUntil), "registrations-limited-until": when(s.RegistrationsLimitedUntil), "limited-version": s.version,
		"quota-limit": strconv.Itoa(s.Quota.Limit), "quota-remaining": strconv.Itoa(s.Quota.Remaining), "quota-reset": when(s.Quota.Reset),
		"round": s.Round.String(), "behind": s.Behind.String(),
	}
	values["groups"], values["scopes-limited-until"] = "", ""
	if encoded, err := json.Marshal(s.ScopesLimitedUntil); err == nil && len(s.ScopesLimitedUntil) > 0 {
		values["scopes-limited-until"] = string(encoded)
	}
	if encoded, err := json.Marshal(s.Groups); err == nil && len(s.Groups) > 0 {
		values["groups"] = string(encoded)
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, leaseLabel, leaseLabelValue)
	for key, value := range values {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationPrefix+key, value)
	}
	maps.DeleteFunc(lease.Annotations, func(key, value string) bool { return value == "" && strings.HasPrefix(key, annotationPrefix) })
}

// encodePools leaves out the last pools if all do not fit.
func encodePools(pools []KnownPool) string {
	for ; len(pools) > 0; pools = pools[:len(pools)*9/10] {
		if encoded, err := json.Marshal(pools); err == nil && len(encoded) <= maxPoolsBytes {
			return string(encoded)
		}
	}
	return ""
}

// Leases reads the state of every credential that has one.
func (h *Clients) Leases(ctx context.Context) ([]LeaseState, error) {
	list, err := h.Kube.Leases(h.Namespace).List(ctx, metav1.ListOptions{LabelSelector: leaseLabel + "=" + leaseLabelValue})
	if err != nil {
		return nil, fmt.Errorf("listing the credentials' Leases: %w", err)
	}
	var states []LeaseState
	for i := range list.Items {
		if state := ParseLease(&list.Items[i]); LeaseName(state.Credential) == list.Items[i].Name {
			states = append(states, state)
		}
	}
	return states, nil
}

// Lease reads a credential's state, which is zero if it has none.
func (h *Clients) Lease(ctx context.Context, credential string) (LeaseState, error) {
	lease, err := kube.Find(ctx, h.Kube.Leases(h.Namespace), LeaseName(credential))
	if lease == nil {
		return LeaseState{}, err
	}
	return ParseLease(lease), nil
}

// UpdateLease changes a credential's state, even if ctx has just ended. change may run more than once.
func (h *Clients) UpdateLease(ctx context.Context, credential string, change func(*LeaseState)) error {
	return h.account(credential).updateLease(ctx, change)
}

func (a *account) updateLease(ctx context.Context, change func(*LeaseState)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
	defer cancel()
	return a.options.Kube.ChangeLease(ctx, a.options.Namespace, LeaseName(a.name), func(lease *coordinationv1.Lease) {
		state := ParseLease(lease)
		state.Credential = a.name
		change(&state)
		state.writeTo(lease)
	})
}

// Remembered gives the Target of a pool that sweep has seen, by its runners' prefix. It is nil if there is none.
func (h *Clients) Remembered(ctx context.Context, prefix string) (*Target, error) {
	states, err := h.Leases(ctx)
	var target *Target
	for _, state := range states {
		if i := slices.IndexFunc(state.Pools, func(pool KnownPool) bool { return pool.Prefix == prefix }); i >= 0 {
			if target == nil {
				target = &Target{Namespace: state.Pools[i].Namespace, URL: state.Pools[i].URL}
			}
			target.Credentials = append(target.Credentials, state.Credential)
		}
	}
	return target, err
}
