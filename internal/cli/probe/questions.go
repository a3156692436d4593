package probe

import (
	"context"
	"errors"
	"fmt"

	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
)

// question is something that Towline depends on, and that only a real control plane can answer.
type question struct {
	title string
	// provokes is true if a part of it may run into a rate limit.
	provokes bool
	parts    []part
}

// part gives what it has seen. An error leaves it open, and a contracttest.Skip does so with no fault of the control plane's.
type part struct {
	name string
	ask  func(*Probe, context.Context) (string, error)
}

var questions = []question{
	{"Empty listings", false, []part{
		{"the listing of keys with only the scope auth_keys", (*Probe).keysByScope},
		{"the reply for no keys", (*Probe).noKeys},
		{"the reply for no Services", (*Probe).noServicesListed},
	}},
	{"Routes", false, []part{{"whether fields=all gives routes without the scope devices:routes", (*Probe).routesByScope}}},
	{"The limit on registrations", true, []part{
		{"whether it counts a known device", (*Probe).knownRegistrations},
		{"the limit for new devices", (*Probe).newRegistrations},
	}},
	{"The quota of Services", false, []part{{"its size and its error", (*Probe).serviceQuota}}},
	{"The API's pace", true, []part{
		{"the time that a large listing takes", (*Probe).listingTime},
		{"its rate limit", (*Probe).rateLimit},
	}},
	{"A Service's host", false, []part{
		{"whether one that does not advertise gets the certificate's name", (*Probe).nameBeforeAdvertising},
		{"whether service-host is withheld from one that is not approved", (*Probe).hostWithoutApproval},
	}},
	{"Challenge records", false, []part{{"whether set-dns refuses a record that it has", (*Probe).repeatedRecord}}},
	{"Presence", false, []part{{"how far the API lags behind a device's connection", (*Probe).presenceLag}}},
	{"Name clashes", false, []part{
		{"a Service with a device's name", (*Probe).serviceClash},
		{"a device with another's name", (*Probe).deviceClash},
	}},
	{"Other features", false, []part{
		{"peer relays", (*Probe).peerRelays},
		{"Funnel", (*Probe).funnel},
		{"Tailnet Lock", (*Probe).tailnetLock},
		{"CAA for the tailnet's names", (*Probe).caa},
	}},
}

func (p *Probe) ask(ctx context.Context, q question) Answer {
	answer := Answer{Title: q.title}
	for _, part := range q.parts {
		answer.Parts = append(answer.Parts, p.askPart(ctx, part))
	}
	return answer
}

func (p *Probe) askPart(ctx context.Context, part part) Result {
	var seen string
	err := p.step(ctx, "Asking about "+part.name, func(ctx context.Context) (err error) {
		seen, err = part.ask(p, ctx)
		return err
	})
	if skip, skipped := errors.AsType[contracttest.Skip](err); skipped {
		return Result{part.name, Open, string(skip)}
	} else if err != nil {
		return Result{part.name, Open, "the probe failed: " + p.private.redact(err.Error())}
	}
	return Result{part.name, Settled, seen}
}

// open ends a part that this tailnet cannot settle.
func open(format string, args ...any) (string, error) {
	return "", contracttest.Skip(fmt.Sprintf(format, args...))
}

// quote is for all that a server has said, in a text that is not redacted as a whole.
func (p *Probe) quote(said any) string { return p.private.redact(fmt.Sprint(said)) }
