// Package doctor checks an install. Gather reads the facts, changing nothing in the cluster or at
// GitHub, and Diagnose, which does no I/O, judges them.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"startline.dev/startline/pkg/core/text"
)

// Result is the outcome of a check.
type Result string

// The results. A warning is something that works now, but slowly or not for long.
const (
	OK      Result = "ok"
	Warning Result = "warn"
	Failure Result = "fail"
	// Skipped means that the operator or a credential may not look.
	Skipped Result = "skip"
)

// Check names an area that is checked.
type Check string

// The checks, in the order of a report.
const (
	CRDs        Check = "crds"
	RBAC        Check = "rbac"
	Services    Check = "services"
	Broker      Check = "broker"
	Triggers    Check = "triggers"
	Sources     Check = "sources"
	Sweep       Check = "sweep"
	Credentials Check = "credential"
	Quota       Check = "quota"
	Webhook     Check = "webhook"
	ScaleSets   Check = "scaleset"
	Groups      Check = "group"
	Pools       Check = "pool"
	Pods        Check = "pod"
	Shares      Check = "share"
)

// Finding is the result of one check on one subject. Every warning and failure has a Fix.
type Finding struct {
	Check  Check  `json:"check"`
	Result Result `json:"result"`
	// Subject names the object, if the check has several.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report is all findings.
type Report struct {
	// Healthy is true if nothing failed.
	Healthy  bool      `json:"healthy"`
	Findings []Finding `json:"findings"`
}

// Count counts the findings with a result.
func (r Report) Count(result Result) (n int) {
	for _, finding := range r.Findings {
		if finding.Result == result {
			n++
		}
	}
	return n
}

// Diagnose judges the facts.
func Diagnose(f *Facts) Report {
	report := Report{Findings: slices.Concat(
		f.checkCRDs(), f.checkRBAC(), f.checkServices(), f.checkEventing(), f.checkSweep(),
		f.checkCredentials(), f.checkQuotas(), f.checkWebhooks(), f.checkScaleSets(), f.checkGroups(), f.checkPools(), f.checkPods(), f.checkShares(),
	)}
	report.Healthy = report.Count(Failure) == 0
	return report
}

// findings gathers those of one check.
type findings struct {
	check Check
	list  []Finding
}

func (f *findings) add(result Result, subject, message, fix string) {
	finding := Finding{Check: f.check, Result: result, Subject: subject, Message: message, Fix: fix}
	if !slices.Contains(f.list, finding) {
		f.list = append(f.list, finding)
	}
}

// unread reports an error in reading from the cluster, and whether there was one.
func (f *findings) unread(subject, what string, err error) bool {
	switch {
	case apierrors.IsForbidden(err):
		f.add(Skipped, subject, "You may not read "+what+".", "")
	case err != nil:
		f.add(Failure, subject, fmt.Sprintf("Reading %s failed: %s", what, text.Sentence(err.Error())), "Run this again, and check the API server if it recurs.")
	}
	return err != nil
}

// orOK gives the findings, or one that says that all is well.
func (f *findings) orOK(message string) []Finding {
	if len(f.list) == 0 {
		f.add(OK, "", message, "")
	}
	return f.list
}

// some names the first few items.
func some(items []string) string {
	const most = 4
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
