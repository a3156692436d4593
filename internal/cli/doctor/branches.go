package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/translate"
)

// branch is one rule of a site, or one port of a forward in the same form.
type branch struct {
	position wire.RulePosition
	// listener has no Rules.
	listener towlinev1.Listener
	rule     towlinev1.Rule
}

func (p *path) branches() (all []branch) {
	if forward := p.spec.Forward; forward != nil {
		for _, port := range forward.Ports {
			backend := port.Backend()
			backend.Port, backend.Down = port.Port, forward.Down
			all = append(all, branch{
				listener: towlinev1.Listener{Protocol: towlinev1.ListenerProtocol(port.Protocol), Port: port.Port, Guard: forward.Guard},
				rule:     towlinev1.Rule{Targets: []towlinev1.Target{{Weight: 1, Backend: backend}}},
			})
		}
	}
	if p.spec.HTTP == nil {
		return all
	}
	for i, l := range p.spec.HTTP.Listeners() {
		rules := l.Rules
		l.Rules = nil
		for j, rule := range rules {
			if p.onlyRoute == "" || rule.Name == p.onlyRoute {
				all = append(all, branch{wire.RulePosition{Listener: i, Rule: j}, l, rule})
			}
		}
	}
	return all
}

func (b branch) speaksHTTP() bool {
	return b.listener.Protocol == towlinev1.ListenHTTP || b.listener.Protocol == towlinev1.ListenHTTPS
}

func (b branch) host() string {
	if len(b.rule.Hosts) > 0 {
		return b.rule.Hosts[0]
	}
	return b.listener.Host
}

