package score

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/placement"
	"startline.dev/startline/pkg/core/record"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestStatusDue(t *testing.T) {
	for name, tc := range map[string]struct {
		stale, quiet time.Duration
		want         bool
	}{
		"just out of date":      {stale: time.Second / 2, quiet: time.Minute},
		"once things are quiet": {stale: time.Second, quiet: time.Second / 2, want: true},
		"in a burst":            {stale: 29 * time.Second},
		"in a long burst":       {stale: 30 * time.Second, want: true},
	} {
		if got := statusDue(noon.Add(-tc.stale), noon.Add(-tc.quiet), noon); got != tc.want {
			t.Errorf("%s: due is %t", name, got)
		}
	}
}

func TestReadinessEvent(t *testing.T) {
	status := func(reason string) *v1alpha1.RunnerPoolStatus {
		ready := map[string]metav1.ConditionStatus{"Ready": "True", "Checking": "Unknown", "Paused": "False", "Crashed": "False"}
		if reason == "" {
			return &v1alpha1.RunnerPoolStatus{}
		}
		return &v1alpha1.RunnerPoolStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason, Status: ready[reason]}}}
	}
	for _, tc := range []struct{ from, to, kind, reason string }{
		{"", "Checking", "", ""},
		{"Checking", "Ready", "", ""},
		{"", "Paused", "Warning", "Paused"},
		{"Ready", "Crashed", "Warning", "Crashed"},
		{"Crashed", "Crashed", "", ""},
		{"Crashed", "Paused", "Warning", "Paused"},
		{"Crashed", "Ready", "Normal", "Recovered"},
	} {
		if kind, reason, _ := readinessEvent(status(tc.from), status(tc.to)); kind != tc.kind || reason != tc.reason {
			t.Errorf("%q to %q gives the Event %q %q, want %q %q", tc.from, tc.to, kind, reason, tc.kind, tc.reason)
		}
	}
}

func TestGainingRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		before, now room
		want        bool
	}{
		"a job ended":          {room{jobs: 0}, room{jobs: 1}, true},
		"a job came":           {room{jobs: 2}, room{jobs: 1}, false},
		"nothing changed":      {room{jobs: 1}, room{jobs: 1}, false},
		"its labels changed":   {room{jobs: 2, version: "1"}, room{jobs: 1, version: "2"}, true},
		"it changed, but full": {room{jobs: 0, version: "1"}, room{jobs: 0, version: "2"}, false},
	} {
		if got := tc.now.gainedOn(tc.before); got != tc.want {
			t.Errorf("%s: gained is %t", name, got)
		}
	}
}

func TestSecretComing(t *testing.T) {
	for name, tc := range map[string]struct {
		runner  record.Runner
		limited time.Duration
		want    bool
	}{
		"being registered":              {runner: record.Runner{Phase: v1alpha1.RunnerRequested}, want: true},
		"running":                       {runner: record.Runner{Phase: v1alpha1.RunnerIdle}},
		"retired":                       {runner: record.Runner{Phase: v1alpha1.RunnerRetiring}},
		"refused by GitHub":             {runner: record.Runner{Phase: v1alpha1.RunnerRequested, Waiting: "CredentialRejected"}},
		"past a quota that refused it":  {runner: record.Runner{Phase: v1alpha1.RunnerRequested, Waiting: record.QuotaExceeded}, want: true},
		"behind a short rate limit":     {runner: record.Runner{Phase: v1alpha1.RunnerRequested}, limited: 5 * time.Second, want: true},
		"behind a long rate limit":      {runner: record.Runner{Phase: v1alpha1.RunnerRequested}, limited: time.Hour},
		"registered before a long wait": {runner: record.Runner{Phase: v1alpha1.RunnerStarting}, limited: time.Hour, want: true},
	} {
		pool := &placement.Pool{RunnerPool: &v1alpha1.RunnerPool{}}
		pool.Status.Access = &v1alpha1.Access{RateLimitedUntil: new(metav1.NewTime(noon.Add(tc.limited)))}
		if got := secretComing(&tc.runner, pool, noon); got != tc.want {
			t.Errorf("%s: coming is %t", name, got)
		}
	}
}
