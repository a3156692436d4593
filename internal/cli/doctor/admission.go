package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	// Internet is the caller that stands for anyone who comes through Funnel.
	Internet = "internet"
	// internetAddress is from a range for documentation. Nothing is sent to it.
	internetAddress = "203.0.113.1"
)

// Question narrows an examination to one request or one caller. The zero value asks about all of an object's traffic.
type Question struct {
	// URL is nil for a request of the object's first route.
	URL *url.URL
	// From is a login, a tag, a device's name or address, or Internet. Empty means this machine.
	From   string
	Method string
	Header http.Header
}

// Allowed says whether a caller gets through.
type Allowed string

// The answers. Some is for a login or tag of which only some devices do.
const (
	Yes     Allowed = "yes"
	Some    Allowed = "some"
	No      Allowed = "no"
	Unknown Allowed = "unknown"
)

// Answer replies to a Question about a caller.
type Answer struct {
	Allowed Allowed `json:"allowed"`
	Text    string  `json:"message"`
	// Unknowable is what may matter too, and cannot be seen from a cluster.
	Unknowable string `json:"unknowable,omitempty"`
}

// admission is what a proxy would do with one request.
type admission struct {
	Question
	request wire.Request
	// secure is true if the request begins with a TLS handshake that the proxy answers.
	secure bool
	// mutual is true if a listener on the port demands a client certificate.
	mutual bool
	wire.Decisions
	// err is why no proxy has told.
	err error
}

// sample gives the request of a Question's URL, or else one that the first plain TCP branch takes.
func (p *path) sample(q Question, branches []branch) admission {
	a := admission{Question: q, request: wire.Request{Protocol: corev1.ProtocolTCP, Host: p.row.Hostname, Method: q.Method, Target: "/"}}
	r := &a.request
	switch {
	case q.URL != nil:
		r.Port, r.Host, r.Target, a.secure = portOf(q.URL), q.URL.Host, q.URL.RequestURI(), q.URL.Scheme == "https" || q.URL.Scheme == "wss"
		if !a.fetches() {
			r.Host = q.URL.Hostname()
		}
		if q.URL.Scheme == "udp" {
			r.Protocol = corev1.ProtocolUDP
		}
	case len(branches) > 0:
		suits := func(b branch) bool { return b.isPlain() && b.listener.Protocol != towlinev1.ListenUDP }
		b := branches[max(0, slices.IndexFunc(branches, suits))]
		r.Protocol, r.Port, a.secure = b.listener.Protocol.Transport(), uint16(b.listener.Port), b.listener.Protocol.TerminatesTLS()
		r.Host, r.Method = cmp.Or(strings.Replace(b.host(), "*", "any", 1), r.Host), cmp.Or(r.Method, b.rule.Match.Method)
		if b.isPlain() {
			r.Target = cmp.Or(b.rule.Match.Path, "/")
		} else {
			a.err = errors.New("it needs a URL, as each route has a pattern or conditions")
		}
	default:
		r.Protocol, r.Port, a.secure = p.advertisedPort()
	}
	r.Method, r.Header = cmp.Or(r.Method, http.MethodGet), matchedHeaders(q.Header, branches)
	a.mutual = slices.ContainsFunc(branches, func(b branch) bool {
		return b.listener.Port == int32(r.Port) && b.listener.Clients != nil && !b.listener.Clients.Optional
	})
	return a
}

// advertisedPort is the first port that the object itself tells of, or 0.
func (p *path) advertisedPort() (_ corev1.Protocol, port uint16, secure bool) {
	switch obj := p.row.Object.(type) {
	case *corev1.Service:
		if len(obj.Spec.Ports) > 0 {
			return obj.Spec.Ports[0].Protocol, uint16(obj.Spec.Ports[0].Port), false
		}
		return corev1.ProtocolTCP, 0, false
	case *gatewayv1.Gateway:
		if len(obj.Spec.Listeners) > 0 {
			first := obj.Spec.Listeners[0]
			return towlinev1.ListenerProtocol(first.Protocol).Transport(), uint16(first.Port), false
		}
	}
	return corev1.ProtocolTCP, defaultPorts["https"], true
}

