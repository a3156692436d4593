package tailnet

import (
	"cmp"
	"errors"
	"time"

	"github.com/towline-k8s/towline/internal/contract/reason"
)

// Kind sorts failures by what the caller should do about them.
type Kind string

const (
	// NotFound means that the control plane itself says there is no such thing.
	NotFound = Kind(reason.ControlPlaneNotFound)
	// Unauthorized means that the credential is missing, wrong or expired.
	Unauthorized = Kind(reason.ControlPlaneUnauthorized)
	// Forbidden means that the credential lacks a scope.
	Forbidden = Kind(reason.ControlPlaneForbidden)
	// Invalid means that the request was refused, for example for its tags,
	// and will be again until the request or the tailnet's policy changes.
	Invalid = Kind(reason.ControlPlaneInvalid)
	// NameTaken means that a device or shared address has the name.
	NameTaken = Kind(reason.ControlPlaneNameTaken)
	// Foreign means that a shared address is not one that we may share.
	Foreign = Kind(reason.InvalidTailscaleService)
	// WrongTailnet means that the credential is for another tailnet than the
	// one in which our devices are.
	WrongTailnet = Kind(reason.ControlPlaneWrongTailnet)
	// NoAddress means that the wanted address, or every address, is taken.
	NoAddress = Kind(reason.ControlPlaneNoAddress)
	// QuotaReached means that the tailnet may have no more Services.
	QuotaReached = Kind(reason.ServiceQuotaReached)
	// Unsupported means that the server is not one that we can work with.
	Unsupported = Kind(reason.ControlPlaneUnsupported)
	// Unavailable covers rate limits, server errors, time-outs and replies
	// that make no sense. A write may or may not have taken effect.
	Unavailable = Kind(reason.ControlPlaneUnavailable)
)

// Reason is what a user's object shows for a failure of this kind.
func (k Kind) Reason() reason.Reason { return cmp.Or(reason.Reason(k), reason.ProvisioningFailed) }

// Error is a failed call to a control plane.
type Error struct {
	Kind Kind
	// Message says what was tried, what the server said, and the fix. It
	// holds no secret and nothing that varies between tries, so it can be
	// shown on a user's object.
	Message string
	// RetryAfter is how long the server asked to be left alone, if it did.
	RetryAfter time.Duration
	// Cause is the underlying error, if any.
	Cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// Cannot is the Error of an action, such as "list devices", that has failed for the given reason.
func Cannot(kind Kind, action, why string) *Error {
	return &Error{Kind: kind, Message: "cannot " + action + ": " + why}
}

// Because sets the Cause.
func (e *Error) Because(cause error) *Error {
	e.Cause = cause
	return e
}

// Is reports whether err is an *Error of the given kind.
func Is(err error, kind Kind) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == kind
}

// Denied reports whether err says that the credential is wrong or lacks a scope.
func Denied(err error) bool { return Is(err, Unauthorized) || Is(err, Forbidden) }

// IgnoreNotFound gives nil for an error of kind NotFound, and any other as it is.
func IgnoreNotFound(err error) error {
	if Is(err, NotFound) {
		return nil
	}
	return err
}
