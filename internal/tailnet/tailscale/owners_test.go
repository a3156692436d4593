package tailscale

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	us   = `{"operatorID":"nUS"}`
	them = `{"operatorID":"nTHEM"}`
	more = `{"operatorID":"nMORE","later":1}`
)

var ourClaim = tailnet.Claim{Name: "web", Owner: "nUS", Tags: []string{"tag:b", "tag:a"}, TCPPorts: []uint16{443, 80}}

func refs(entries ...string) string { return `{"ownerRefs":[` + strings.Join(entries, ",") + `]}` }

// ownedBy is a Service that has the tags and ports of ourClaim.
func ownedBy(annotation string) *service {
	return &service{serviceFields: serviceFields{
		Name: "svc:web", Comment: "any text", Tags: ourClaim.Tags, Ports: []string{"tcp:443", "tcp:80"},
		Annotations: map[string]string{ownerAnnotation: annotation},
	}}
}

func annotationOf(s *service) string {
	if s == nil {
		return ""
	}
	return s.Annotations[ownerAnnotation]
}

func TestOwnerAnnotation(t *testing.T) {
	exclusive := `{"operatorID":"nUS","resource":{"kind":"ProxyGroup","name":"api","uid":"1"}}`
	// An empty claimed or released means that nothing is written.
	for name, tt := range map[string]struct {
		annotation, claimed, released string
		foreign                       error
		deleted                       bool
	}{
		"ours":             {annotation: refs(us), deleted: true},
		"ours twice":       {annotation: refs(us, us), deleted: true},
		"theirs":           {annotation: refs(them, more), claimed: refs(them, more, us)},
		"shared":           {annotation: refs(them, us, more), released: refs(them, more)},
		"other key case":   {annotation: `{"ownerrefs":[{"operatorid":"nUS"}]}`, deleted: true},
		"theirs, key case": {annotation: `{"ownerrefs":[` + them + `]}`, claimed: refs(them, us)},
		"ID in other case": {annotation: refs(`{"operatorID":"nus"}`), claimed: refs(`{"operatorID":"nus"}`, us)},
		"empty":            {foreign: errNoOwners},
		"empty list":       {annotation: refs(), foreign: errNoOwners},
		"no list":          {annotation: `{}`, foreign: errNoOwners},
		"not JSON":         {annotation: `nUS`, foreign: errUnreadable},
		"entry without ID": {annotation: refs(us, `{}`), foreign: errUnreadable},
		"exclusive":        {annotation: refs(exclusive), foreign: errExclusive},
		"exclusive, later": {annotation: refs(them, exclusive), foreign: errExclusive},
	} {
		t.Run(name, func(t *testing.T) {
			current := ownedBy(tt.annotation)
			claimed, err := planClaim(current, ourClaim)
			if annotationOf(claimed) != tt.claimed || !errors.Is(err, tt.foreign) {
				t.Errorf("claim gives %q, %v; want %q, %v", annotationOf(claimed), err, tt.claimed, tt.foreign)
			}
			released, deleted := planRelease(current, "nUS")
			if annotationOf(released) != tt.released || deleted != tt.deleted {
				t.Errorf("release gives %q, %v; want %q, %v", annotationOf(released), deleted, tt.released, tt.deleted)
			}
			if owners := current.convert().Owners; (len(owners) == 0) != (tt.foreign != nil && !errors.Is(tt.foreign, errExclusive)) {
				t.Errorf("listed owners are %q", owners)
			}
			if annotationOf(current) != tt.annotation {
				t.Error("planning changed its input")
			}
		})
	}
}

func TestExclusiveOwnerAnnotation(t *testing.T) {
	claim := ourClaim
	claim.Exclusive = tailnet.Holder{Name: "api", UID: "1"}
	const want = `{"ownerRefs":[{"operatorID":"nUS","resource":{"kind":"ProxyGroup","name":"api","uid":"1"}}]}`
	if made, err := planClaim(nil, claim); err != nil || annotationOf(made) != want {
		t.Errorf("got %q, %v; want %q", annotationOf(made), err, want)
	}
	claim.Exclusive.Name = "only-a-hint"
	if _, err := planClaim(ownedBy(want), claim); err != nil {
		t.Errorf("the holder's UID under another name: %v", err)
	}
}

func TestOwnersInTheCommentDoNotCount(t *testing.T) {
	old := &service{serviceFields: serviceFields{Name: "svc:web", Comment: refs(us)}}
	if _, err := planClaim(old, ourClaim); !errors.Is(err, errNoOwners) {
		t.Errorf("got %v, want %v", err, errNoOwners)
	}
}

func TestOrderOfTagsAndPortsCounts(t *testing.T) {
	tags, ports := ourClaim, ourClaim
	tags.Tags, ports.TCPPorts = []string{"tag:a", "tag:b"}, []uint16{80, 443}
	for _, claim := range []tailnet.Claim{tags, ports} {
		next, err := planClaim(ownedBy(refs(us)), claim)
		if err != nil || next == nil || !slices.Equal(next.Tags, claim.Tags) || !slices.Equal(next.convert().TCPPorts, claim.TCPPorts) {
			t.Errorf("%+v gives %+v, %v", claim, next, err)
		}
	}
}

func TestWrittenJSON(t *testing.T) {
	const notice = `"comment":"This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify"`
	for name, tt := range map[string]struct{ current, want string }{
		"new": {`null`, `{"name":"svc:web",` + notice + `,"ports":["do-not-validate"],"tags":["tag:k8s"],
			"annotations":{"tailscale.com/owner-references":"{\"ownerRefs\":[{\"operatorID\":\"nUS\"}]}"}}`},
		"joined": {
			`{"name":"svc:web","displayName":"Shop","future":{"a":[1]},"addrs":["100.64.0.1","fd7a::1"],"ports":["tcp:1"],"tags":["tag:x"],
			"annotations":{"team":"red","tailscale.com/owner-references":"{\"ownerRefs\":[{\"operatorID\":\"nA\"}]}"}}`,
			`{"name":"svc:web","displayName":"Shop","future":{"a":[1]},"addrs":["100.64.0.1","fd7a::1"],"ports":["do-not-validate"],"tags":["tag:k8s"],` + notice + `,
			"annotations":{"team":"red","tailscale.com/owner-references":"{\"ownerRefs\":[{\"operatorID\":\"nA\"},{\"operatorID\":\"nUS\"}]}"}}`,
		},
	} {
		var current *service
		if err := json.Unmarshal([]byte(tt.current), &current); err != nil {
			t.Fatal(err)
		}
		next, planErr := planClaim(current, tailnet.Claim{Name: "web", Owner: "nUS", Tags: []string{"tag:k8s"}})
		written, err := json.Marshal(next)
		var got, want any
		if err := errors.Join(planErr, err, json.Unmarshal(written, &got), json.Unmarshal([]byte(tt.want), &want)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