// matchedHeaders keeps those that some rule looks at, since the API server may log what goes to a proxy.
func matchedHeaders(given http.Header, branches []branch) http.Header {
	kept := http.Header{}
	for _, b := range branches {
		for _, match := range b.rule.Match.Headers {
			if values := given.Values(match.Name); len(values) > 0 {
				kept[http.CanonicalHeaderKey(match.Name)] = values
			}
		}
	}
	return kept
}

// fetches reports whether the user has named a URL that speaks HTTP.
func (a admission) fetches() bool {
	return a.URL != nil && slices.Contains([]string{"http", "https", "ws", "wss"}, a.URL.Scheme)
}

// admit asks a proxy about the Question's caller, else this machine, else one without an identity.
func (p *path) admit(ctx context.Context, a admission) admission {
	switch a.request.From = a.From; {
	case a.From == Internet:
		a.request.From = internetAddress
	case a.From != "":
	case p.machine.onTailnet():
		a.request.From = p.machine.addresses[0].String()
	case a.URL == nil:
		a.err = errors.New("there is no caller to ask about")
		return a
	}
	if a.err = cmp.Or(p.whyNoTrials(), a.err); a.err != nil {
		return a
	}
	a.Decisions, a.err = p.decide(ctx, a.request)
	if a.err == nil && len(a.Callers) == 0 && a.From == "" && a.URL != nil {
		a.request.From = "" // The route of the URL is worth knowing all the same.
		a.Decisions, a.err = p.decide(ctx, a.request)
	}
	return a
}

// decide takes the word of the first replica that has the Exposure as it is now.
func (p *path) decide(ctx context.Context, request wire.Request) (decisions wire.Decisions, err error) {
	argument, _ := json.Marshal(request) // It has nothing that cannot be encoded.
	for _, r := range p.joined() {
		if decisions, err = try[wire.Decisions](ctx, p, r, wire.TrialDecide, string(argument)); err != nil {
			continue
		}
		if (wire.Entry{Revision: decisions.Revision}).Describes(p.row.Exposure) {
			return decisions, nil
		}
		err = errors.New("the object has just changed: ask again")
	}
	return wire.Decisions{}, err
}

// judged reports whether the user has asked about a caller that the proxy could judge.
func (a admission) judged() bool {
	return a.err == nil && a.request.From != "" && (a.From != "" || a.URL != nil)
}

func (a admission) where(keep func(wire.Decision) bool) []wire.Decision {
	return slices.DeleteFunc(slices.Clone(a.Callers), func(d wire.Decision) bool { return !keep(d) })
}

func (a admission) admitted() []wire.Decision {
	return a.where(func(d wire.Decision) bool { return d.Arrives && !d.Denied && d.Refusal == "" })
}

// ruling is that of the caller which gets furthest.
func (a admission) ruling() (wire.Ruling, bool) {
	if ranked := slices.Concat(a.admitted(), a.where(func(d wire.Decision) bool { return d.Arrives }), a.Callers); len(ranked) > 0 {
		return ranked[0].Ruling, true
	}
	return wire.Ruling{}, false
}

func devices(decisions []wire.Decision) string {
	var all []string
	for _, d := range decisions {
		all = append(all, cmp.Or(tailnet.FirstLabel(d.Device), d.Address.String()))
	}
	return someOf(all)
}

// callers is the first hop of a Question's caller.
func (a admission) callers() Finding {
	switch {
	case a.err != nil:
		return notTried(a.err)
	case len(a.Callers) == 0:
		return Denied.saying("the proxy knows no device of %s: there is none, or the tailnet's policy lets none reach the proxy", a.From).
			fixedBy("check the spelling, and grant access; --policy prints the lines")
	case a.Callers[0].Funnel:
		return OK.saying("a caller from the internet, at %s", a.request.From)
	case a.Callers[0].Device == "":
		return OK.saying("%s, behind a subnet router, with no identity", a.request.From)
	case a.More > 0:
		return Warning.saying("only %d devices of %s are judged, and %d more are not", len(a.Callers), a.From, a.More).
			fixedBy("name a device")
	}
	first := a.Callers[0]
	return OK.saying("%s, known as %s", devices(a.Callers), cmp.Or(first.Login, strings.Join(first.Tags, ", ")))
}

