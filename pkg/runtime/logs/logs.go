// Package logs makes the logger, and puts the job, pool and runner that a piece of work is about on its lines.
package logs

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"knative.dev/pkg/logging"

	"startline.dev/startline/pkg/core/text"
)

// New makes a logger that writes JSON to standard error.
func New(level string) (*zap.SugaredLogger, error) {
	if _, err := zapcore.ParseLevel(strings.ToLower(level)); err != nil {
		return nil, fmt.Errorf("LOG_LEVEL must be debug, info, warn or error, not %q", level)
	}
	// The only error is that an earlier call has registered it.
	_ = zap.RegisterSink("escaped", func(*url.URL) (zap.Sink, error) { return escapedSink{os.Stderr}, nil })
	// No sampling: the line about one job in a burst is the one that somebody will look for.
	logger, _ := logging.NewLogger(`{"sampling": null, "disableStacktrace": true, "disableCaller": true, "outputPaths": ["escaped:"]}`, strings.ToLower(level))
	return logger, nil
}

// escapedSink keeps other people's text in a log line from acting on a terminal.
type escapedSink struct{ *os.File }

func (s escapedSink) Write(line []byte) (int, error) {
	_, err := s.File.Write(text.EscapeJSON(line))
	return len(line), err
}

type (
	subjectKey struct{}
	scopeKey   struct{}
)

// scope keeps the fields apart from the logger, because zap can add a field but not replace one.
type scope struct {
	base   *zap.SugaredLogger
	fields []zap.Field
}

// With sets fields, as pairs of name and value, on the lines that are logged through the context.
// A value replaces an earlier one, and the empty value removes it.
func With(ctx context.Context, pairs ...string) context.Context {
	s, nested := ctx.Value(scopeKey{}).(scope)
	if !nested {
		s.base = logging.FromContext(ctx)
	}
	s.fields = slices.Clone(s.fields)
	for pair := range slices.Chunk(pairs, 2) {
		s.fields = slices.DeleteFunc(s.fields, func(f zap.Field) bool { return f.Key == pair[0] })
		if pair[1] != "" {
			s.fields = append(s.fields, zap.String(pair[0], pair[1]))
		}
	}
	return logging.WithLogger(context.WithValue(ctx, scopeKey{}, s), s.base.Desugar().WithLazy(s.fields...).Sugar())
}

// ForEvent starts the handling of an event. The function that it returns gives the logger for the
// outcome, with the fields that About has added by then.
func ForEvent(ctx context.Context, id, eventType string) (context.Context, func() *zap.SugaredLogger) {
	ctx = With(ctx, "event", id, "type", eventType)
	subject := &atomic.Pointer[zap.SugaredLogger]{}
	subject.Store(logging.FromContext(ctx))
	return context.WithValue(ctx, subjectKey{}, subject), subject.Load
}

// About is With for what a whole event is about.
func About(ctx context.Context, pairs ...string) context.Context {
	ctx = With(ctx, pairs...)
	if subject, ok := ctx.Value(subjectKey{}).(*atomic.Pointer[zap.SugaredLogger]); ok {
		subject.Store(logging.FromContext(ctx))
	}
	return ctx
}
