package github

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	secretLifetime = 5 * time.Second
	// faultLifetime is shorter, so that a Secret that was just made or mended is seen at once.
	faultLifetime = time.Second
	// refusalLifetime is how long GitHub is spared a call that it has refused, unless the Secret changes.
	refusalLifetime = 30 * time.Second
	// wholeCredential is the subject of a refusal that holds for every call.
	wholeCredential = ""
)

// account is what this process knows about one credential, across versions of its Secret.
type account struct {
	name    string
	options Options

	secret  memo[loaded]
	current atomic.Pointer[client]
	slots   chan struct{}
	paces   map[endpoint]*pace
	limits  limits
	pages   pageCache
	groups  memo[[]Group]
	// selections holds what each group selects, and repositories what each name stands for.
	selections   memo[[]repositoryRef]
	repositories memo[repositoryRef]
	groupWrites  singleflight.Group
	// moved holds the scopes whose calls GitHub redirects.
	moved sync.Map

	mu       sync.Mutex
	refusals map[string]heldRefusal
	quota    Quota
}

// loaded is a usable Secret, or what is wrong with it.
type loaded struct {
	client *client
	fault  error
}

type heldRefusal struct {
	err     error
	version string
	until   time.Time
}

func newAccount(name string, options Options) *account {
	a := &account{
		name: name, options: options,
		slots:    make(chan struct{}, maxInFlight),
		refusals: map[string]heldRefusal{},
		paces: map[endpoint]*pace{
			reading: {}, registering: {configured: options.WritesPerMinute}, removing: {configured: options.WritesPerMinute},
		},
	}
	a.secret.clock, a.groups.clock, a.limits.stored.clock = options.Clock, options.Clock, options.Clock
	a.selections.clock, a.repositories.clock = options.Clock, options.Clock
	return a
}

func (a *account) load(ctx context.Context, maxAge time.Duration) (*client, error) {
	result, err := a.secret.get(ctx, a.name, maxAge, a.readSecret)
	if result.fault != nil && maxAge > faultLifetime {
		result, err = a.secret.get(ctx, a.name, faultLifetime, a.readSecret)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", a.name, err)
	}
	return result.client, result.fault
}

func (a *account) readSecret(ctx context.Context) (loaded, error) {
	if len(validation.IsDNS1123Subdomain(a.name)) > 0 {
		return loaded{fault: refusal(CredentialMissing, "%q is not the name of a Secret. Correct github.credentials.", a.name)}, nil
	}
	secret, err := a.options.Kube.Secrets(a.options.Namespace).Get(ctx, a.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return loaded{fault: refusal(CredentialMissing, "Secret %s does not exist in namespace %s. Create it there with %s or an App's keys.",
			a.name, a.options.Namespace, keyToken)}, nil
	}
	if err != nil {
		return loaded{}, err
	}
	if current := a.current.Load(); current != nil && current.version == secret.ResourceVersion {
		return loaded{client: current}, nil
	}
	content, fault := parseCredential(a.name, secret.Data)
	if fault != nil {
		return loaded{fault: fault}, nil
	}
	fresh, err := newClient(content, secret.ResourceVersion, a.options.Wrap)
	if err != nil {
		return loaded{}, err
	}
	if old := a.current.Swap(fresh); old != nil {
		old.connections.CloseIdleConnections()
	}
	return loaded{client: fresh}, nil
}

// hold remembers for a while that GitHub refused this version of the Secret something.
func (a *account) hold(subject, version string, err error) {
	now := a.options.Clock.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.refusals, func(_ string, held heldRefusal) bool { return !now.Before(held.until) })
	if held, ok := a.refusals[subject]; !ok || held.version != version {
		a.refusals[subject] = heldRefusal{err: err, version: version, until: now.Add(refusalLifetime)}
	}
}

func (a *account) held(subject, version string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if held := a.refusals[subject]; held.version == version && a.options.Clock.Now().Before(held.until) {
		return held.err
	}
	return nil
}

// paced turns the end of a wait, if there is one, into an error.
func (a *account) paced(until time.Time) error {
	if until.IsZero() {
		return nil
	}
	return &WaitError{Credential: a.name, Until: until}
}
