package manifests

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

// reserved says why a variable cannot be set alone.
var reserved = map[string]string{
	"SYSTEM_NAMESPACE":      "use --system-namespace",
	"RUNNER_NAMESPACE":      "use -n",
	"METRICS_ADDRESS":       "use --exporter",
	"GITHUB_WEBHOOK_SECRET": "put it in the Secret startline-webhook",
	"LISTEN_ADDRESS":        "the ports and probes depend on it",
	"ROLE":                  "each service has its own",
	"PORT":                  "it is Knative's",
	"K_SERVICE":             "it is Knative's",
	"K_CONFIGURATION":       "it is Knative's",
	"K_REVISION":            "it is Knative's",
}

// checkEnv never repeats a value, which may be a URL with a password.
func (o Options) checkEnv() error {
	for i, variable := range o.Env {
		switch name, value, found := strings.Cut(variable, "="); {
		case !found || len(validation.IsEnvVarName(name)) > 0 || !utf8.ValidString(value):
			return fmt.Errorf("--env number %d is not NAME=VALUE", i+1)
		case reserved[name] != "":
			return fmt.Errorf("--env cannot set %s: %s", name, reserved[name])
		case o.KnFunc && strings.HasPrefix(value, "{{"):
			return fmt.Errorf("--env cannot start %s with {{, which kn func would read as a reference", name)
		}
	}
	return nil
}

// setEnv puts the options' variables last in a list, so that they can refer to the others.
func (o Options) setEnv(list *yaml.Node) {
	for _, variable := range o.Env {
		name, value, _ := strings.Cut(variable, "=")
		list.Content = slices.DeleteFunc(list.Content, func(entry *yaml.Node) bool { return at(entry, "name").Value == name })
		list.Content = append(list.Content, named(name, "value", &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}))
	}
}
