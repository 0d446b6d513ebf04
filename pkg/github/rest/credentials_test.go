package rest

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/golang-jwt/jwt/v4"

	"startline.dev/startline/pkg/github"
	"startline.dev/startline/test/kubetest"
)

func TestAnUnusableCredentialIsNeverSent(t *testing.T) {
	f := newFixture(t)
	f.secret("elsewhere", map[string]string{keyToken: "t", keyURL: "http://127.0.0.1:1"})
	f.secret("reserved", map[string]string{keyToken: "t", keyNamespaces: "others"})
	f.token("good", "t")
	clients := f.clients(0)
	for name, reason := range map[string]string{
		"absent": github.CredentialMissing, "../good": github.CredentialMissing, "elsewhere": github.HostMismatch, "reserved": github.NamespaceNotAllowed,
	} {
		f.wantReason(clients.Usable(t.Context(), github.TargetOf(f.pool(name))), reason)
		f.wantReason(f.register(clients, f.pool(name)), reason)
		f.must(clients.Usable(t.Context(), github.TargetOf(f.pool(name, "good"))))
	}
	f.wantReason(f.register(clients, f.pool()), github.CredentialMissing)
	f.wantCalls(0)
	f.token("absent", "t")
	f.clock.Step(faultLifetime)
	f.must(f.register(clients, f.pool("absent")))
}

func TestARevokedTokenCostsOneCallAndARotatedOneWorksAtOnce(t *testing.T) {
	f := newFixture(t)
	accept := func(token string) {
		f.script(func(w http.ResponseWriter, r *http.Request) {
			if bearerOf(r) == token {
				agreeable(w, r)
			} else {
				respond(w, http.StatusUnauthorized, `{"message": "Bad credentials"}`)
			}
		})
	}
	clients, pool := f.clients(0), f.pool("github")
	f.token("github", "first")
	f.must(f.register(clients, pool))
	f.token("github", "second")
	accept("second")
	f.must(f.register(clients, pool))
	f.wantCalls(3)

	accept("third")
	for range 5 {
		f.wantReason(f.register(clients, pool), github.CredentialRejected)
	}
	f.wantReason(f.budget(clients, pool), github.CredentialRejected)
	f.wantCalls(1)
	f.token("github", "third")
	f.clock.Step(faultLifetime)
	f.must(f.register(clients, pool))
}

func TestAnAppSharesOneTokenAndRenewsItOnA401(t *testing.T) {
	for _, issuer := range []string{"12345", "Iv23liClientID"} {
		f := newFixture(t)
		f.secret("app", appKeys(issuer))
		var minted, valid atomic.Int64
		valid.Store(1)
		f.script(func(w http.ResponseWriter, r *http.Request) {
			var claims jwt.RegisteredClaims
			_, err := jwt.ParseWithClaims(bearerOf(r), &claims, func(*jwt.Token) (any, error) { return &appKey().PublicKey, nil })
			switch {
			case r.URL.Path == "/api/v3/app/installations/7/access_tokens" && err == nil && claims.Issuer == issuer:
				respond(w, http.StatusCreated, fmt.Sprintf(`{"token": "%d", "expires_at": "2999-01-01T00:00:00Z"}`, minted.Add(1)))
			case bearerOf(r) == fmt.Sprint(valid.Load()):
				agreeable(w, r)
			default:
				respond(w, http.StatusUnauthorized, `{}`)
			}
		})
		clients := f.clients(0)
		for round := range int64(2) {
			valid.Store(round + 1)
			if made := f.burst(clients, f.pool("app"), 20); made != 20 || minted.Load() != round+1 {
				t.Fatalf("issuer %s, round %d: %d runners with %d tokens", issuer, round, made, minted.Load())
			}
		}
		f.script(always(http.StatusNotFound, `{}`))
		f.wantReason(f.register(f.clients(0), f.pool("app")), github.CredentialRejected)
		f.script(always(http.StatusBadGateway, ``))
		if err := f.register(f.clients(0), f.pool("app")); err == nil || github.Skippable(err) {
			t.Errorf("a 502 for a token gave %v, want a passing fault", err)
		}
	}
}

// inMemory answers without any network, whatever the host.
type inMemory struct{ urls *[]string }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	*m.urls = append(*m.urls, r.URL.String())
	recorder := httptest.NewRecorder()
	agreeable(recorder, r)
	return recorder.Result(), nil
}

func TestEachKindOfHostHasItsOwnAPI(t *testing.T) {
	f := newFixture(t)
	for web, api := range map[string]string{
		"https://github.com":      "https://api.github.com/",
		"https://git.example.com": "https://git.example.com/api/v3/",
		"https://acme.ghe.com":    "https://api.acme.ghe.com/",
	} {
		for path, scope := range map[string]string{"/acme": "orgs/acme", "/acme/web": "repos/acme/web", "/enterprises/big": "enterprises/big"} {
			keys := appKeys("1")
			keys[keyURL] = web
			f.secret("app", keys)
			var urls []string
			clients := New(github.New(github.Options{Kube: kubetest.Client, Namespace: f.namespace, Wrap: func(http.RoundTripper) http.RoundTripper { return inMemory{&urls} }}))
			pool := f.pool("app")
			pool.Spec.GitHub.URL = web + path
			f.must(f.register(clients, pool))
			if want := []string{api + "app/installations/7/access_tokens", api + scope + "/actions/runners/generate-jitconfig"}; !slices.Equal(urls, want) {
				t.Errorf("called %v, want %v", urls, want)
			}
		}
	}
}

func TestRedirectsAndLinksStayOnTheHost(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	f.token("github", "t")
	clients, target := f.clients(0), github.TargetOf(f.pool("github"))

	f.script(always(http.StatusTemporaryRedirect, ``, "Location", other.url+"/stolen"))
	if err := f.register(clients, f.pool("github")); err == nil {
		t.Error("a redirect to another host worked")
	}
	f.script(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") == "" {
			w.Header().Set("Link", "<"+other.url+`/stolen?page=2>; rel="next"`)
		}
		agreeable(w, r)
	})
	f.drain()
	_, err := clients.Remove(t.Context(), target, "linux-abcde-1", 0)
	f.must(err)
	f.wantCalls(2)
	other.wantCalls(0)

	for status, want := range map[int]github.Removal{http.StatusTemporaryRedirect: github.Removed, http.StatusMovedPermanently: 0} {
		f.script(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/renamed" {
				agreeable(w, r)
			} else {
				respond(w, status, ``, "Location", "/renamed")
			}
		})
		if got, err := clients.Remove(t.Context(), target, "", 1); got != want {
			t.Errorf("a %d gave %v, %v; want %v", status, got, err, want)
		}
	}
}

func TestAPrivateCAIsTrustedOnlyWithItsKey(t *testing.T) {
	f := newFixture(t)
	server := httptest.NewUnstartedServer(f)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f.url = server.URL
	f.token("without", "t")
	f.secret("with", map[string]string{keyToken: "t", keyCA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	clients := f.clients(0)
	f.must(f.register(clients, f.pool("with")))
	f.wantReason(f.register(clients, f.pool("without")), github.CertificateUntrusted)
}
