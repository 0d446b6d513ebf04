package world

import (
	"slices"
	"time"

	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
)

// Role is what `startline serve` takes.
type Role string

// The roles.
const (
	Source     Role = "source"
	Listen     Role = "listen"
	Score      Role = "score"
	Provision  Role = "provision"
	Reap       Role = "reap"
	Sweep      Role = "sweep"
	All        Role = "all"
	Standalone Role = "standalone"
	Exporter   Role = "exporter"
)

// Topology is how the functions are packed into services.
type Topology int

// The topologies.
const (
	// FiveServices runs source, listen, score, provision, reap and sweep behind the Broker.
	FiveServices Topology = iota
	// AllInOne runs source, listen and the role all behind the Broker.
	AllInOne
	// StandaloneOnly runs the role standalone, and no Broker.
	StandaloneOnly
)

// Options configures an install. The zero value is five services in this process, one replica each.
type Options struct {
	Topology Topology
	// Replicas overrides the number of replicas by role. It may add Exporter, or leave a role at 0.
	Replicas map[Role]int
	// Cold roles are started for each event, and stopped after it.
	Cold []Role
	// ExtraNamespaces is the number of runner namespaces beyond the first.
	ExtraNamespaces int
	// WritesPerMinute turns pacing on. The product's own default is 180.
	WritesPerMinute int
	// Env is added to every service's environment. In this process only Start sees it: use Configure.
	Env map[string]string
	// Configure changes the configuration of a service in this process, each time that one starts.
	Configure func(Role, *runtime.Config)

	// Processes runs each replica as a process of ./cmd/startline. They follow the real clock, and
	// Advance and Intercept do not reach them.
	Processes bool
	// Binary is a program to run instead of building one. It implies Processes.
	Binary string

	// ControlPlane replaces the one that the tests share. See PrivateControlPlane.
	ControlPlane *controlplane.ControlPlane
	// GitHub configures the simulated GitHub, apart from its clock.
	GitHub simgithub.Options
	// NodesOff leaves pods untouched, and watches none, until Nodes.Start.
	NodesOff bool
	// MonitorOff spares a benchmark the monitor's watches. Its Report then has no peaks and no Runners.
	MonitorOff bool
	// PingEvery sweeps this often, in real time. By default nothing sweeps unless it is asked to.
	PingEvery time.Duration
	// Seed makes the Broker's random faults repeatable.
	Seed uint64
	// DiscardEventData keeps events' data out of the Broker's log, for long runs.
	DiscardEventData bool

	// DefaultNamespaces installs into startline and startline-runners, as the manifests do.
	DefaultNamespaces bool
	// WebhookAddress and BrokerAddress default to free loopback ports.
	WebhookAddress, BrokerAddress string
	// ExporterAddress is where an exporter that runs as a process listens; by default, on a free port.
	ExporterAddress string
	// GitHubURL is where the caller serves GitHub.Handler, if not on the simulator's own port.
	GitHubURL string
	// NoWebhook gives GitHub no hook, and the install no source and no webhook secret.
	NoWebhook bool
	// WebhookSecret defaults to a random one.
	WebhookSecret string
}

// replicas returns how many of each role run all the time.
func (o Options) replicas() map[Role]int {
	counts := map[Role]int{}
	roles := map[Topology][]Role{
		FiveServices:   {Source, Listen, Score, Provision, Reap, Sweep},
		AllInOne:       {Source, Listen, All},
		StandaloneOnly: {Standalone},
	}
	for _, role := range roles[o.Topology] {
		counts[role] = 1
	}
	if o.NoWebhook {
		delete(counts, Source)
	}
	for role, count := range o.Replicas {
		counts[role] = count
	}
	for role := range counts {
		if slices.Contains(o.Cold, role) {
			counts[role] = 0
		}
	}
	return counts
}

// serving returns the role that does the work of one of the five services.
func (o Options) serving(role Role) Role {
	switch {
	case role == Exporter:
		return role
	case o.Topology == StandaloneOnly:
		return Standalone
	case o.Topology == AllInOne && role != Source && role != Listen:
		return All
	default:
		return role
	}
}
