package github

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// The reasons of an AccessError. The words are stored.
const (
	URLInvalid           = "URLInvalid"
	CredentialMissing    = "CredentialMissing"
	CredentialInvalid    = "CredentialInvalid"
	CredentialRejected   = "CredentialRejected"
	CertificateUntrusted = "CertificateUntrusted"
	HostMismatch         = "HostMismatch"
	NamespaceNotAllowed  = "NamespaceNotAllowed"
	PermissionDenied     = "PermissionDenied"
	ScopeNotFound        = "ScopeNotFound"
	RunnerGroupNotFound  = "RunnerGroupNotFound"
	RegistrationRefused  = "RegistrationRefused"
)

// ErrNameTaken means that GitHub already has a runner of that name.
var ErrNameTaken = errors.New("GitHub already has a runner of this name")

// AccessError is a fault that lasts until the operator acts.
type AccessError struct {
	Reason string
	// Message gives the cause. The same fault always has the same one.
	Message string
	// Fix says what to do about it.
	Fix string
}

func (e *AccessError) Error() string { return strings.TrimSpace(e.Message + " " + e.Fix) }

// Refusal makes an AccessError with a cause.
func Refusal(reason, format string, args ...any) *AccessError {
	return &AccessError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// WithFix adds what the operator should do.
func (e *AccessError) WithFix(format string, args ...any) error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

// Refused gives the AccessError in err, or nil.
func Refused(err error) *AccessError {
	refused, _ := errors.AsType[*AccessError](err)
	return refused
}

// WaitError means that a credential has no budget until a known time.
type WaitError struct {
	Credential string
	Until      time.Time
	// Limited is true if GitHub said so, and false for startline's own pacing.
	Limited bool
}

func (e *WaitError) Error() string {
	cause := "has spent this minute's budget"
	if e.Limited {
		cause = "is rate-limited by GitHub"
	}
	return fmt.Sprintf("credential %s %s until %s", e.Credential, cause, e.Until.UTC().Format(time.RFC3339))
}

// Skippable tells whether err is an AccessError or a WaitError, so that another credential may do better.
func Skippable(err error) bool {
	return errors.As(err, new(*AccessError)) || errors.As(err, new(*WaitError))
}

// statusError is a refusal whose meaning depends on the endpoint.
type statusError struct {
	status  int
	request string
	message string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("GitHub answered %s with %d: %s", e.request, e.status, e.message)
}

// StatusOf gives GitHub's status and message, or 0 if err is of another kind.
func StatusOf(err error) (status int, message string) {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.status, answer.message
	}
	return 0, ""
}

// NotFound tells whether GitHub answered 404, as it also does for what a credential may not see.
func NotFound(err error) bool {
	status, _ := StatusOf(err)
	return status == http.StatusNotFound
}

// Unavailable tells whether GitHub answered that a thing is missing or forbidden, so that asking again soon is useless.
func Unavailable(err error) bool {
	status, _ := StatusOf(err)
	return status >= http.StatusBadRequest && status < http.StatusInternalServerError
}
