package world

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simbroker"
	"startline.dev/startline/test/simclock"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
)

// DefaultCredential names the Secret that every install starts with. It holds Install.Token.
const DefaultCredential = "github"

// Install is startline and everything around it, in namespaces of its own. Programs use it
// directly; tests use it through World.
type Install struct {
	// SystemNamespace holds the credentials and the WorkflowJobs.
	SystemNamespace string
	// Namespace is the first of RunnerNamespaces.
	Namespace        string
	RunnerNamespaces []string

	ControlPlane *controlplane.ControlPlane
	// Kube has every right, reads from the API server, and knows the built-in types and startline's.
	Kube client.Client
	// Kubeconfig is a file with the same rights, whose default namespace is Namespace.
	Kubeconfig string

	Clock  *simclock.Clock
	GitHub *simgithub.Server
	Nodes  *simnodes.Nodes
	// Broker is nil in the topology StandaloneOnly.
	Broker   *simbroker.Broker
	Services *Services
	Monitor  *Monitor

	// GitHubURL is the simulated GitHub's address, and Token works there.
	GitHubURL, Token string
	// WebhookURL is the public address, which spreads requests over the replicas that take webhooks.
	WebhookURL, WebhookSecret string

	options Options
	root    string
	dir     string
	undo    []func()
}

// Start installs startline on options.ControlPlane, and returns when it is ready for webhooks.
func Start(ctx context.Context, options Options) (*Install, error) {
	if options.ControlPlane == nil {
		return nil, errors.New("an install needs Options.ControlPlane")
	}
	i := &Install{
		ControlPlane:  options.ControlPlane,
		Clock:         simclock.New(),
		Token:         "ghp_" + rand.Text(),
		WebhookSecret: cmp.Or(options.WebhookSecret, rand.Text()),
		options:       options,
	}
	i.chooseNamespaces()
	for _, step := range []func(context.Context) error{
		i.connect, i.applyRBAC, i.startGitHub, i.startMonitor, i.startNodes, i.startBroker, i.startServices, i.startPings,
	} {
		if err := step(ctx); err != nil {
			i.Stop()
			return nil, err
		}
	}
	return i, nil
}

// Stop ends the services and the simulators, and removes the logs. It leaves the control plane.
func (i *Install) Stop() {
	for _, undo := range slices.Backward(i.undo) {
		undo()
	}
	i.undo = nil
}

func (i *Install) onStop(undo func()) { i.undo = append(i.undo, undo) }

func (i *Install) chooseNamespaces() {
	i.SystemNamespace = shippedSystemNamespace
	if !i.options.DefaultNamespaces {
		i.SystemNamespace += "-" + strings.ToLower(rand.Text()[:6])
	}
	i.Namespace = i.SystemNamespace + "-runners"
	i.RunnerNamespaces = []string{i.Namespace}
	for n := range i.options.ExtraNamespaces {
		i.RunnerNamespaces = append(i.RunnerNamespaces, fmt.Sprintf("%s-%d", i.Namespace, n+2))
	}
}

func (i *Install) connect(context.Context) (err error) {
	if i.root, err = controlplane.RepositoryRoot(); err != nil {
		return err
	}
	if i.dir, err = os.MkdirTemp("", "startline-world-"); err != nil {
		return err
	}
	i.onStop(func() { _ = os.RemoveAll(i.dir) })
	i.Services = newServices(i)

	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return err
	}
	// controller-runtime's own handler of warnings prints a stack trace unless it is given a logger.
	config := rest.CopyConfig(i.ControlPlane.Config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if i.Kube, err = client.New(config, client.Options{Scheme: types}); err != nil {
		return err
	}
	i.Kubeconfig = filepath.Join(i.dir, "kubeconfig")
	return controlplane.WriteKubeconfig(i.Kubeconfig, i.ControlPlane.Config, i.Namespace)
}

func (i *Install) startGitHub(ctx context.Context) error {
	options := i.options.GitHub
	options.Clock = i.Clock
	i.GitHub = simgithub.New(options)
	i.onStop(i.GitHub.Close)
	i.GitHubURL = cmp.Or(i.options.GitHubURL, i.GitHub.URL())
	i.GitHub.SetWebURL(i.GitHubURL)
	i.GitHub.AddToken(i.Token)
	return i.Kube.Create(ctx, i.Credential(DefaultCredential, map[string]string{"github_token": i.Token}))
}

func (i *Install) startMonitor(ctx context.Context) error {
	i.Monitor = newMonitor(i)
	i.Monitor.Protect(i.Token, i.WebhookSecret)
	if i.options.MonitorOff {
		return nil
	}
	stop, err := i.Monitor.watch(ctx)
	i.onStop(stop)
	return err
}

