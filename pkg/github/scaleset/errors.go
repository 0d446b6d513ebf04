package scaleset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/github"
)

const maxMessageBytes = 200

// exception is the distinctive part of a refusal's .NET type name.
type exception string

func (e exception) Error() string { return string(e) }

// Refusals that callers act on. Match them with errors.Is.
const (
	ErrSetNotFound exception = "RunnerScaleSetNotFoundException"
	ErrSetExists   exception = "RunnerScaleSetExistsException"
	// ErrSessionConflict means that another client holds the set's session.
	ErrSessionConflict exception = "RunnerScaleSetSessionConflictException"

	errRunnerExists exception = "AgentExistsException"
	errJobRunning   exception = "JobStillRunningException"
)

// ErrSessionGone means that a session cannot be used again, so that a new one must be opened.
var ErrSessionGone = errors.New("the scale set's session has ended")

// Error is GitHub's refusal of a call.
type Error struct {
	Status  int
	Message string
	Header  http.Header

	call, typeName string
}

func newError(call string, response *http.Response, content []byte) *Error {
	var body struct{ TypeName, Message string }
	if json.Unmarshal(content, &body) != nil {
		body.Message = string(content)
	}
	return &Error{
		Status: response.StatusCode, Message: text.Truncate(text.Line(body.Message), maxMessageBytes), Header: response.Header,
		call: call, typeName: body.TypeName,
	}
}

func (e *Error) Error() string {
	return fmt.Sprintf("GitHub answered %s with %d: %s", e.call, e.Status, cmp.Or(e.Message, http.StatusText(e.Status)))
}

// Is matches by substring, since a type's namespace and prefix vary.
func (e *Error) Is(target error) bool {
	name, ok := target.(exception)
	return ok && strings.Contains(e.typeName, string(name))
}

// RequestID is what GitHub's support asks for about a failed call. It is empty if err is no refusal.
func RequestID(err error) string {
	if refused, ok := errors.AsType[*Error](err); ok {
		return text.Line(strings.TrimSpace(refused.Header.Get("ActivityId") + " " + refused.Header.Get("X-GitHub-Request-Id")))
	}
	return ""
}

// RetryAt is when GitHub has asked for a refused call to be made again, or zero.
func RetryAt(err error, now time.Time) time.Time {
	if refused, ok := errors.AsType[*Error](err); ok {
		return github.RetryAt(refused.Header, now)
	}
	if wait, ok := errors.AsType[*github.WaitError](err); ok {
		return wait.Until
	}
	return time.Time{}
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status
	}
	return 0
}

// lasting gives the refusal if asking again would only repeat it.
func lasting(err error) *Error {
	refused, ok := errors.AsType[*Error](err)
	if !ok || refused.Status/100 != 4 || refused.Status == http.StatusTooManyRequests || refused.Status == http.StatusRequestTimeout {
		return nil
	}
	return refused
}

// means gives a refusal that has no type the one that its status stands for in this call.
func means(err error, status int, name exception) error {
	if refused, ok := errors.AsType[*Error](err); ok && refused.Status == status && refused.typeName == "" {
		refused.typeName = string(name)
	}
	return err
}