// policy is the hop through the packet filter that the tailnet's policy has given the proxy.
func (a admission) policy() Finding {
	if !a.judged() || len(a.Callers) == 0 {
		return Finding{}
	}
	port, kept := fmt.Sprintf("%s port %d", a.request.Protocol, a.request.Port), a.where(func(d wire.Decision) bool { return !d.Arrives })
	switch funnel := a.Callers[0].Funnel; {
	case funnel && len(kept) == 0:
		return OK.saying("Funnel opens %s to the internet", port)
	case funnel:
		return Denied.saying("%s is not open to the internet", port).fixedBy("only the annotation %s opens it", names.AnnotationFunnel)
	case len(kept) == 0:
		return OK.saying("the tailnet's policy lets %s reach %s", devices(a.Callers), port)
	}
	return a.share(kept).saying("the tailnet's policy does not let %s reach %s", devices(kept), port).
		fixedBy("grant it; --policy prints the lines")
}

// access is the hop through the guards. It is absent where none restricts.
func (a admission) access() Finding {
	ruling, _ := a.ruling()
	denied := a.where(func(d wire.Decision) bool { return d.Denied })
	switch {
	case len(ruling.Grounds) == 0 && len(denied) == 0:
		return Finding{}
	case !a.judged():
		return notTried(errors.New("it has an access rule, and --from names a caller to judge"))
	case len(denied) == 0:
		return OK.saying("%s", strings.Join(ruling.Grounds, "; "))
	}
	grounds := denied[0].Grounds
	return a.share(denied).saying("%s is refused: %s", devices(denied), grounds[len(grounds)-1]).
		fixedBy("if that is not meant, edit the access annotations of the object or route, or grant the capability that they list")
}

// share grades the refusal of some of the callers.
func (a admission) share(refused []wire.Decision) Verdict {
	if len(refused) < len(a.Callers) {
		return Warning
	}
	return Denied
}

// answer sums up the hops of a Question about a caller.
func (a admission) answer(hops []Hop) *Answer {
	if a.From == "" {
		return nil
	}
	r := a.request
	what := fmt.Sprintf("%s port %d of %s", r.Protocol, r.Port, r.Host)
	if a.fetches() {
		what = r.Method + " " + a.URL.String()
	} else if a.URL == nil && r.Target != "/" {
		what += ", at " + r.Target
	}
	if a.err != nil {
		return &Answer{Allowed: Unknown, Text: fmt.Sprintf("Whether %s may reach %s is not known: %v.", a.From, what, a.err)}
	}
	answer := &Answer{Unknowable: "which lines or groups of the tailnet's policy decide, as a proxy gets only their result; " +
		"whether the caller's device is online; and what the app itself demands"}
	if a.mutual {
		answer.Unknowable = "whether the caller has the client certificate that the port demands; " + answer.Unknowable
	}
	findings, admitted := flatten(hops), a.admitted()
	switch stop := slices.IndexFunc(findings, Finding.stops); {
	case stop >= 0 && (len(admitted) == 0 || findings[stop].Link == LinkRoute):
		answer.Allowed, answer.Text = No, fmt.Sprintf("No: %s may not reach %s: %s.", a.From, what, findings[stop].Text)
	case len(admitted) == 0:
		answer.Allowed, answer.Text = No, fmt.Sprintf("No: each device of %s is kept from %s, at one hop or another.", a.From, what)
	case len(admitted) < len(a.Callers):
		answer.Allowed, answer.Text = Some, fmt.Sprintf("Partly: %s may reach %s only from %s.", a.From, what, devices(admitted))
	default:
		grounds := cmp.Or(strings.Join(admitted[0].Grounds, ", and "), "no access rule applies")
		answer.Allowed, answer.Text = Yes, fmt.Sprintf("Yes: %s may reach %s: %s, and %s.", a.From, what, a.policy().Text, grounds)
	}
	return answer
}
