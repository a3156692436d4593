package certs

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
)

// problem says what is wrong with a slot, or nil. Bad content is no problem
// where this Pod is about to replace it.
func (sl *slot) problem(issuedHere bool, now time.Time) *towlinev1.Problem {
	switch {
	case sl.reads.lasting():
		return unreadable(sl.reads.last)
	case sl.fault != nil && !errors.Is(sl.fault, errEmpty) && !issuedHere:
		return failure(reason.CertificateUnreadable,
			"Secret %s does not hold a usable certificate (%v). Put a PEM chain in %s and its key in %s.",
			sl.place.secret, sl.fault, sl.place.chainKey, sl.place.keyKey)
	case sl.cert != nil && !sl.cert.valid(now):
		return failure(reason.CertificateExpired, "The certificate in Secret %s expired at %s, and must be renewed.",
			sl.knownAs(), timestamp(sl.cert.Leaf.NotAfter))
	default:
		return nil
	}
}

// knownAs names the Secret that a user would renew.
func (sl *slot) knownAs() string {
	if sl.copyOf != nil {
		return sl.copyOf.String()
	}
	return sl.place.secret
}

func pending(fqdn string) *towlinev1.Problem {
	if fqdn == "" {
		return waiting(reason.CertificatePending, "Waiting for a name to get a certificate for.")
	}
	return waiting(reason.CertificatePending, "Waiting for the certificate for %s.", fqdn)
}

func noAuthority(fqdn string) *towlinev1.Problem {
	return waiting(reason.CertificatePending, "Waiting for the operator to name a certificate authority for %s.", fqdn)
}

func notGranted(fqdn string) *towlinev1.Problem {
	return waiting(reason.CertificateNameNotGranted, "Waiting for the control plane to allow a certificate for %s. If this lasts, check that "+
		"HTTPS is enabled for the tailnet, and that its policy lets the proxy's tags serve this name.", fqdn)
}

func heldBack(fqdn string, until time.Time) *towlinev1.Problem {
	return failure(reason.CertificateOrderFailed,
		"An earlier order of a certificate for %s failed or met a rate limit. %s",
		fqdn, nextTry(until))
}

func orderFailed(fqdn string, cause error, next time.Time) *towlinev1.Problem {
	limit, limited := errors.AsType[*rateLimit](cause)
	switch {
	case !limited:
		return failure(reason.CertificateOrderFailed, "Ordering a certificate for %s failed: %v. %s", fqdn, cause, nextTry(next))
	case limit.status == http.StatusTooManyRequests:
		return failure(reason.CertificateRateLimited,
			"The certificate authority limits orders for %s (%v). The next try is at %s. To serve sooner, name a certificate of your own.",
			fqdn, limit, timestamp(next))
	}
	return failure(reason.CertificateRateLimited,
		"The certificate authority asks to wait before another order for %s (%v). %s", fqdn, limit, nextTry(next))
}

func nextTry(at time.Time) string {
	return "The next try is at " + timestamp(at) + ", or when the annotation " + names.AnnotationRetryCertificate + " gets a new value."
}

const checkAccess = "Check that the operator is running: it makes the Secret and grants the proxy access."

func unreadable(cause error) *towlinev1.Problem {
	return failure(reason.CertificateUnreadable, "The proxy keeps failing at %v. %s", cause, checkAccess)
}

func notStored(fqdn string, cause error) *towlinev1.Problem {
	return failure(reason.CertificateNotStored, "The new certificate for %s is held only in memory, since the proxy keeps failing at %v. %s",
		fqdn, cause, checkAccess)
}

func failure(reason towlinev1.Reason, format string, args ...any) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func waiting(reason towlinev1.Reason, format string, args ...any) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Severity: towlinev1.Waiting}
}

func timestamp(t time.Time) string { return roundUp(t).UTC().Format(time.RFC3339) }
