package runtime

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Config is a service's settings, which come from the environment. An empty variable counts as unset.
type Config struct {
	ListenAddress    string   `envconfig:"LISTEN_ADDRESS" default:":8080" desc:"Where the service listens."`
	Sink             string   `envconfig:"K_SINK" desc:"The Broker's URL. Required by every role but standalone and exporter."`
	Kubeconfig       string   `envconfig:"KUBECONFIG" desc:"A kubeconfig file, or several as for kubectl. Without it, the pod's service account."`
	SystemNamespace  string   `envconfig:"SYSTEM_NAMESPACE" default:"startline" desc:"Holds the services, the credentials and the WorkflowJobs."`
	RunnerNamespaces []string `envconfig:"RUNNER_NAMESPACE" default:"startline-runners" desc:"Where pools live, comma-separated."`
	WebhookSecret    string   `envconfig:"GITHUB_WEBHOOK_SECRET" desc:"One or more webhook secrets, one a line. Required by source and standalone."`
	WritesPerMinute  int      `envconfig:"GITHUB_WRITES_PER_MINUTE" default:"180" desc:"Writes to GitHub per credential and endpoint. 0 turns pacing off."`
	MaxQueuedJobs    int      `envconfig:"MAX_QUEUED_JOBS" default:"50000" desc:"Past this many queued jobs, score answers 503 to new ones."`
	EventsAddress    string   `envconfig:"EVENTS_ADDRESS" default:"127.0.0.1:0" desc:"standalone: the loopback address that takes CloudEvents. Port 0 picks a free one, and logs it."`
	MetricsAddress   string   `envconfig:"METRICS_ADDRESS" desc:"standalone: where /metrics is served. Without it, nowhere."`
	LogLevel         string   `envconfig:"LOG_LEVEL" default:"info" desc:"debug, info, warn or error."`
}

const defaultMaxQueuedJobs = 50_000

// configFromEnvironment first adds the given variables to the process's own, which is all that envconfig reads.
func configFromEnvironment(variables map[string]string) (Config, error) {
	for name, value := range variables {
		if name != "" && os.Getenv(name) != value {
			if err := os.Setenv(name, value); err != nil {
				return Config{}, fmt.Errorf("setting %s: %w", name, err)
			}
		}
	}
	var config Config
	for field := range reflect.TypeFor[Config]().Fields() {
		// A value from a file or a YAML block ends in a newline.
		name := field.Tag.Get("envconfig")
		if value := strings.TrimSpace(os.Getenv(name)); value == "" {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, value)
		}
	}
	err := envconfig.Process("", &config)
	if parse, ok := errors.AsType[*envconfig.ParseError](err); ok {
		err = fmt.Errorf("%s must be a whole number, not %q", parse.KeyName, parse.Value)
	}
	return config, err
}

// tidy forgives spaces, repeats and trailing commas, and refuses what no role can use.
func (c *Config) tidy() error {
	c.SystemNamespace, c.Sink = strings.TrimSpace(c.SystemNamespace), strings.TrimSpace(c.Sink)
	c.RunnerNamespaces = strings.Fields(strings.Join(c.RunnerNamespaces, " "))
	slices.Sort(c.RunnerNamespaces)
	c.RunnerNamespaces = slices.Compact(c.RunnerNamespaces)
	if c.MaxQueuedJobs == 0 {
		c.MaxQueuedJobs = defaultMaxQueuedJobs
	}
	invalid := func(namespace string) bool { return len(validation.IsDNS1123Label(namespace)) > 0 }
	switch {
	case invalid(c.SystemNamespace):
		return fmt.Errorf("SYSTEM_NAMESPACE must be a namespace's name, not %q", c.SystemNamespace)
	case len(c.RunnerNamespaces) == 0 || slices.ContainsFunc(c.RunnerNamespaces, invalid):
		return fmt.Errorf("RUNNER_NAMESPACE must be namespaces' names, comma-separated, not %q", c.RunnerNamespaces)
	case c.WritesPerMinute < 0:
		return errors.New("GITHUB_WRITES_PER_MINUTE must not be negative; 0 turns pacing off")
	case c.MaxQueuedJobs < 0:
		return errors.New("MAX_QUEUED_JOBS must not be negative")
	}
	return nil
}

func (c *Config) checkSink() error {
	if u, err := url.Parse(c.Sink); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("K_SINK must be the Broker's URL; without Knative, use the role standalone")
	}
	return nil
}

// checkEventsAddress keeps unsigned events off the network.
func (c *Config) checkEventsAddress() error {
	host, _, _ := net.SplitHostPort(c.EventsAddress)
	if address, err := netip.ParseAddr(host); host != "localhost" && (err != nil || !address.IsLoopback()) {
		return fmt.Errorf("EVENTS_ADDRESS must be a loopback address with a port, such as 127.0.0.1:8081, not %q", c.EventsAddress)
	}
	return nil
}
