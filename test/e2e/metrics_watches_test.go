package e2e_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"startline.dev/startline/test/world"
)

// watchBreaker cuts a service off from the API server for so long that its watches cannot resume.
type watchBreaker struct {
	mu       sync.Mutex
	isDown   bool
	open     []context.CancelFunc
	relisted map[string]bool
}

func newWatchBreaker() *watchBreaker { return &watchBreaker{relisted: map[string]bool{}} }

func (b *watchBreaker) intercept(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	b.mu.Lock()
	down := b.isDown
	if down && request.URL.Query().Has("sendInitialEvents") {
		b.relisted[request.URL.Path] = true
	}
	if !down && world.IsWatch(request) {
		ctx, cancel := context.WithCancel(request.Context())
		request, b.open = request.WithContext(ctx), append(b.open, cancel)
	}
	b.mu.Unlock()
	if down {
		return &http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("")), Request: request}, nil
	}
	return next.RoundTrip(request)
}

func (b *watchBreaker) down() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isDown = true
	for _, cancel := range b.open {
		cancel()
	}
}

func (b *watchBreaker) up() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isDown = false
}

// relisting counts the resources whose watch has given up resuming.
func (b *watchBreaker) relisting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.relisted)
}
