package doctor

import (
	"net/url"
	"slices"
	"testing"

	"startline.dev/startline/pkg/cli/overview"
	"startline.dev/startline/pkg/github/rest"
)

func TestOnlyStartlinesOwnWebhookPasses(t *testing.T) {
	const public, private = "https://source.example.com", "http://source.startline.svc.cluster.local"
	arc := rest.Hook{Host: "arc.example.com", Active: true, Signed: true}
	ours, off := rest.Hook{Host: "source.example.com", Active: true, Signed: true}, rest.Hook{Host: "source.example.com"}
	for name, c := range map[string]struct {
		source string
		given  *url.URL
		hooks  []rest.Hook
		want   []Result
	}{
		"ARC's alone":            {public, nil, []rest.Hook{arc}, []Result{Warning}},
		"both":                   {public, nil, []rest.Hook{arc, ours}, []Result{OK}},
		"ARC's works, ours not":  {public, nil, []rest.Hook{arc, off}, []Result{Failure}},
		"no public address":      {private, nil, []rest.Hook{arc}, []Result{Skipped}},
		"no address yet":         {"", nil, []rest.Hook{arc}, []Result{Skipped}},
		"a route of one's own":   {private, &url.URL{Host: "Source.example.com:443"}, []rest.Hook{arc, ours}, []Result{OK}},
		"another path of a host": {public, &url.URL{Host: arc.Host, Path: "/startline"}, []rest.Hook{arc}, []Result{Warning}},
	} {
		source := &Object{}
		source.Name, source.Status.URL = "source", c.source
		facts := &Facts{Records: &overview.Records{}, WebhookURL: c.given, Services: Listing{Items: []*Object{source}}, CredentialChecks: []*CredentialCheck{{Hooks: c.hooks}}}
		if got := facts.checkWebhooks(); !slices.EqualFunc(got, c.want, func(f Finding, want Result) bool { return f.Result == want }) {
			t.Errorf("%s: got %+v, want %v", name, got, c.want)
		}
	}
}
