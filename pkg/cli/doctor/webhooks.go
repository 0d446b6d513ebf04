package doctor

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"startline.dev/startline/pkg/github/rest"
)

// recent is how far back lost deliveries are counted.
const recent = time.Hour

// checkWebhooks judges each scope once, by all that its credentials can see.
func (f *Facts) checkWebhooks() []Finding {
	found := findings{check: Webhook}
	judged := map[string]bool{}
	for _, check := range f.CredentialChecks {
		if check.Fault != nil || check.OnlyScaleSets || judged[check.URL] {
			continue
		}
		judged[check.URL] = true
		var hooks []rest.Hook
		complete := false
		for _, other := range f.CredentialChecks {
			if other.URL == check.URL && other.Fault == nil && !other.OnlyScaleSets {
				hooks, complete = append(hooks, other.Hooks...), complete || other.HooksFault == nil
			}
		}
		f.judgeScope(&found, check.Scope, hooks, complete)
	}
	return found.list
}

// judgeScope leaves out other programs' hooks, such as ARC's, if it knows where ours must go.
func (f *Facts) judgeScope(found *findings, scope string, hooks []rest.Hook, complete bool) {
	address := f.webhookAddress()
	var ours []rest.Hook
	var elsewhere []string
	for _, hook := range hooks {
		if address == nil || hook.GoesTo(address) {
			ours = append(ours, hook)
		} else if !slices.Contains(elsewhere, hook.Host) {
			elsewhere = append(elsewhere, hook.Host)
		}
	}
	add := "Add one in the settings of the App or of " + scope + ", with the secret in startline-webhook."
	switch {
	case len(ours) > 0:
		f.judgeHooks(found, ours, address != nil)
	case len(hooks) > 0:
		found.add(Warning, scope,
			fmt.Sprintf("No webhook that can be listed goes to startline's address at %s; those found go to %s. Unless one is set elsewhere, jobs wait for sweep.", address.Host, some(elsewhere)),
			add+" If one of those leads to startline, name it with --webhook-url.")
	case complete:
		found.add(Warning, scope, "No webhook for Workflow jobs was found. Unless one is set elsewhere, jobs wait for sweep.", add)
	default:
		found.add(Skipped, scope, "No credential may list the webhooks.", "")
	}
}

// webhookAddress is where GitHub reaches startline, or nil if that is through a route of the operator's own.
func (f *Facts) webhookAddress() *url.URL {
	source := f.Services.named("source")
	if f.WebhookURL != nil || source == nil {
		return f.WebhookURL
	}
	if address, err := url.Parse(source.Status.URL); err == nil && address.Host != "" && !clusterLocal(address) {
		return address
	}
	return nil
}

// judgeHooks fails none while another works, and passes none that may be another program's.
func (f *Facts) judgeHooks(found *findings, hooks []rest.Hook, ours bool) {
	var verdicts []Finding
	for _, hook := range hooks {
		verdicts = append(verdicts, f.judgeHook(hook))
	}
	oneWorks := slices.ContainsFunc(verdicts, func(v Finding) bool { return v.Result != Failure })
	for i, v := range verdicts {
		switch {
		case v.Result == Failure && oneWorks:
			v.Result = Warning
		case v.Result == OK && !ours:
			v.Result, v.Message = Skipped, v.Message+" It may be another program's: give startline's address with --webhook-url."
		}
		found.add(v.Result, hooks[i].Owner, v.Message, v.Fix)
	}
}

func (f *Facts) judgeHook(hook rest.Hook) Finding {
	it := "The webhook to " + hook.Host
	lost, events := hook.Lost(f.Now.Add(-recent))
	switch {
	case !hook.Active:
		return Finding{Result: Failure, Message: it + " is switched off.", Fix: "Tick Active in its settings."}
	case !hook.Signed:
		return Finding{Result: Failure, Message: it + " has no secret, so source refuses its events.", Fix: "Give it the secret in startline-webhook."}
	case hook.Unread:
		return Finding{Result: Skipped, Message: it + " is active, but its deliveries cannot be read."}
	case len(hook.Deliveries) > 0 && !hook.Deliveries[0].OK():
		last := hook.Deliveries[0]
		return Finding{Result: Failure, Fix: deliveryFix(last), Message: fmt.Sprintf("%s failed its last delivery (%s), and in the last hour it lost %d of the latest %d events.", it, outcome(last), len(lost), events)}
	case len(lost) > 0:
		return Finding{Result: Warning, Fix: deliveryFix(lost[0]), Message: fmt.Sprintf("%s works now, but in the last hour it lost %d of the latest %d events: %s.", it, len(lost), events, outcome(lost[0]))}
	case events == 0:
		return Finding{Result: OK, Message: it + " is active, and had nothing to send in the last hour."}
	}
	return Finding{Result: OK, Message: fmt.Sprintf("%s delivered the latest %d events.", it, events)}
}

func outcome(d rest.Delivery) string {
	if d.Code == 0 {
		return cmp.Or(d.Outcome, "no answer")
	}
	return fmt.Sprint("HTTP ", d.Code)
}

func deliveryFix(d rest.Delivery) string {
	switch {
	case d.Code == http.StatusUnauthorized:
		return "The two secrets differ: give the webhook the one in startline-webhook."
	case d.Code >= http.StatusMultipleChoices && d.Code < http.StatusInternalServerError:
		return "Correct the webhook's URL, or whatever stands between GitHub and source."
	}
	return "Check that GitHub can reach the webhook's URL, and that source and the Broker are up."
}
