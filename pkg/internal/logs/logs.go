// Package logs puts the job, pool and runner that a piece of work is about on its log lines.
package logs

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"
	"knative.dev/pkg/logging"
)

type subjectKey struct{}

// With adds fields to the lines that are logged through the context.
func With(ctx context.Context, fields ...any) context.Context {
	return logging.WithLogger(ctx, logging.FromContext(ctx).WithLazy(fields...))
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
func About(ctx context.Context, fields ...any) context.Context {
	ctx = With(ctx, fields...)
	if subject, ok := ctx.Value(subjectKey{}).(*atomic.Pointer[zap.SugaredLogger]); ok {
		subject.Store(logging.FromContext(ctx))
	}
	return ctx
}
