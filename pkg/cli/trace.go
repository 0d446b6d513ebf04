package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/cli/trace"
	"startline.dev/startline/pkg/core/scope"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/pkg/github/rest"
)

// longestTrace is the longest span that simulate replays.
const longestTrace = 366 * 24 * time.Hour

func newTraceCommand() *cobra.Command {
	var since string
	var labels []string
	cmd := &cobra.Command{
		Use:   "trace OWNER[/REPOSITORY] | URL",
		Short: "Write recent jobs from GitHub as CSV, for simulate",
		Long: `Write a repository's or an organisation's recent jobs to standard output, as
the CSV that simulate reads. It needs no cluster, and changes nothing.

The token comes from GH_TOKEN or GITHUB_TOKEN, and needs Actions: read. For
another server, give a URL; GH_ENTERPRISE_TOKEN then comes first.

Each run costs one call. trace waits out rate limits, and leaves a tenth of the
hourly quota unused. If it is interrupted or GitHub fails, it writes the newest
jobs that it has read, and the exit code is 1.`,
		Example: `  GH_TOKEN=$(gh auth token) startline trace acme/web > jobs.csv
  startline trace https://git.example.com/acme --since 30d --label linux`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return runTrace(cmd, args[0], since, labels) },
	}
	cmd.Flags().StringVar(&since, "since", "7d", "how far back: 30d, 12h, or a date such as\n2026-03-30")
	cmd.Flags().StringSliceVar(&labels, "label", nil, "keep only jobs with this label; may be repeated")
	return cmd
}

func runTrace(cmd *cobra.Command, where, since string, labels []string) error {
	ctx := logging.WithLogger(cmd.Context(), zap.NewNop().Sugar())
	from, err := traceStart(since, time.Now())
	if err != nil {
		return err
	}
	client, err := openWithToken(ctx, where)
	if err != nil {
		return err
	}
	report := func(line string) { cmd.PrintErrln(line) }
	jobs, failure := (&trace.Collector{Client: client, Clock: clock.RealClock{}, Since: from, Report: report}).Collect(ctx)
	if failure = explainTraceError(failure, client.Scope); failure != nil && len(jobs) == 0 {
		return failure
	}
	jobs = slices.DeleteFunc(jobs, func(job trace.Job) bool { return !job.Has(labels) })
	if err := trace.WriteCSV(cmd.OutOrStdout(), jobs); err != nil {
		return err
	}
	report(fmt.Sprintf("wrote %d jobs", len(jobs)))
	if failure != nil {
		report("the trace lacks its older jobs: " + failure.Error())
		return errProblem
	}
	return nil
}

func traceStart(since string, now time.Time) (time.Time, error) {
	from, err := parsePast("--since", since, now)
	if err == nil && (!from.Before(now) || now.Sub(from) > longestTrace) {
		err = errors.New("--since must lie within the last 366 days")
	}
	return from, err
}

// openWithToken sends the token only to the server that the argument names.
func openWithToken(ctx context.Context, where string) (*rest.Client, error) {
	// An owner's name has no dot, so a first part with one is a host.
	if first, _, _ := strings.Cut(where, "/"); !strings.Contains(where, "://") && strings.Contains(first, ".") {
		where = "https://" + where
	} else if !strings.Contains(where, "://") {
		where = "https://github.com/" + where
	}
	parsed, err := scope.Parse(where)
	if err != nil {
		return nil, err
	}
	if parsed.Enterprise != "" {
		return nil, errors.New("GitHub cannot list an enterprise's jobs; name one of its organisations")
	}
	token := cmp.Or(os.Getenv("GH_TOKEN"), os.Getenv("GITHUB_TOKEN"))
	if parsed.Host != "github.com" {
		token = cmp.Or(os.Getenv("GH_ENTERPRISE_TOKEN"), token)
	}
	clients := rest.New(github.WithToken(parsed.Server, token))
	client, err := clients.Open(ctx, github.Target{URL: where}, "token")
	if err != nil {
		return nil, errors.New("set GH_TOKEN to a token that may read Actions, such as the output of `gh auth token`")
	}
	return client, nil
}

// explainTraceError avoids the services' wording, which speaks of Secrets.
func explainTraceError(err error, where scope.Scope) error {
	refused := github.Refused(err)
	switch name := strings.TrimSuffix(where.Owner+"/"+where.Repository, "/"); {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case refused != nil && refused.Reason == github.CertificateUntrusted:
		return fmt.Errorf("the certificate of %s cannot be verified; name your CA's file in SSL_CERT_FILE", where.Host)
	case refused != nil:
		return fmt.Errorf("%s rejects the token: it is wrong, expired or revoked", where.Host)
	case github.NotFound(err) && where.Repository == "":
		return fmt.Errorf("the token sees no organisation %s; for a user's repository, give OWNER/REPOSITORY", name)
	case github.Unavailable(err):
		return fmt.Errorf("the token cannot read the runs of %s; check the name, and the permission Actions: read (%w)", name, err)
	}
	return err
}
