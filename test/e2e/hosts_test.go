package e2e_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/child"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

// githubSite is one of several GitHubs. Its pool has a namespace of its own, whose nodes connect to it.
type githubSite struct {
	*simgithub.Server
	web, apiHost, apiPath string
	pool                  string
}

func (s *githubSite) open(t *testing.T, w *world.World, namespace string) {
	t.Helper()
	s.Server, s.pool = simgithub.New(simgithub.Options{Clock: w.Clock}), namespace+"/linux"
	t.Cleanup(s.Close)
	s.SetWebURL(s.web)
	s.SetWebhook(simgithub.Hook{URL: w.WebhookURL, Secret: w.WebhookSecret})
	nodes := simnodes.New(simnodes.Config{Client: w.ControlPlane.Client, Namespaces: []string{namespace}, Clock: w.Clock, Run: s.Run})
	t.Cleanup(nodes.Stop)
	w.Must(nodes.Start(t.Context()))

	keys := companyAppKeys(s.AddApp(simgithub.App{PrivateKey: simgithub.NewPrivateKey()}))
	keys["github_url"] = s.web
	if s.web == "https://github.com" {
		keys["github_url"] = "" // The default.
	}
	w.SetCredential(s.apiHost, keys)
}

// serveSitesLocally sends each site's calls to its simulator, and refuses any other call that is not for loopback.
func serveSitesLocally(t *testing.T, sites []*githubSite) world.Interceptor {
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if net.ParseIP(request.URL.Hostname()).IsLoopback() {
			return next.RoundTrip(request)
		}
		for _, site := range sites {
			if request.URL.Scheme == "https" && request.URL.Host == site.apiHost {
				local := request.Clone(request.Context())
				local.Host, local.URL.Scheme, local.URL.Host = site.apiHost, "http", strings.TrimPrefix(site.URL(), "http://")
				return next.RoundTrip(local)
			}
		}
		t.Errorf("%s is no site's API", request.URL)
		return nil, fmt.Errorf("%s is outside the test", request.URL.Host)
	}
}

func TestEachKindOfHostIsCalledAtItsOwnAPI(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{ExtraNamespaces: 2, NodesOff: true})
	sites := []*githubSite{
		{web: "https://github.com", apiHost: "api.github.com"},
		{web: "https://git.example.com", apiHost: "git.example.com", apiPath: "/api/v3"},
		{web: "https://acme.ghe.com", apiHost: "api.acme.ghe.com"},
	}
	for i, site := range sites {
		site.open(t, w, w.RunnerNamespaces[i])
	}
	for _, role := range w.Services.Roles() {
		w.Services.Intercept(role, serveSitesLocally(t, sites))
	}

	// Every site has the same organisation, labels and job ids. The second job's webhook is lost.
	for _, site := range sites {
		w.CreatePool(site.pool, registeredAt(site.web+"/acme", site.apiHost))
		awaitServedBy(t, w, site.Server, site.Queue(simgithub.JobSpec{Labels: []string{"linux"}}), site.pool)
		site.FilterDeliveries(func(d simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Drop: d.Action == "queued"} })
		site.Queue(simgithub.JobSpec{Labels: []string{"linux"}})
	}
	w.Pass(time.Minute)
	for _, site := range sites {
		awaitServedBy(t, w, site.Server, site.Jobs()[1].ID, site.pool)
		site.FinishAll()
	}
	w.AwaitClean()
	w.ExpectRunners(6)

	for _, site := range sites {
		calls := site.Calls()
		for _, call := range calls {
			if strings.HasPrefix(call.Path, "/api/v3/") != (site.apiPath != "") || call.Status == http.StatusUnauthorized {
				t.Errorf("%s answered %s with %d", site.apiHost, call.Path, call.Status)
			}
		}
		if !slices.ContainsFunc(calls, func(c simgithub.Call) bool { return strings.HasPrefix(c.Path, site.apiPath+"/app/installations/") }) {
			t.Errorf("%s got no token request", site.apiHost)
		}
		if left, killed := site.Runners(), slices.ContainsFunc(site.Jobs(), func(j simgithub.Job) bool { return j.Killed }); len(left) > 0 || killed {
			t.Errorf("%s has the registrations %v; a job was killed: %t", site.web, left, killed)
		}
	}
}

// companyHost is a name that never resolves: only the test's proxy knows where it is.
const companyHost = "git.company.invalid"

