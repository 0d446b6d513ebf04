package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Config is a service's settings, which come from the environment. An empty variable counts as unset.
type Config struct {
	Role             string   `envconfig:"ROLE" default:"all" desc:"The role of an image built by kn func. startline serve takes the role as an argument instead."`
	ListenAddress    string   `envconfig:"LISTEN_ADDRESS" default:":8080" desc:"Where the service listens."`
	Sink             string   `envconfig:"K_SINK" desc:"The Broker's URL. Required by every role but standalone and exporter."`
	Kubeconfig       string   `envconfig:"KUBECONFIG" desc:"A kubeconfig file, or several as for kubectl. Without it, the pod's service account."`
	SystemNamespace  string   `envconfig:"SYSTEM_NAMESPACE" default:"startline" desc:"Holds the services, the credentials and the WorkflowJobs."`
	RunnerNamespaces []string `envconfig:"RUNNER_NAMESPACE" default:"startline-runners" desc:"Where pools live, comma-separated."`
	WebhookSecret    string   `envconfig:"GITHUB_WEBHOOK_SECRET" desc:"One or more webhook secrets, one a line. Without one, every webhook is refused."`
	WebhookOptional  bool     `envconfig:"GITHUB_WEBHOOK_OPTIONAL" default:"false" desc:"Lets source start with no webhook secret, as standalone always does. The manifests set it."`
	WritesPerMinute  int      `envconfig:"GITHUB_WRITES_PER_MINUTE" default:"180" desc:"Writes to GitHub per credential and endpoint. 0 turns pacing off."`
	MaxQueuedJobs    int      `envconfig:"MAX_QUEUED_JOBS" default:"50000" desc:"Past this many queued jobs, score answers 503 to new ones."`
	EventsAddress    string   `envconfig:"EVENTS_ADDRESS" default:"127.0.0.1:0" desc:"standalone: the loopback address that takes CloudEvents. Port 0 picks a free one, and logs it."`
	MetricsAddress   string   `envconfig:"METRICS_ADDRESS" desc:"standalone: where /metrics is served. Without it, nowhere."`
	LogLevel         string   `envconfig:"LOG_LEVEL" default:"info" desc:"debug, info, warn or error."`
}

// readConfig reads the environment, and the given variables in its place where there are any.
func readConfig(variables map[string]string) (config Config, err error) {
	// envconfig fills a copy of the struct that is all strings, since it would refuse a blank or padded number.
	fields := slices.Collect(reflect.TypeFor[Config]().Fields())
	for i := range fields {
		fields[i].Type = reflect.TypeFor[string]()
	}
	environment := reflect.New(reflect.StructOf(fields))
	if err := envconfig.Process("", environment.Interface()); err != nil {
		return config, err
	}
	for i, field := range fields {
		name := field.Tag.Get("envconfig")
		// A value from a file or a YAML block ends in a newline.
		text := cmp.Or(strings.TrimSpace(cmp.Or(variables[name], environment.Elem().Field(i).String())), field.Tag.Get("default"))
		switch value := reflect.ValueOf(&config).Elem().Field(i).Addr().Interface().(type) {
		case *string:
			*value = text
		case *[]string:
			*value = strings.Split(text, ",")
		case *bool:
			if *value, err = strconv.ParseBool(text); err != nil {
				return config, fmt.Errorf("%s must be true or false, not %q", name, text)
			}
		case *int:
			if *value, err = strconv.Atoi(text); err != nil {
				return config, fmt.Errorf("%s must be a whole number, not %q", name, text)
			}
		}
	}
	return config, nil
}

// ballast is never touched, so it takes no memory. It counts as live heap, without which a function
// that is tiny at rest would spend a fifth of a burst on collections.
var ballast []byte

// tuneMemory gives GOGC and GOMEMLIMIT their defaults: a heap that grows by half, within the container's limit.
func tuneMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
		ballast = make([]byte, 16<<20)
		goruntime.KeepAlive(ballast)
	}
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // Outside a container there is no limit.
	if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 9)
	}
}

// tidy forgives spaces, repeats and trailing commas, and refuses what no role can use.
func (c *Config) tidy() error {
	c.RunnerNamespaces = strings.Fields(strings.Join(c.RunnerNamespaces, " "))
	slices.Sort(c.RunnerNamespaces)
	c.RunnerNamespaces = slices.Compact(c.RunnerNamespaces)
	c.MaxQueuedJobs = cmp.Or(c.MaxQueuedJobs, 50_000)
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
