package doctor

import (
	"fmt"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Link is one step on the way from an object to the traffic that it asks for.
type Link string

// The links, in the order in which they are followed.
const (
	LinkOperator    Link = "operator"
	LinkCredentials Link = "credentials"
	LinkAuthority   Link = "authority"
	LinkObject      Link = "object"
	LinkTags        Link = "tags"
	LinkProxy       Link = "proxy"
	LinkDevice      Link = "device"
	LinkApproval    Link = "approval"
	LinkCertificate Link = "certificate"
	LinkEndpoints   Link = "endpoints"
	LinkServing     Link = "serving"
	LinkPath        Link = "path"
)

// The links that are hops of traffic, besides LinkProxy.
const (
	LinkCaller  Link = "caller"
	LinkName    Link = "name"
	LinkPolicy  Link = "policy"
	LinkRoute   Link = "route"
	LinkAccess  Link = "access"
	LinkService Link = "service"
	LinkPods    Link = "pods"
	LinkTarget  Link = "target"
)

// Verdict grades a Finding. A greater one matters more.
type Verdict int

const (
	// Absent is for a link that this object does not have. It is not printed.
	Absent Verdict = iota
	// Unchecked is for a link that cannot be seen from here, or with the user's rights.
	Unchecked
	// OK is for a link that was seen to hold.
	OK
	// Warning is for a fault that leaves traffic flowing.
	Warning
	// Waiting is for an expected step that has not ended. It stops the path.
	Waiting
	// Denied is for a caller whom a policy or an access rule keeps out, which may be meant.
	Denied
	// Broken is for a fault that needs a person. It stops the path.
	Broken
)

func (v Verdict) String() string {
	return [...]string{"", "unchecked", "ok", "warning", "WAITING", "DENIED", "BROKEN"}[v]
}

// MarshalText gives the Verdict in lower case.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(strings.ToLower(v.String())), nil }

// Finding is what was seen of one link. A fault without a Fix names it in its Text.
type Finding struct {
	Link    Link    `json:"link"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
}

func (f Finding) fixedBy(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Hop is a Finding on the way of traffic, with the hops that the traffic may take next.
type Hop struct {
	Finding
	Next []Hop `json:"next,omitempty"`
}

// at makes a hop of a finding. One that is Absent leaves the next in its place.
func (f Finding) at(link Link, next ...Hop) []Hop {
	if f.Link = link; f.Verdict == Absent {
		return next
	}
	return []Hop{{f, next}}
}

// flatten lists the findings of hops, each before those that follow it.
func flatten(hops []Hop) (findings []Finding) {
	for _, hop := range hops {
		findings = append(append(findings, hop.Finding), flatten(hop.Next)...)
	}
	return findings
}

func (f Finding) stops() bool { return f.Verdict >= Waiting }

func (v Verdict) saying(format string, args ...any) Finding {
	return Finding{Verdict: v, Text: fmt.Sprintf(format, args...)}
}

// findingOf grades a problem, which may be nil.
func findingOf(problem *towlinev1.Problem) Finding {
	if problem == nil {
		return Finding{}
	}
	verdict := map[towlinev1.Severity]Verdict{towlinev1.Failure: Broken,
		towlinev1.Waiting: Waiting, towlinev1.Notice: Warning}[problem.Severity]
	return verdict.saying("%s [%s]", problem.Message, problem.Reason)
}

// gravest gives the first of the findings that matter most.
func gravest(findings ...Finding) (worst Finding) {
	for _, f := range findings {
		if f.Verdict > worst.Verdict {
			worst = f
		}
	}
	return worst
}

// softened is f as a warning at most, for a fault that leaves traffic flowing.
func (f Finding) softened() Finding {
	f.Verdict = min(f.Verdict, Warning)
	return f
}

// Section is the path of one thing, as far as it was followed.
type Section struct {
	Subject  string    `json:"subject"`
	Findings []Finding `json:"checks"`
	// Path is the way of its traffic, from the caller.
	Path []Hop `json:"path,omitempty"`
	// Answer is set if the user has asked about a caller.
	Answer *Answer `json:"answer,omitempty"`
}

// add records a finding, and reports whether the path goes on.
func (s *Section) add(link Link, f Finding) bool {
	if f.Link = link; f.Verdict != Absent {
		s.Findings = append(s.Findings, f)
	}
	return !f.stops()
}

func (s Section) all() []Finding { return slices.Concat(s.Findings, flatten(s.Path)) }

func (s Section) worst() Finding { return gravest(s.all()...) }

// distinct drops repeats, and keeps the order.
func distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}

// someOf lists items, or the first few of many.
func someOf(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