func (b branch) String() string {
	match, where := b.rule.Match, b.host()
	if b.speaksHTTP() {
		where += cmp.Or(match.Path, "/")
	}
	words := []string{string(b.listener.Protocol), fmt.Sprint(b.listener.Port), match.Method, where}
	if len(match.Headers)+len(match.Query) > 0 {
		words = append(words, "with conditions")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// isPlain reports whether the branch spells out a request that it takes.
func (b branch) isPlain() bool {
	match := b.rule.Match
	return match.PathType != towlinev1.PathRegexp && len(match.Headers)+len(match.Query) == 0
}

// admitsNobody is true of the guard that stands in for an access rule with a mistake.
func (b branch) admitsNobody() bool {
	return slices.ContainsFunc([]*towlinev1.Access{b.listener.Access, b.rule.Access}, func(a *towlinev1.Access) bool {
		return a != nil && len(a.Users)+len(a.Tags)+len(a.Capabilities)+len(a.Ranges) == 0
	})
}

// targets are those that get a share.
func (b branch) targets() []towlinev1.Target {
	return slices.DeleteFunc(slices.Clone(b.rule.Targets), func(t towlinev1.Target) bool { return t.Weight <= 0 })
}

// fate is equal for branches whose hops after the route are.
func (b branch) fate() string {
	fate := fmt.Sprintln(b.rule.Name, b.admitsNobody(), b.rule.Filters.Redirect != nil, b.listener.Protocol.Transport())
	for _, t := range b.targets() {
		fate += fmt.Sprintln(wire.BackendID(t.Backend), t.Invalid, t.Filters.Redirect != nil)
	}
	return fate
}

// traceBranches gives a route's hop for each set of branches with one fate, and for each route that is not served at all.
func (p *path) traceBranches(ctx context.Context, branches []branch) []Hop {
	var sets [][]branch
	index, served := map[string]int{}, map[string]bool{}
	for _, b := range branches {
		if _, known := index[b.fate()]; !known {
			index[b.fate()], sets = len(sets), append(sets, nil)
		}
		sets[index[b.fate()]], served[b.rule.Name] = append(sets[index[b.fate()]], b), true
	}
	hops := concurrently(sets, func(set []branch) []Hop { return p.traceRoute(ctx, set, Finding{}) })
	for _, row := range p.refusedRoutes() {
		if name := row.Source().String(); !served[name] {
			finding := findingOf(row.Problem)
			hops = append(hops, finding.Verdict.saying("%s: %s", name, finding.Text).at(LinkRoute)...)
		}
	}
	switch {
	case p.spec.HTTP != nil && p.spec.HTTP.APIServer != "":
		return notTried(errors.New("the API server itself decides what a caller may do")).at(LinkTarget)
	case p.row.Role == status.RoleSingleSignOn:
		return notTried(errors.New("the issuer itself tells a user why it refuses a login")).at(LinkTarget)
	case p.row.Exposure == nil:
		return append(hops, p.closedByMistake().at(LinkAccess, notTried(p.whyNoTrials()).at(LinkPods)...)...)
	case len(hops) > 0:
		return hops
	case p.spec.Forward != nil && len(p.spec.Forward.Hosts) > 0:
		return notTried(errors.New("it passes on whichever port the caller asks for, so there is none to try")).at(LinkPods)
	}
	return Warning.saying("it has no route that is served, so it answers no caller").fixedBy("attach or add one").at(LinkRoute)
}

// closedByMistake is what the object says about an access rule that admits nobody, if it says so.
func (p *path) closedByMistake() Finding {
	if problem := p.row.Problem; problem != nil && strings.Contains(problem.Message, translate.RefusesAll) {
		return Broken.saying("%s [%s]", problem.Message, problem.Reason)
	}
	return Finding{}
}

// traceRoute follows branches that have one fate. access is what their guards make of a caller, if one is known.
func (p *path) traceRoute(ctx context.Context, set []branch, access Finding) []Hop {
	b := set[0]
	var labels []string
	for _, each := range set {
		labels = append(labels, each.String())
	}
	label := someOf(distinct(labels))
	if b.rule.Name != "" {
		label = b.rule.Name + ": " + label
	}
	if b.admitsNobody() {
		access = gravest(p.closedByMistake(), Broken.saying("the access rule admits nobody: %s", p.whyNotServed(b)).
			fixedBy("correct the annotation %s", names.AnnotationAllow))
	}
	route, targets := OK.saying("%s", label), b.targets()
	invalid := func(t towlinev1.Target) bool { return t.Invalid }
	switch {
	case b.rule.Filters.Redirect != nil:
		route, targets = OK.saying("%s, which redirects", label), nil
	case len(targets) == 0 || slices.ContainsFunc(targets, invalid):
		route = Broken.saying("%s fails its callers: %s", label, p.whyNotServed(b))
	}
	targets = slices.DeleteFunc(targets, func(t towlinev1.Target) bool { return t.Invalid || t.Filters.Redirect != nil })
	udp := b.listener.Protocol.Transport() == corev1.ProtocolUDP
	backends := concurrently(targets, func(t towlinev1.Target) []Hop { return p.traceBackend(ctx, t.Backend, udp) })
	return route.at(LinkRoute, access.at(LinkAccess, backends...)...)
}

// whyNotServed is the operator's word on a rule that it could not serve as written.
func (p *path) whyNotServed(b branch) string {
	for _, row := range p.refusedRoutes() {
		if row.Source().String() == b.rule.Name {
			return findingOf(row.Problem).Text
		}
	}
	switch {
	case p.row.Kind == towlinev1.SourceGateway && b.rule.Name != "":
		return "see the status of " + b.rule.Name
	case p.row.Problem != nil:
		return findingOf(p.row.Problem).Text
	}
	return "see the events of " + p.row.Source().String()
}

// traceRequest follows the one branch that the proxy would choose for a request.
func (p *path) traceRequest(ctx context.Context, a admission, branches []branch) []Hop {
	if a.err != nil {
		return notTried(a.err).at(LinkRoute)
	}
	ruling, known := a.ruling()
	if !known {
		return nil // The policy's hop says why.
	}
	i := slices.IndexFunc(branches, func(b branch) bool {
		if p.spec.Forward != nil {
			return b.listener.Port == int32(a.request.Port) && b.listener.Protocol.Transport() == a.request.Protocol
		}
		return ruling.Rule != nil && *ruling.Rule == b.position
	})
	access := a.access()
	switch {
	case ruling.Refusal != "":
		var open []string
		for _, b := range branches {
			open = append(open, b.String())
		}
		return Broken.saying("the proxy answers with %s", ruling.Refusal).
			fixedBy("correct the URL, or add a route; there are: %s", cmp.Or(someOf(distinct(open)), "none")).at(LinkRoute)
	case i >= 0:
		return p.traceRoute(ctx, branches[i:i+1], access)
	case ruling.Rule != nil:
		other := p.spec.HTTP.StoredListeners()[ruling.Rule.Listener].Rules[ruling.Rule.Rule].Name
		return Broken.saying("%s takes this request, and not %s", other, p.onlyRoute).
			fixedBy("make the two match different requests").at(LinkRoute)
	case access.stops(), p.spec.Forward == nil:
		return access.at(LinkAccess)
	case len(p.spec.Forward.Hosts) > 0:
		return access.at(LinkAccess, notTried(fmt.Errorf("port %d is not declared, and is passed on as it is", a.request.Port)).at(LinkPods)...)
	}
	return Broken.saying("%s port %d is closed", a.request.Protocol, a.request.Port).
		fixedBy("correct the URL, or add the port to the Service's spec.ports").at(LinkRoute)
}