func (i *Install) startNodes(ctx context.Context) error {
	i.Nodes = simnodes.New(simnodes.Config{Client: i.ControlPlane.Client, Namespaces: i.RunnerNamespaces, Clock: i.Clock, Run: i.GitHub.Run, Output: i.GitHub.Output})
	i.onStop(i.Nodes.Stop)
	if i.options.NodesOff {
		return nil
	}
	return i.Nodes.Start(ctx)
}

func (i *Install) startBroker(ctx context.Context) error {
	if i.options.Topology == StandaloneOnly {
		return nil
	}
	manifests, err := i.manifests("eventing")
	if err != nil {
		return err
	}
	i.Broker, err = simbroker.Start(simbroker.Config{
		Manifests: manifests, Subscribers: i.Services, Clock: i.Clock, Address: i.options.BrokerAddress,
		Seed: i.options.Seed, OnEvent: i.Monitor.inspectEvent, DiscardData: i.options.DiscardEventData,
	})
	if err != nil {
		return err
	}
	i.onStop(i.Broker.Stop)
	namespaces := make([]corev1.Namespace, 1+len(i.RunnerNamespaces))
	for n, name := range append([]string{i.SystemNamespace}, i.RunnerNamespaces...) {
		if err := i.Kube.Get(ctx, client.ObjectKey{Name: name}, &namespaces[n]); err != nil {
			return err
		}
	}
	return i.Broker.StartSources(ctx, i.ControlPlane, namespaces)
}

func (i *Install) startServices(ctx context.Context) (err error) {
	i.onStop(i.Services.close)
	if err := i.Services.start(ctx); err != nil {
		return err
	}
	if i.WebhookURL, err = i.Services.listenPublicly(i.options.WebhookAddress); err != nil {
		return err
	}
	if !i.options.NoWebhook {
		i.GitHub.SetWebhook(simgithub.Hook{URL: i.WebhookURL, Secret: i.WebhookSecret})
	}
	return nil
}

func (i *Install) startPings(context.Context) error {
	if i.options.PingEvery <= 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var pings sync.WaitGroup
	pings.Go(func() {
		for simclock.Wait(ctx, clock.RealClock{}, i.options.PingEvery) {
			_ = i.Ping(ctx) // The Broker's log has any failure.
		}
	})
	i.onStop(func() { cancel(); pings.Wait() })
	return nil
}

// Credential returns a credentials Secret for the simulated GitHub, for Kube.Create or Kube.Update.
func (i *Install) Credential(name string, keys map[string]string) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: i.SystemNamespace, Name: name},
		Data:       map[string][]byte{"github_url": []byte(i.GitHubURL)},
	}
	for key, value := range keys {
		secret.Data[key] = []byte(value)
	}
	return secret
}

// NewPool returns a pool for Kube.Create: in Namespace, for the organisation acme, with the default
// credential, and with the labels self-hosted and its name.
func (i *Install) NewPool(name string, changes ...PoolChange) *v1alpha1.RunnerPool {
	pool := &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: i.Namespace, Name: name},
		Spec: v1alpha1.RunnerPoolSpec{
			GitHub: v1alpha1.GitHubSpec{URL: i.GitHubURL + "/" + simgithub.DefaultOrganization, Credentials: []string{DefaultCredential}},
			Labels: []string{"self-hosted", name},
		},
	}
	for _, change := range changes {
		change(pool)
	}
	return pool
}

// PoolChange edits a pool.
type PoolChange = func(*v1alpha1.RunnerPool)

// MinRunners sets spec.minRunners.
func MinRunners(n int32) PoolChange { return func(p *v1alpha1.RunnerPool) { p.Spec.MinRunners = n } }

// MaxRunners sets spec.maxRunners.
func MaxRunners(n int32) PoolChange { return func(p *v1alpha1.RunnerPool) { p.Spec.MaxRunners = &n } }

// ScaleDownDelay sets spec.scaleDownDelay.
func ScaleDownDelay(d time.Duration) PoolChange {
	return func(p *v1alpha1.RunnerPool) { p.Spec.ScaleDownDelay = &metav1.Duration{Duration: d} }
}

// Image replaces the template with one that names only the runner's image.
func Image(image string) PoolChange {
	return func(p *v1alpha1.RunnerPool) {
		p.Spec.Template = &v1alpha1.PodTemplate{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "runner", Image: image}}}}
	}
}

// QueueJobs queues n jobs with the labels self-hosted and pool, and returns their ids. Each runs for
// duration, or with 0 until GitHub.Finish. For anything else use GitHub.Queue.
func (i *Install) QueueJobs(pool string, n int, duration time.Duration) []int64 {
	ids := make([]int64, n)
	for at := range ids {
		ids[at] = i.GitHub.Queue(simgithub.JobSpec{Labels: []string{"self-hosted", pool}, Duration: duration})
	}
	return ids
}

// CountJobs returns the number of jobs in a state at GitHub.
func (i *Install) CountJobs(state simgithub.JobState) int { return i.GitHub.CountJobs(state) }
