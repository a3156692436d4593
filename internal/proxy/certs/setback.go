package certs

import (
	"errors"
	"net/http"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// setback is what a failed attempt has cost, which decides how soon the next may follow.
type setback int

const (
	// outage costs nothing: the authority, the control plane or the operator did not answer, or asked for a wait.
	outage setback = iota
	// refusal costs the order, and perhaps one of the five failed validations that Let's Encrypt allows in an hour.
	refusal
	// waste costs one of the name's five certificates for the week.
	waste
	setbacks
)

// patientRefusals take a day. Let's Encrypt pauses a name after 1,152 failed validations, and forgives one a day.
const patientRefusals = 100

// setbackError is an error that knows its setback.
type setbackError struct {
	cost setback
	error
}

func (e setbackError) Unwrap() error { return e.error }

func setbackOf(err error) setback {
	if known, ok := errors.AsType[setbackError](err); ok {
		return known.cost
	}
	problem, ok := errors.AsType[acme.Problem](err)
	if ok && problem.Status < http.StatusInternalServerError && problem.Type != acme.ProblemTypeBadNonce {
		return refusal
	}
	return outage
}

// backoff is the wait after the nth setback of this kind since the last certificate.
func (s setback) backoff(n int) time.Duration {
	const day = 24 * 60
	minutes := [setbacks][]time.Duration{outage: {1, 2, 5}, refusal: {1, 5, 15}, waste: {1, 10, 100, day}}[s]
	if s == refusal && n > patientRefusals {
		return day * time.Minute
	}
	return minutes[min(n, len(minutes))-1] * time.Minute
}
