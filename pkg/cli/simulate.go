package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/manifests"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/cli/simulate"
	"startline.dev/startline/pkg/core/text"
)

// simulationStart is a Monday, and fixed so that runs can be compared.
var simulationStart = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

type simulateOptions struct {
	cluster                  *clusterFlags
	files                    *[]string
	trace, shape, start, svg string
	world                    simulate.Options
	advise                   bool
	wait                     time.Duration
	format                   *outputFormat
}

func newSimulateCommand(cluster *clusterFlags) *cobra.Command {
	o := simulateOptions{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "simulate -f POOL.yaml [-f POOL.yaml]...",
		Short: "Compare pools on a trace of jobs, with no cluster",
		Long: `Replay a trace of jobs through the real scaling rule, on a virtual clock.
Each pool gets every job. If the files hold a RunnerQuota, the pools share it,
and each gets the jobs whose label asks for it. The exit code is 1 if a pool
leaves a job unserved.

A trace is a CSV file with the columns arrival and duration. A length is 90,
1m30s or 0:01:30; an arrival is a length since the start, or a timestamp.
With the columns run, job and wait, a job that arrived when another of its run
ended does so in the replay too. startline trace writes such a file.`,
		Example: `  startline simulate -f pool.yaml --shape burst
  startline simulate -f now.yaml -f next.yaml --trace jobs.csv --svg plot.svg
  startline simulate -f pool.yaml --trace jobs.csv --advise --wait 10s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	o.files = addPoolFilesFlag(cmd)
	flags.StringVar(&o.trace, "trace", "", "a CSV file of jobs, or - for standard input")
	flags.StringVar(&o.shape, "shape", "waves", strings.Join(simulate.Shapes(), ", "))
	flags.StringVar(&o.start, "start", "", "when the trace starts, in RFC 3339\n(default: its first timestamp, or a Monday)")
	flags.DurationVar(&o.world.Startup, "startup", 30*time.Second, "how long a runner takes to start")
	flags.StringVar(&o.world.Label, "label", "", "serve only the jobs with this in the column label")
	flags.BoolVar(&o.advise, "advise", false, "find the cheapest standby for the wanted wait")
	flags.DurationVar(&o.wait, "wait", 0, "the mean wait that --advise aims for\n(default: a quarter of the start-up)")
	flags.StringVar(&o.svg, "svg", "", "write a plot to this file")
	o.format = addOutputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("trace", "shape")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("shape", cobra.FixedCompletions(simulate.Shapes(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *simulateOptions) run(cmd *cobra.Command) error {
	if o.world.Startup < 0 || o.world.Startup > 24*time.Hour {
		return errors.New("--startup must be from 0s to 24h")
	}
	if cmd.Flags().Changed("wait") && (!o.advise || o.wait < 0) {
		return errors.New("--wait needs --advise, and a length from 0s")
	}
	pools, err := o.readPools(cmd)
	if err != nil {
		return err
	}
	trace, err := o.readTrace(cmd)
	if err != nil {
		return err
	}
	if trace.Unfinished > 0 {
		cmd.PrintErrf("Left out %d jobs that had not started or ended.\n", trace.Unfinished)
	}
	if o.advise {
		return o.runAdvice(cmd, pools, trace)
	}
	report, err := simulate.Run(cmd.Context(), pools, trace, o.world)
	if err == nil {
		err = o.write(cmd, report, describeSimulation(report))
	}
	if err == nil && slices.ContainsFunc(report.Pools, func(r simulate.Result) bool { return r.Unserved > 0 }) {
		return errProblem
	}
	return err
}

// write prints a result as data or in words, and plots it if that was asked for.
func (o *simulateOptions) write(cmd *cobra.Command, result interface{ SVG() []byte }, words string) (err error) {
	if o.format.structured() {
		err = o.format.print(cmd.OutOrStdout(), result)
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), words)
	}
	if err == nil && o.svg != "" {
		err = os.WriteFile(o.svg, result.SVG(), 0o644)
	}
	return err
}

// readPools numbers pools that share a name, as two drafts of one pool do. It also takes the quotas.
func (o *simulateOptions) readPools(cmd *cobra.Command) ([]*v1alpha1.RunnerPool, error) {
	filed, problems, err := readPoolFiles(*o.files, cmd.InOrStdin(), false)
	if err != nil {
		return nil, err
	}
	if len(problems) > 0 {
		return nil, problems
	}
	var pools []*v1alpha1.RunnerPool
	seen := map[string]int{}
	for _, quota := range filed.Quotas {
		o.world.Quotas = append(o.world.Quotas, quota.RunnerQuota)
	}
	if len(filed.Quotas) > 0 && (o.advise || o.world.Label != "") {
		return nil, errors.New("--advise and --label are for a pool on its own, and the files hold a RunnerQuota")
	}
	namespace := cmp.Or(o.cluster.namespace, manifests.DefaultRunnerNamespace)
	if twins := poolfile.Duplicates(filed.Pools, namespace); len(filed.Quotas) > 0 && len(twins) > 0 {
		return nil, twins
	}
	for _, pool := range filed.Pools {
		pool.Namespace = cmp.Or(pool.Namespace, namespace)
		if seen[pool.Name]++; seen[pool.Name] > 1 && len(filed.Quotas) == 0 {
			pool.Name += fmt.Sprintf(" (%d)", seen[pool.Name])
		}
		pools = append(pools, pool.RunnerPool)
	}
	return pools, nil
}

func (o *simulateOptions) readTrace(cmd *cobra.Command) (trace simulate.Trace, err error) {
	if o.trace != "" {
		trace, err = readTraceFile(o.trace, cmd.InOrStdin())
	} else {
		trace, err = simulate.Shape(o.shape)
	}
	trace.Start = cmp.Or(trace.Start, simulationStart)
	if err != nil || o.start == "" {
		return trace, err
	}
	if trace.Start, err = time.Parse(time.RFC3339, o.start); err != nil || trace.Start.Unix() < 0 {
		return trace, fmt.Errorf("--start %q is not a time such as 2026-03-30T09:00:00Z", o.start)
	}
	return trace, nil
}

func readTraceFile(name string, stdin io.Reader) (simulate.Trace, error) {
	if name == "-" {
		return simulate.ReadTrace("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return simulate.Trace{}, err
	}
	trace, err := simulate.ReadTrace(name, file)
	return trace, errors.Join(err, file.Close())
}

// describeSimulation fits 80 columns: a long name gets a line of its own.
func describeSimulation(report simulate.Report) string {
	const row, nameWidth = "%-16s %9s %6s %6s %6s %6s %9s %9s %5s\n", 16
	length := simulate.FormatSeconds
	out := fmt.Sprintf("%d jobs in %s from %s; runners start in %s\n\n",
		report.Jobs, length(report.Seconds), report.Start.Format("Mon 2006-01-02 15:04 MST"), length(report.StartupSeconds))
	out += fmt.Sprintf(row, "POOL", "WAIT MEAN", "P50", "P90", "P99", "MAX", "IDLE MIN", "TOTAL MIN", "PEAK")
	for _, r := range report.Pools {
		name, wait := text.Line(r.Name), r.WaitSeconds
		if len(name) > nameWidth {
			out, name = out+name+"\n", ""
		}
		out += fmt.Sprintf(row, name, length(wait.Mean), length(wait.P50), length(wait.P90), length(wait.P99), length(wait.Max),
			fmt.Sprintf("%.0f", r.IdleRunnerMinutes), fmt.Sprintf("%.0f", r.RunnerMinutes), fmt.Sprint(r.PeakRunners))
		if r.Unserved > 0 {
			out += fmt.Sprintf("  %d jobs were never served: see paused, maxRunners and any quota\n", r.Unserved)
		}
	}
	return out + "\nIDLE MIN and TOTAL MIN are runner-minutes; PEAK is the most runners at once.\n"
}
