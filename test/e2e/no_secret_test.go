package e2e_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	function "startline.dev/startline"
	"startline.dev/startline/pkg/runtime"
	"startline.dev/startline/test/child"
	"startline.dev/startline/test/world"
)

func TestWithNoSecretAnInstallRunsAndAcceptsNoWebhook(t *testing.T) {
	t.Parallel()
	w := world.New(t, world.Options{})
	for role, optional := range map[string]bool{"source": true, "standalone": false} {
		address, err := child.FreeAddress()
		w.Must(err)
		f, err := function.ForRole(role, runtime.WithConfig(runtime.Config{
			ListenAddress: address, Sink: w.Broker.URL(), Kubeconfig: w.Kubeconfig, WebhookOptional: optional,
			SystemNamespace: w.SystemNamespace, RunnerNamespaces: w.RunnerNamespaces, LogLevel: "error",
		}))
		w.Must(err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error, 1)
		go func() { served <- f.Serve(ctx) }()
		w.Eventually(role+" to be ready", func() bool {
			reply, _ := w.Send(ctx, plainRequest(t, http.MethodGet, "http://"+address+"/health/readiness", "", nil))
			return reply.Status == http.StatusOK
		})
		body := []byte(`{"zen": "ping"}`)
		emptyKey := hmac.New(sha256.New, nil)
		emptyKey.Write(body)
		for _, signature := range []string{"", "sha256=", fmt.Sprintf("sha256=%x", emptyKey.Sum(nil))} {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, bytes.NewReader(body))
			w.Must(err)
			request.Header = http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"ping"}, "X-Hub-Signature-256": {signature}}
			if reply := w.Do(request); reply.Status != http.StatusUnauthorized {
				t.Errorf("%s answered the signature %q with %d", role, signature, reply.Status)
			}
		}
		stop()
		w.Must(<-served)
	}
}
