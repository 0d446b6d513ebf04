package runtime

import (
	"context"
	"net"
	"net/http"
	"time"

	"startline.dev/startline/pkg/runtime/intake"
)

type server struct {
	http     *http.Server
	listener net.Listener
}

func listen(address string, handler http.Handler) (*server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &server{listener: listener, http: &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 40 * time.Second, IdleTimeout: 2 * time.Minute,
	}}, nil
}

func (s *server) address() string { return s.listener.Addr().String() }

// serve returns when ctx has ended and open requests have had their grace.
func (s *server) serve(ctx context.Context, grace time.Duration) error {
	failed := make(chan error, 1)
	go func() { failed <- intake.Serve(s.http, s.listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if s.http.Shutdown(stopping) != nil {
		return s.http.Close()
	}
	return nil
}

// PostOnly admits POST / and nothing else.
func PostOnly(handler http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /{$}", handler)
	return mux
}
