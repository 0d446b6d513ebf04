package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/core/usage"
)

var usageFormats = map[string]func(io.Writer, usage.Report) error{
	"table": usageTable, "csv": usageCSV, "svg": usageSVG,
	"json": func(w io.Writer, report usage.Report) error { return new(formatJSON).print(w, report) },
	"yaml": func(w io.Writer, report usage.Report) error { return new(formatYAML).print(w, report) },
}

type usageFlags struct {
	since, until, by, output string
	prices                   []string
}

func newUsageCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show who used the runners, and how much was idle",
		Long: `Show the jobs, waits and runner time of the last 90 days, with the CPU, memory
and GPU time that the runners' pods requested. Days are whole, and in UTC.
Idle time belongs to no repository or workflow, so it has a row of its own.`,
		Example: `  startline usage --since 7d --by repository
  startline usage --by pool --price cpu=0.04,memory=0.005
  startline usage --since 2030-01-01 --until 2030-01-31 -o csv > january.csv`,
		Args: cobra.NoArgs,
	}
	var f usageFlags
	cmd.Flags().StringVar(&f.since, "since", "7d", "first day: a date, or an age such as 2w")
	cmd.Flags().StringVar(&f.until, "until", "", "last day, likewise (default today)")
	cmd.Flags().StringVar(&f.by, "by", "repository", "or workflow, pool, namespace, day")
	cmd.Flags().StringVarP(&f.output, "output", "o", "table", "or csv, json, yaml, svg")
	cmd.Flags().StringSliceVar(&f.prices, "price", nil, "of an hour: runner=, cpu=, memory= (GiB), gpu=")
	for flag, values := range map[string][]string{"by": slices.Sorted(maps.Keys(usage.Groupings)), "output": slices.Sorted(maps.Keys(usageFormats))} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		write := usageFormats[strings.ToLower(f.output)]
		if write == nil {
			return errors.New("--output must be table, csv, json, yaml or svg")
		}
		if _, err := f.query(time.Now()); err != nil {
			return err
		}
		cluster, err := flags.cluster(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		ctx, cancel := answerContext(cmd)
		defer cancel()
		rows, now, err := readUsage(ctx, cluster, cmd.ErrOrStderr())
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("usage needs to get and list the ConfigMaps and WorkflowJobs of namespace %s: %w", cluster.SystemNamespace, err)
		} else if err != nil {
			return err
		}
		query, err := f.query(now)
		if query.Namespace = cluster.Namespace; err != nil {
			return err
		}
		return write(cmd.OutOrStdout(), query.Report(rows))
	}
	return cmd
}

// readUsage adds to the history what the records hold that sweep has yet to count.
func readUsage(ctx context.Context, cluster *overview.Cluster, notes io.Writer) ([]usage.Row, time.Time, error) {
	for {
		history, err := cluster.Kube.ReadUsage(ctx, cluster.SystemNamespace)
		if err != nil {
			return nil, time.Time{}, err
		}
		rows, err := history.Rows(ctx)
		if err != nil {
			return nil, time.Time{}, err
		}
		records, err := cluster.Read(ctx, time.Now())
		if err != nil {
			return nil, time.Time{}, err
		}
		if current, err := history.Current(ctx); err != nil {
			return nil, time.Time{}, err
		} else if !current {
			continue
		}
		records.NoEarlierThan(time.UnixMilli(history.Batch))
		for _, runner := range records.Runners {
			records.NoEarlierThan(runner.FinishedAt)
		}
		for _, runner := range usage.Join(records.Runners, records.Jobs) {
			if !history.Has(runner.Runner) {
				rows = append(rows, runner.Rows(records.Now)...)
			}
		}
		if history.Damage != nil {
			_, err = fmt.Fprintln(notes, "warning: left out:", history.Damage)
		}
		return rows, records.Now, err
	}
}

func (f usageFlags) query(now time.Time) (q usage.Query, err error) {
	q.By, q.Until = strings.ToLower(f.by), usage.DayOf(now)
	if usage.Groupings[q.By] == nil {
		return q, errors.New("--by must be repository, workflow, pool, namespace or day")
	}
	if q.Since, err = parseDay("--since", f.since, now); err != nil {
		return q, err
	}
	if f.until != "" {
		if q.Until, err = parseDay("--until", f.until, now); err != nil {
			return q, err
		}
		if q.Until < q.Since {
			return q, fmt.Errorf("--until is %s, which is before --since, %s", q.Until, q.Since)
		}
	}
	q.Prices, err = parsePrices(f.prices)
	return q, err
}

// parseDay reads a date, a time, or an age.
func parseDay(flag, value string, now time.Time) (string, error) {
	at, err := parsePast(flag, value, now)
	if err != nil {
		return "", err
	}
	return usage.DayOf(at), nil
}

// parsePast reads a date, a timestamp or an age.
func parsePast(flag, value string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, value); err == nil {
			return at, nil
		}
	}
	age, err := time.ParseDuration(strings.ToLower(value))
	for suffix, days := range map[string]float64{"d": 1, "w": 7} {
		if number, found := strings.CutSuffix(strings.ToLower(value), suffix); found {
			age, err = time.ParseDuration(number + "h")
			age = time.Duration(min(age.Hours()*days, 36500) * float64(24*time.Hour))
		}
	}
	if err != nil || age < 0 {
		return now, fmt.Errorf("%s must be a date such as 2030-01-31, or an age such as 12h, 7d or 2w, not %q", flag, value)
	}
	return now.Add(-age), nil
}

func parsePrices(pairs []string) (*usage.Prices, error) {
	if len(pairs) == 0 {
		return nil, nil
	}
	prices := &usage.Prices{}
	fields := map[string]*float64{"runner": &prices.Runner, "cpu": &prices.CPU, "memory": &prices.Memory, "gpu": &prices.GPU}
	for _, pair := range pairs {
		name, number, _ := strings.Cut(pair, "=")
		field := fields[strings.ToLower(strings.TrimSpace(name))]
		price, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if inRange := price >= 0 && price <= 1e9; field == nil || err != nil || !inRange {
			return nil, fmt.Errorf("--price takes runner, cpu, memory or gpu and the price of an hour, as in cpu=0.04, not %q", pair)
		}
		*field = price
	}
	return prices, nil
}
