package github

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// account holds what this process knows about one credential, across versions of its Secret.
type account struct {
	name    string
	options Options

	secret  Cache[loaded]
	current atomic.Pointer[connection]
	slots   chan struct{}
	paces   map[Endpoint]*pace
	limits  limits

	mu       sync.Mutex
	refusals map[string]recentRefusal
	quota    Quota
}

// loaded is a usable Secret, or what is wrong with it.
type loaded struct {
	client *connection
	fault  error
}

type recentRefusal struct {
	err     error
	version string
	until   time.Time
}

func newCredentialState(name string, options Options) *account {
	a := &account{
		name: name, options: options,
		slots:    make(chan struct{}, maxInFlight),
		refusals: map[string]recentRefusal{},
		paces: map[Endpoint]*pace{
			Reading: {}, Registering: {configured: options.WritesPerMinute}, Removing: {configured: options.WritesPerMinute},
		},
	}
	a.secret.Clock, a.limits.stored.Clock = options.Clock, options.Clock
	return a
}

func (a *account) load(ctx context.Context, maxAge time.Duration) (*connection, error) {
	result, err := a.secret.Get(ctx, a.name, maxAge, a.readSecret)
	if result.fault != nil && maxAge > faultLifetime {
		result, err = a.secret.Get(ctx, a.name, faultLifetime, a.readSecret)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", a.name, err)
	}
	return result.client, result.fault
}

func (a *account) readSecret(ctx context.Context) (loaded, error) {
	if len(validation.IsDNS1123Subdomain(a.name)) > 0 {
		return loaded{fault: Refusal(CredentialMissing, "%q is not the name of a Secret.", a.name).
			WithFix("Correct github.credentials.")}, nil
	}
	secret, err := &corev1.Secret{Data: a.options.only}, error(nil)
	if a.options.only == nil {
		secret, err = a.options.Kube.Secrets(a.options.Namespace).Get(ctx, a.name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return loaded{fault: Refusal(CredentialMissing, "Secret %s does not exist in namespace %s.", a.name, a.options.Namespace).
			WithFix("Create it there with %s or an App's keys.", keyToken)}, nil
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
	fresh, err := newConnection(content, secret.ResourceVersion, a.options.Wrap)
	if err != nil {
		return loaded{}, err
	}
	if old := a.current.Swap(fresh); old != nil {
		old.connections.CloseIdleConnections()
	}
	return loaded{client: fresh}, nil
}

// waitUntil turns the end of a wait, if there is one, into an error.
func (a *account) waitUntil(until time.Time) error {
	if until.IsZero() {
		return nil
	}
	return &WaitError{Credential: a.name, Until: until}
}
