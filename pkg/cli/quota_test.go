package cli

import (
	"errors"
	"strings"
	"testing"
)

const fleetSample = "../../config/samples/fleet.yaml"

func TestValidateKnowsQuotas(t *testing.T) {
	const quota = "{apiVersion: startline.dev/v1alpha1, kind: RunnerQuota, metadata: {name: q, namespace: ci}, spec: {limits: {runners: 2}, shares: [{name: a, pools: ['*/*'], reserved: {runners: 3}}]}}"
	out, _, err := runOnInput(quota, "validate", "-f", "-")
	if err != nil || !strings.Contains(out, "quota q is valid") || !strings.Contains(out, "reserve more runners") || !strings.Contains(out, "only in the system namespace") {
		t.Errorf("got %v and\n%s", err, out)
	}
	if out, _, err = runOnInput(strings.Replace(quota, "'*/*'", "web", 1), "validate", "-f", "-"); !errors.Is(err, errProblem) || !strings.Contains(out, "spec.shares[0].pools[0]") {
		t.Errorf("got %v and\n%s", err, out)
	}
}

func TestSimulateRunsThePoolsOfAQuotaTogether(t *testing.T) {
	trace := "arrival,duration,label\n" + strings.Repeat("0,60,data\n", 30) + "10,60,deploy\n"
	out, _, err := runOnInput(trace, "simulate", "-f", fleetSample, "--trace=-")
	// Beside deploy's reserve, 200 CPUs are 24 of data's runners.
	if table := strings.Join(strings.Fields(out), " "); err != nil || !strings.Contains(table, "deploy 30s") || !strings.Contains(table, " 24 IDLE MIN") {
		t.Errorf("got %v and\n%s", err, out)
	}
}
