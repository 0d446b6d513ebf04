package rest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/github"
	"startline.dev/startline/test/kubetest"
)

// The documented keys of a credential's Secret, and limits of package rest.
const (
	keyToken        = "github_token"
	keyApp          = "github_app_id"
	keyInstallation = "github_app_installation_id"
	keyPrivateKey   = "github_app_private_key"
	keyURL          = "github_url"
	keyNamespaces   = "namespaces"
	keyCA           = "ca.crt"

	secretLifetime     = 5 * time.Second
	refusalLifetime    = 30 * time.Second
	longestWait        = 65 * time.Minute
	maxInFlight        = 64
	registrationBucket = "actions_runner_registration"
)

var namespaces atomic.Int64

func TestMain(m *testing.M) { kubetest.Main(m) }

var appKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

func appKeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())}))
}

func appKeys(issuer string) map[string]string {
	return map[string]string{keyApp: issuer, keyInstallation: "7", keyPrivateKey: appKeyPEM()}
}

// fixture is a system namespace, and a GitHub whose answers the test scripts.
type fixture struct {
	*testing.T
	namespace string
	clock     *clocktesting.FakeClock
	url       string

	mu     sync.Mutex
	answer http.HandlerFunc
	calls  []string
}

func newFixture(t *testing.T) *fixture {
	kubetest.Start(t)
	f := &fixture{
		T: t, namespace: fmt.Sprint("system-", namespaces.Add(1)),
		clock: clocktesting.NewFakeClock(time.Now().Truncate(time.Second)), answer: agreeable,
	}
	f.must(kubetest.Plane.CreateNamespace(t.Context(), f.namespace))
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	f.calls = append(f.calls, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/api/v3/"))
	answer := f.answer
	f.mu.Unlock()
	answer(w, r)
}

func agreeable(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/access_tokens"):
		respond(w, http.StatusCreated, `{"token": "installation", "expires_at": "2999-01-01T00:00:00Z"}`)
	case r.Method == http.MethodPost:
		respond(w, http.StatusCreated, `{"runner": {"id": 42}, "encoded_jit_config": "config"}`)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	default:
		respond(w, http.StatusOK, `{}`)
	}
}

// respond takes headers as pairs of name and value.
func respond(w http.ResponseWriter, status int, body string, headers ...string) {
	for i := 0; i < len(headers); i += 2 {
		w.Header().Set(headers[i], headers[i+1])
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func always(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { respond(w, status, body, headers...) }
}

func bearerOf(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (f *fixture) script(answer http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

// drain gives the calls since the last time.
func (f *fixture) drain() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := f.calls
	f.calls = nil
	return calls
}

func (f *fixture) wantCalls(want int) {
	f.Helper()
	if calls := f.drain(); len(calls) != want {
		f.Fatalf("GitHub got %d calls, want %d: %v", len(calls), want, calls)
	}
}

// clients stands for a process that has just started.
func (f *fixture) clients(writesPerMinute int) *Clients {
	return New(github.New(github.Options{Kube: kubetest.Client, Namespace: f.namespace, Clock: f.clock, WritesPerMinute: writesPerMinute}))
}

func (f *fixture) token(name, token string) { f.secret(name, map[string]string{keyToken: token}) }

func (f *fixture) secret(name string, data map[string]string) {
	f.Helper()
	if _, set := data[keyURL]; !set {
		data[keyURL] = f.url
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	if _, err := kubetest.Client.Secrets(f.namespace).Update(f.Context(), secret, metav1.UpdateOptions{}); err != nil {
		_, err = kubetest.Client.Secrets(f.namespace).Create(f.Context(), secret, metav1.CreateOptions{})
		f.must(err)
	}
}

func (f *fixture) pool(credentials ...string) *v1alpha1.RunnerPool {
	return &v1alpha1.RunnerPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: "runners", Name: "linux", UID: "abcde", Generation: 1},
		Spec:       v1alpha1.RunnerPoolSpec{GitHub: v1alpha1.GitHubSpec{URL: f.url + "/acme", Credentials: credentials}},
	}
}

func (f *fixture) register(clients *Clients, pool *v1alpha1.RunnerPool) error {
	_, err := clients.Register(f.Context(), pool, "linux-abcde-1")
	return err
}

func (f *fixture) budget(clients *Clients, pool *v1alpha1.RunnerPool) error {
	_, err := clients.Budget(f.Context(), github.TargetOf(pool))
	return err
}

// burst registers at once, and counts the successes.
func (f *fixture) burst(clients *Clients, pool *v1alpha1.RunnerPool, count int) int {
	var group sync.WaitGroup
	var made atomic.Int64
	for range count {
		group.Go(func() {
			if f.register(clients, pool) == nil {
				made.Add(1)
			}
		})
	}
	group.Wait()
	return int(made.Load())
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantReason(err error, reason string) {
	f.Helper()
	if refused := github.Refused(err); refused == nil || refused.Reason != reason {
		f.Fatalf("got %v, want %s", err, reason)
	}
}

func (f *fixture) wantWait(err error, limited bool, wait time.Duration) {
	f.Helper()
	got, ok := errors.AsType[*github.WaitError](err)
	if !ok || got.Limited != limited || got.Until.Sub(f.clock.Now()) != wait {
		f.Fatalf("got %v at %s, want a wait of %s with Limited %t", err, f.clock.Now().UTC(), wait, limited)
	}
}
