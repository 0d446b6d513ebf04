package intake

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// MaxHeaderBytes is several times what GitHub and the Broker send through any proxy. A server allows 4 KiB more.
	MaxHeaderBytes  = 12 << 10
	maxHeaderFields = 200
	// headerBudget is for the connections that have not yet sent a whole request's headers.
	headerBudget = 48 << 20
	// headerCopies is what a byte of many short headers costs once parsed.
	headerCopies = 24
	// drainTime lets a refused sender finish, so that it reads the answer and not a reset.
	drainTime = 100 * time.Millisecond
)

// Guard refuses large headers, and keeps the server from waiting for a body that the handler left unread.
func Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if headersTooLarge(r) {
			clear(r.Header)
			w.Header().Set("Connection", "close")
			http.Error(w, "the headers are too large", http.StatusRequestHeaderFieldsTooLarge)
			stopReading(w, 0)
			return
		}
		body, inner := &watchedBody{ReadCloser: r.Body}, *r
		inner.Body = body
		next.ServeHTTP(w, &inner)
		if r.ContentLength != 0 && !body.ended {
			stopReading(w, drainTime)
		}
	})
}

// LimitHeaders lowers the header limit of the server that a request's context comes from. Knative's
// function runtime allows 1 MiB and has no setting, so its readiness probe, which comes before any
// traffic, is the only way to its server.
func LimitHeaders(ctx context.Context) {
	if server, ok := ctx.Value(http.ServerContextKey).(*http.Server); ok && server.MaxHeaderBytes > MaxHeaderBytes {
		server.MaxHeaderBytes = MaxHeaderBytes
	}
}

func headersTooLarge(r *http.Request) bool {
	size, fields := len(r.RequestURI), 0
	for name, values := range r.Header {
		for _, value := range values {
			size, fields = size+len(name)+len(value), fields+1
		}
	}
	return size > MaxHeaderBytes+4<<10 || fields > maxHeaderFields
}

type watchedBody struct {
	io.ReadCloser
	// ended is true once the body has been read to its end, or to an error.
	ended bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.ended = err != nil
	return n, err
}

// Serve is the server's Serve, with a bound on what connections hold before a handler has their request.
func Serve(server *http.Server, l net.Listener) error {
	server.Handler, server.MaxHeaderBytes = Guard(server.Handler), MaxHeaderBytes
	server.ConnState = func(c net.Conn, state http.ConnState) { c.(*conn).enter(state) }
	return server.Serve(listener{l, NewBudget(headerBudget)})
}

type listener struct {
	net.Listener
	budget *Budget
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, budget: l.budget}, nil
}

// conn has a claim while it waits for a request's headers.
type conn struct {
	net.Conn
	budget *Budget
	claim  atomic.Pointer[Claim]
	read   atomic.Int64
}

func (c *conn) enter(state http.ConnState) {
	if claim := c.claim.Swap(nil); claim != nil {
		claim.Release()
	}
	if state == http.StateNew || state == http.StateIdle {
		claim := c.budget.claim(func() { _ = c.Close() })
		claim.resize(requestBytes)
		c.read.Store(0)
		c.claim.Store(claim)
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if claim := c.claim.Load(); claim != nil && !claim.resize(requestBytes+headerCopies*c.read.Add(int64(n))) {
		return 0, net.ErrClosed
	}
	return n, err
}

// CloseWrite lets the server end its answer before it closes a connection with unread data.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}
