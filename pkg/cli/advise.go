package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/simulate"
)

func (o *simulateOptions) runAdvice(cmd *cobra.Command, pools []*v1alpha1.RunnerPool, trace simulate.Trace) error {
	if len(pools) != 1 {
		return fmt.Errorf("--advise takes one pool, and the files hold %d", len(pools))
	}
	if !cmd.Flags().Changed("wait") {
		o.wait = o.world.Startup / 4
	}
	advice, err := simulate.Advise(cmd.Context(), pools[0], trace, o.world, o.wait)
	if err == nil {
		err = o.write(cmd, advice, describeAdvice(advice))
	}
	if err == nil && advice.Fixed.Best == nil && advice.Forecast.Best == nil {
		return errProblem
	}
	return err
}

// describeAdvice draws each trial's idle time as a bar beside its wait.
func describeAdvice(a simulate.Advice) string {
	const row, barWidth = "%-17s %9s %7s %9s  %s", 32
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
	}
	line("%d jobs; runners start in %s\n", a.Jobs, simulate.FormatSeconds(a.StartupSeconds))
	line(row, "SETTING", "WAIT MEAN", "P90", "IDLE MIN", "")
	most := 1.0
	for _, c := range []simulate.Curve{a.Fixed, a.Forecast} {
		for _, t := range c.Trials {
			most = max(most, t.IdleRunnerMinutes)
		}
	}
	table := func(setting string, c simulate.Curve) {
		for _, t := range c.Trials {
			line(row, fmt.Sprint(setting, ": ", t.Value), fmt.Sprintf("%.1fs", t.WaitSeconds.Mean), simulate.FormatSeconds(t.WaitSeconds.P90),
				fmt.Sprintf("%.0f", t.IdleRunnerMinutes), strings.Repeat("#", int(t.IdleRunnerMinutes/most*barWidth+0.5)))
		}
	}
	table("minRunners", a.Fixed)
	table("price", a.Forecast)

	fixed, forecast := a.Fixed.Best, a.Forecast.Best
	switch {
	case fixed == nil && forecast == nil:
		line("\nNo setting brings the mean wait down to %gs: try a higher maxRunners.", a.WantedWaitSeconds)
	case forecast == nil || fixed != nil && fixed.IdleRunnerMinutes <= forecast.IdleRunnerMinutes:
		line("\nFor a mean wait of at most %gs, put this in the pool's spec, with no metrics:\n\n  minRunners: %d", a.WantedWaitSeconds, fixed.Value)
	default:
		line("\nFor a mean wait of at most %gs, put this in the pool's spec:\n", a.WantedWaitSeconds)
		line("  minRunners: 0\n  metrics:\n    - type: Forecast\n      scalingConfig: {type: forecast, price: %d}", forecast.Value)
		if fixed != nil {
			line("\nThat is %.0f%% of the idle time of minRunners: %d.", 100*forecast.IdleRunnerMinutes/fixed.IdleRunnerMinutes, fixed.Value)
		}
	}
	return out.String()
}
