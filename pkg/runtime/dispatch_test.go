package runtime

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"startline.dev/startline/pkg/events"
	"startline.dev/startline/pkg/runtime/bus"
)

const (
	poolData        = `{"namespace":"ci","name":"linux"}`
	structuredEvent = `{"specversion":"1.0","id":"1","source":"/test","type":"` + events.PoolDue + `","data":` + poolData + `}`
	structuredType  = "application/cloudevents+json; charset=utf-8"
)

func unstarted(handle func(context.Context, events.Ref) error) *Function {
	return New(func(rt *Runtime) error {
		On(rt, handle, events.PoolDue)
		return nil
	}, WithConfig(Config{SystemNamespace: "ops", RunnerNamespaces: []string{"ci"}}), WithLogger(zap.NewNop().Sugar()))
}

func started(t testing.TB, handle func(context.Context, events.Ref) error) *Function {
	f := unstarted(handle)
	if err := f.Start(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Stop(context.Background()) })
	return f
}

// post sends a binary event if it has a type. headers are pairs of name and value.
func post(f *Function, contentType, eventType, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	headers = append(headers, "Content-Type", contentType)
	if eventType != "" {
		headers = append(headers, "Ce-Specversion", "1.0", "Ce-Id", "1", "Ce-Source", "/test", "Ce-Type", eventType)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	recorder := httptest.NewRecorder()
	f.Handle(recorder, request)
	return recorder
}

func wantLinux(_ context.Context, ref events.Ref) error {
	if ref.String() != "ci/linux" {
		return bus.Bad("got %s", ref)
	}
	return nil
}

func TestEventsAreReadInEveryEncoding(t *testing.T) {
	f := started(t, wantLinux)
	inBase64 := strings.Replace(structuredEvent, `"data":`+poolData, `"data_base64":"eyJuYW1lc3BhY2UiOiJjaSIsIm5hbWUiOiJsaW51eCJ9"`, 1)
	for name, reply := range map[string]*httptest.ResponseRecorder{
		"binary":                post(f, "application/json", events.PoolDue, poolData),
		"with curl's own type":  post(f, "application/x-www-form-urlencoded", events.PoolDue, poolData),
		"structured":            post(f, structuredType, "", structuredEvent),
		"structured, in base64": post(f, structuredType, "", inBase64),
	} {
		if reply.Code != http.StatusAccepted || reply.Body.Len() > 0 {
			t.Errorf("%s: answered %d %s", name, reply.Code, reply.Body)
		}
	}
}

func TestTheAnswerTellsTheBrokerWhetherToRetry(t *testing.T) {
	for err, want := range map[error]int{bus.Bad("no name"): 400, errors.New(strings.Repeat("down\n", 1000)): 503} {
		reply := post(started(t, func(context.Context, events.Ref) error { return err }), "application/json", events.PoolDue, poolData)
		if reply.Code != want || reply.Body.Len() > maxReasonBytes+1 || strings.Count(reply.Body.String(), "\n") != 1 {
			t.Errorf("answered %d %q, want %d and one short line", reply.Code, reply.Body, want)
		}
	}
}

func TestAHugeEventIsRefused(t *testing.T) {
	if reply := post(started(t, wantLinux), "application/json", events.PoolDue, strings.Repeat(" ", maxEventBytes+1)); reply.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("answered %d %s", reply.Code, reply.Body)
	}
}

func TestADeadLetterIsTakenButNotHandled(t *testing.T) {
	if reply := post(started(t, wantLinux), "application/json", events.PoolDue, "{}", "Ce-Knativeerrorcode", "503"); reply.Code != http.StatusAccepted {
		t.Errorf("answered %d %s", reply.Code, reply.Body)
	}
}

func TestAHandlerIsCutOffWithin25Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		reply := post(started(t, func(ctx context.Context, _ events.Ref) error {
			<-ctx.Done()
			return ctx.Err()
		}), "application/json", events.PoolDue, poolData)
		if reply.Code != http.StatusServiceUnavailable || time.Since(start) > 25*time.Second {
			t.Errorf("answered %d after %s", reply.Code, time.Since(start))
		}
	})
}

func TestAnEventWaitsBrieflyForStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := unstarted(wantLinux)
		if reply := post(f, structuredType, "", structuredEvent); reply.Code != http.StatusServiceUnavailable {
			t.Errorf("answered %d with no Start", reply.Code)
		}
		time.AfterFunc(time.Second, func() { _ = f.Start(t.Context(), nil) })
		if reply := post(f, structuredType, "", structuredEvent); reply.Code != http.StatusAccepted {
			t.Errorf("answered %d with a late Start", reply.Code)
		}
	})
}

func FuzzARequestIsHandledOrRefusedInOneShortLine(f *testing.F) {
	f.Add(structuredType, "", structuredEvent, "Ce-Subject", "x")
	f.Add(structuredType, "", `{"data_base64":"e30=","specversion":"0.3","kind":7,"time":"noon"}`, "Ce-Specversion", "1.0")
	f.Add("application/json", events.PoolDue, poolData, "Ce-Time", "2026-01-01T12:00:00Z")
	f.Add("application/json", events.PoolDue, poolData, "Ce-", "x")
	function := started(f, wantLinux)
	f.Fuzz(func(t *testing.T, contentType, eventType, body, header, value string) {
		reply := post(function, contentType, eventType, body, header, value)
		handled := reply.Code == http.StatusAccepted && reply.Body.Len() == 0
		refused := reply.Code == http.StatusBadRequest && reply.Body.Len() <= maxReasonBytes+1 && strings.Count(reply.Body.String(), "\n") == 1
		if !handled && !refused {
			t.Errorf("answered %d %q", reply.Code, reply.Body)
		}
	})
}
