package world

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"time"
)

// RoundTrip sends a request to a replica of the role that its host names, such as http://score/.
func (s *Services) RoundTrip(request *http.Request) (*http.Response, error) {
	named := Role(request.URL.Hostname())
	role := s.install.options.serving(named)
	if named == Source {
		s.webhooks.RLock()
		defer s.webhooks.RUnlock()
	}
	if slices.Contains(s.install.options.Cold, role) {
		return s.sendCold(role, named, request)
	}
	replicas := s.Replicas(role)
	if len(replicas) == 0 {
		return nil, fmt.Errorf("%s has no replica", role)
	}
	return s.send(replicas[s.turn.Add(1)%uint64(len(replicas))], named, request)
}

func (s *Services) send(replica *Replica, named Role, request *http.Request) (*http.Response, error) {
	address := replica.EventsURL
	if named == Source {
		address = replica.URL
	}
	request = request.Clone(request.Context())
	request.URL.Host = address[len("http://"):]
	request.Host = ""
	return s.transport.RoundTrip(request)
}

func (s *Services) sendCold(role, named Role, request *http.Request) (*http.Response, error) {
	replica, err := s.launch(request.Context(), role)
	if err != nil {
		return nil, err
	}
	defer replica.stop()
	response, err := s.send(replica, named, request)
	if err != nil {
		return nil, err
	}
	live := response.Body
	defer func() { _ = live.Close() }()
	body, err := io.ReadAll(live)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (s *Services) listenPublicly(address string) (url string, err error) {
	listener, err := net.Listen("tcp", cmp.Or(address, anyLoopbackPort))
	if err != nil {
		return "", err
	}
	s.public = &http.Server{ReadHeaderTimeout: time.Minute, Handler: &httputil.ReverseProxy{
		Transport: s,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", string(Source) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}}
	go func() { _ = s.public.Serve(listener) }() // It returns when the server is closed.
	return "http://" + listener.Addr().String(), nil
}