// serveWithPrivateCA serves the world's GitHub over TLS on loopback, and returns the CA that it takes to trust it.
func serveWithPrivateCA(t *testing.T, w *world.World) (server *httptest.Server, ca string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	w.Must(err)
	template := &x509.Certificate{
		DNSNames: []string{companyHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "Company CA"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	w.Must(err)
	mux := http.NewServeMux()
	mux.Handle("/api/", w.GitHub.Handler())
	mux.Handle("/", w.GitHub.ActionsHandler())
	server = httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

func expectContainerEnv(t *testing.T, container corev1.Container, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, variable := range container.Env {
		got[variable.Name] = variable.Value
	}
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s has %s=%q, want %q", container.Name, name, got[name], value)
		}
	}
}

func TestAPrivateCAIsTrustedOnceTheCredentialHoldsIt(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	server, ca := serveWithPrivateCA(t, w)
	w.GitHub.SetWebURL(server.URL)
	keys := companyAppKeys(w.GitHub.AddApp(simgithub.App{}))
	keys["github_url"] = server.URL
	w.SetCredential("company", keys)
	w.Must(w.Kube.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "company-ca"}, Data: map[string]string{"ca.crt": ca},
	}))
	w.CreatePool("linux", registeredAt(server.URL+"/acme", "company"), func(p *v1alpha1.RunnerPool) {
		p.Spec.CABundle = &v1alpha1.ConfigMapKey{Name: "company-ca", Key: "ca.crt"}
	})
	job := w.QueueJobs("linux", 1, 0)[0]
	awaitPoolRefused(w, "linux", "CertificateUntrusted", "ca.crt")
	if calls := w.GitHub.Calls(); len(calls) > 0 {
		t.Errorf("a server that is not trusted got %d calls", len(calls))
	}

	keys["ca.crt"] = strings.ReplaceAll(ca, "\n", "\r\n")
	w.SetCredential("company", keys)
	w.Pass(time.Minute)
	awaitServedBy(t, w, w.GitHub, job, "linux")
	runner := w.AwaitPods(1)[0].Spec.Containers[0]
	expectContainerEnv(t, runner, map[string]string{"NODE_EXTRA_CA_CERTS": runner.VolumeMounts[0].MountPath, "RUNNER_UPDATE_CA_CERTS": "1"})
	w.GitHub.Finish(job)
	w.AwaitClean()
}

// tunnelOnlyTo is a proxy that connects companyHost to a loopback address, and holds any other request against the test.
func tunnelOnlyTo(t *testing.T, address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != companyHost+":443" {
			t.Errorf("the proxy was asked for %s %s", r.Method, r.Host)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = server.Close() }()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		var replies sync.WaitGroup
		replies.Go(func() { _, _ = io.Copy(client, server); _ = client.Close() })
		_, _ = io.Copy(server, client)
		_ = server.Close()
		replies.Wait()
	}
}

// A proxy is read from the environment once per process, so the services run as processes.
func TestGitHubIsReachedThroughAProxyAndTheClusterIsNot(t *testing.T) {
	t.Parallel()
	// Go never uses a proxy for "localhost" or 127.0.0.1, but to that rule LOCALHOST is a name like any other.
	disguise := strings.NewReplacer("127.0.0.1", "LOCALHOST").Replace
	broker, err := child.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewUnstartedServer(nil)
	t.Cleanup(proxy.Close)
	proxyURL, kubeconfig := "http://"+proxy.Listener.Addr().String(), filepath.Join(t.TempDir(), "kubeconfig")
	_, apiPort, _ := strings.Cut(strings.TrimPrefix(world.SharedControlPlane(t).Config.Host, "https://"), ":")
	// The Broker is left off the list: it is never behind a proxy.
	noProxy := "localhost:" + strings.TrimSuffix(apiPort, "/") + ",.svc"
	w := world.New(t, world.Options{
		Topology: world.AllInOne, Processes: true, Replicas: map[world.Role]int{world.All: 0, world.Listen: 0},
		GitHubURL: "https://" + companyHost, BrokerAddress: broker,
		Env: map[string]string{
			"HTTP_PROXY": proxyURL, "HTTPS_PROXY": proxyURL, "NO_PROXY": noProxy, "K_SINK": disguise("http://" + broker), "KUBECONFIG": kubeconfig,
		},
	})
	server, ca := serveWithPrivateCA(t, w)
	proxy.Config.Handler = tunnelOnlyTo(t, server.Listener.Addr().String())
	proxy.Start()
	// Both services read this file, so it has the rights of both.
	config, err := w.ControlPlane.ServiceAccountConfig(t.Context(), w.SystemNamespace, "startline-standalone")
	w.Must(err)
	config.Host = disguise(config.Host)
	w.Must(controlplane.WriteKubeconfig(kubeconfig, config, w.SystemNamespace))
	w.Must(w.Services.Add(t.Context(), world.All))

	keys := companyAppKeys(w.GitHub.AddApp(simgithub.App{}))
	keys["ca.crt"] = ca
	w.SetCredential(world.DefaultCredential, keys)
	w.CreatePool("linux", func(p *v1alpha1.RunnerPool) { p.Spec.ContainerMode = v1alpha1.ContainerModeDind })
	awaitServedBy(t, w, w.GitHub, w.QueueJobs("linux", 1, 0)[0], "linux")

	pod := w.AwaitPods(1)[0]
	for _, container := range []corev1.Container{pod.Spec.Containers[0], pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1]} {
		expectContainerEnv(t, container, map[string]string{
			"http_proxy": proxyURL, "https_proxy": proxyURL, "no_proxy": noProxy,
			"HTTP_PROXY": proxyURL, "HTTPS_PROXY": proxyURL, "NO_PROXY": noProxy,
		})
	}

	w.GitHub.SetActionsURL("https://" + companyHost)
	w.Must(w.Services.Add(t.Context(), world.Listen))
	w.CreatePool("set", world.ScaleSet())
	awaitServedBy(t, w, w.GitHub, w.QueueJobs("set", 1, 0)[0], "set")
	w.GitHub.FinishAll()
	w.AwaitClean()
}
