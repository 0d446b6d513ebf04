package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"startline.dev/startline/pkg/cli/doctor"
)

var resultStyles = map[doctor.Result]style{doctor.OK: green, doctor.Warning: yellow, doctor.Failure: red, doctor.Skipped: faint}

func newDoctorCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and say how to mend what is wrong",
		Long: `Check the CRDs, RBAC, services and eventing, each credential's permissions and
quota, the webhook and its recent deliveries, runner groups, and each pool's pod
in a server-side dry run. Nothing is created, in the cluster or at GitHub.

What you may not read is skipped. The exit code is 1 if a check fails.`,
		Example: `  startline doctor
  startline doctor -n team-a -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(cmd)
	webhookURL := cmd.Flags().String("webhook-url", "", "where GitHub reaches startline, if not at the\nKnative address of source")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		address, err := parseWebhookURL(*webhookURL)
		if err != nil {
			return err
		}
		cluster, err := flags.cluster(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		ctx, cancel := answerContext(cmd)
		defer cancel()
		facts, err := doctor.Gather(ctx, cluster, githubClients(cluster), time.Now())
		if err != nil {
			return fmt.Errorf("examining the cluster: %w", err)
		}
		facts.WebhookURL = address
		report := doctor.Diagnose(facts)
		return format.answer(cmd, report, report.Healthy, func(p *page) { p.findings(report) })
	}
	return cmd
}

// parseWebhookURL gives nil for none. It never repeats the URL, which may hold a secret.
func parseWebhookURL(raw string) (*url.URL, error) {
	if raw == "" {
		return nil, nil
	}
	address, err := url.Parse(raw)
	if err != nil || address.Host == "" {
		return nil, errors.New("--webhook-url must be a URL such as https://startline.example.com")
	}
	return address, nil
}

func (p *page) findings(report doctor.Report) {
	for _, finding := range report.Findings {
		label, message := fmt.Sprintf("%-6s%-12s", finding.Result, finding.Check), finding.Message
		if finding.Subject != "" {
			message = finding.Subject + ": " + message
		}
		p.paragraph(resultStyles[finding.Result], label, plain, message)
		p.paragraph(bold, strings.Repeat(" ", len(label))+"Fix: ", plain, finding.Fix)
	}
	p.blank()
	p.paragraph(plain, "", bold, fmt.Sprintf("%d failed, %d warned, %d skipped, %d ok",
		report.Count(doctor.Failure), report.Count(doctor.Warning), report.Count(doctor.Skipped), report.Count(doctor.OK)))
}
