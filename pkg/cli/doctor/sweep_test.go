package doctor

import (
	"slices"
	"testing"
	"time"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/github"
)

func TestASweepThatIsBehindIsAWarning(t *testing.T) {
	now := time.Date(2026, 3, 3, 12, 0, 0, 0, time.UTC)
	for behind, want := range map[time.Duration]bool{0: false, 2 * time.Minute: false, 6 * time.Minute: true} {
		facts := &Facts{Records: &overview.Records{Now: now}, Leases: []github.LeaseState{{Credential: "github", SweptAt: now, Behind: behind}}}
		found := facts.checkSweep()
		if got := slices.ContainsFunc(found, func(f Finding) bool { return f.Result == Warning && f.Subject == "github" }); got != want {
			t.Errorf("%s behind: got %+v", behind, found)
		}
	}
}
