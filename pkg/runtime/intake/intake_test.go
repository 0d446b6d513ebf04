package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// serve starts a server that reads bodies under a budget, and gives its address.
func serve(t *testing.T, budget *Budget) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unread" {
			return
		}
		_, claim, err := budget.ReadBody(w, r, MaxBodyBytes)
		defer claim.Release()
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	go func() { _ = Serve(server, listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

// stall sends the start of a request on each of n connections, and waits until the server has closed want of them.
func stall(t *testing.T, address, start string, n, want int) {
	t.Helper()
	closed := make(chan bool, n)
	for range n {
		c, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		go func() {
			_ = c.SetDeadline(time.Now().Add(time.Minute))
			_, _ = io.WriteString(c, start)
			_, err := io.Copy(io.Discard, c)
			closed <- !errors.Is(err, os.ErrDeadlineExceeded)
		}()
	}
	for i := range want {
		if !<-closed {
			t.Fatalf("the server closed %d of %d stalled connections, want %d", i, n, want)
		}
	}
}

func TestStalledRequestsAreCutOffAndOthersAreServed(t *testing.T) {
	const post = "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n"
	for name, c := range map[string]struct {
		start   string
		n, want int
	}{
		"bodies":           {fmt.Sprintf(post, "/", 1<<20) + "\r\n" + strings.Repeat("x", 250<<10), 20, 16},
		"an unread body":   {fmt.Sprintf(post, "/unread", 1000) + "\r\n", 1, 1},
		"huge headers":     {fmt.Sprintf(post, "/", 1) + strings.Repeat("a: b\r\n", 100_000), 1, 1},
		"many headers":     {fmt.Sprintf(post, "/", 1) + strings.Repeat("a: b\r\n", 1000) + "\r\n", 1, 1},
		"unending headers": {fmt.Sprintf(post, "/", 1) + strings.Repeat("a: b\r\n", 2000), 200, 30},
	} {
		t.Run(name, func(t *testing.T) {
			address := serve(t, NewBudget(4<<20))
			stall(t, address, c.start, c.n, c.want)
			reply, err := http.Post("http://"+address, "text/plain", strings.NewReader(strings.Repeat("x", 10<<10)))
			if err != nil {
				t.Fatal(err)
			}
			if _ = reply.Body.Close(); reply.StatusCode != http.StatusOK {
				t.Errorf("an ordinary request got %d", reply.StatusCode)
			}
		})
	}
}

func TestDecodingNeedsRoomForItsResult(t *testing.T) {
	budget := NewBudget(4 << 20)
	decode := func(body string) (*Claim, error) {
		data, claim, err := budget.ReadBody(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), MaxBodyBytes)
		if err != nil {
			t.Fatal(err)
		}
		return claim, claim.Decode(data, func() error { return nil })
	}
	list := func(n int) string { return "[" + strings.Repeat("0,", n) + "0]" }
	for body, want := range map[string]error{list(maxValues): ErrTooLarge, `"\"` + list(maxValues) + `"`: nil} {
		claim, err := decode(body)
		if claim.Release(); !errors.Is(err, want) {
			t.Errorf("%.9s gave %v, want %v", body, err, want)
		}
	}
	first, err := decode(list(3000))
	if _, second := decode(list(3000)); err != nil || !errors.Is(second, ErrBusy) {
		t.Errorf("two results that do not fit together gave %v and %v", err, second)
	}
	first.Release()
	if _, err := decode(list(3000)); err != nil {
		t.Errorf("released memory is not free again: %v", err)
	}
}

func TestTheFunctionRuntimesHeaderLimitIsLowered(t *testing.T) {
	server := &http.Server{MaxHeaderBytes: 1 << 20}
	if LimitHeaders(context.WithValue(t.Context(), http.ServerContextKey, server)); server.MaxHeaderBytes != MaxHeaderBytes {
		t.Errorf("the limit is %d", server.MaxHeaderBytes)
	}
}
