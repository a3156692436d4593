package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Dialect is the control plane for which a policy is written.
type Dialect string

// The dialects.
const (
	// InUse stands for that of the object's own control plane.
	InUse     Dialect = "auto"
	Tailscale Dialect = "tailscale"
	Headscale Dialect = "headscale"
)

// Dialects lists them all.
var Dialects = []Dialect{InUse, Tailscale, Headscale}

const (
	members = "autogroup:member"
	// toChoose stands for those whom the user wants to have a capability.
	toChoose = "group:CHOOSE"
)

// Policy is the lines that objects need in a tailnet's policy. Its JSON is that of the policy file.
type Policy struct {
	TagOwners     map[string][]string `json:"tagOwners,omitempty"`
	AutoApprovers approvers           `json:"autoApprovers,omitzero"`
	Grants        []grant             `json:"grants,omitempty"`
	ACLs          []acl               `json:"acls,omitempty"`
	NodeAttrs     []nodeAttr          `json:"nodeAttrs,omitempty"`
	// Notes say what the user must still decide.
	Notes []string `json:"-"`
}

type approvers struct {
	Services map[string][]string `json:"services,omitempty"`
	Routes   map[string][]string `json:"routes,omitempty"`
	ExitNode []string            `json:"exitNode,omitempty"`
}

type grant struct {
	Src []string              `json:"src"`
	Dst []string              `json:"dst"`
	IP  []string              `json:"ip,omitempty"`
	App map[string][]struct{} `json:"app,omitempty"`
}

type acl struct {
	Action string   `json:"action"`
	Src    []string `json:"src"`
	Proto  string   `json:"proto,omitempty"`
	Dst    []string `json:"dst"`
}

type nodeAttr struct {
	Target []string `json:"target"`
	Attr   []string `json:"attr"`
}

// port is one that is granted.
type port struct {
	protocol corev1.Protocol
	number   int32
}

// Policy gives the lines for one object, or for all in the operator's own tailnet if only is nil.
func (d *Doctor) Policy(ctx context.Context, only *towlinev1.Source, dialect Dialect) (*Policy, error) {
	var paths []*path
	switch {
	case only == nil:
		for _, row := range d.rows {
			if row.State != status.Ignored && !isRoute(row.Kind) {
				paths = append(paths, d.newPath(row))
			}
		}
	case isRoute(only.Kind):
		paths = d.parentPaths(ctx, *only)
	default:
		paths = d.pathsOf(*only)
	}
	if d.snapshot.Hidden[status.KindExposure] || d.snapshot.Operator == nil {
		return nil, fmt.Errorf("the policy depends on the operator's settings and Exposures: you need to list both in namespace %s",
			d.snapshot.OperatorNamespace)
	}
	if len(paths) == 0 {
		return nil, errors.New("nothing here is exposed, so nothing needs a policy: see towline status -A")
	}
	policy := &Policy{TagOwners: map[string][]string{}}
	for _, p := range paths {
		if only == nil && p.spec.Tailnet != "" {
			policy.note("%s is in Tailnet %s, and left out: name it to get its lines", p.row.Source(), p.spec.Tailnet)
			continue
		}
		w := policyWriter{Policy: policy, path: p, headscale: dialect == Headscale || dialect == InUse && p.onHeadscale(ctx)}
		w.write(ctx)
	}
	return policy, nil
}

func (p *path) onHeadscale(ctx context.Context) bool {
	if p.spec.Tailnet == "" {
		return p.snapshot.Settings.Headscale != nil
	}
	if net := p.plane(ctx, p.spec.Tailnet).net; net != nil {
		return !net.Capabilities().Services
	}
	return p.row.Exposure != nil && p.row.Exposure.Status.Routed
}

func (p *Policy) note(format string, args ...any) {
	p.Notes = distinct(append(p.Notes, fmt.Sprintf(format, args...)))
}

// policyWriter adds one object's lines to a Policy.
type policyWriter struct {
	*Policy
	*path
	headscale bool
}

func (w policyWriter) write(ctx context.Context) {
	tags := w.proxyTags()
	if w.row.Exposure == nil && w.row.Object != nil && w.row.State != "" {
		asked := strings.FieldsFunc(w.row.Object.GetAnnotations()[names.AnnotationTags], func(c rune) bool { return c == ',' || c == ' ' })
		tags = append(tags, w.deviceTags(asked)...)
		w.note("%s is not served yet, so only its tags are known", w.row.Source())
	}
	w.own(tags)
	// The tag that marks an install's devices would grant access to all of them.
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return tag == w.snapshot.Settings.Fleets.OwnerTag })
	// A new job adds its lines here.
	switch spec := w.spec; {
	case spec.HTTP != nil, spec.Forward != nil:
		w.inbound(tags)
	case spec.Egress != nil:
		w.egress(ctx, tags)
	case spec.WideEgress != nil:
		w.wideEgress(ctx, tags)
	case spec.Router != nil:
		w.router(tags)
	case w.row.Exposure != nil:
		w.note("%s also needs a grant from %s to what it reaches", w.row.Source(), strings.Join(tags, ", "))
	}
}

// own lets the operator hand out tags.
func (w policyWriter) own(tags []string) {
	operator := w.snapshot.Settings.Defaults.OperatorTags
	for _, tag := range tags {
		w.TagOwners[tag] = operator
	}
	for _, tag := range operator {
		if w.TagOwners[tag] = []string{tag}; w.headscale {
			w.TagOwners[tag] = []string{} // An API key has no tag, so this one only stands for the operator.
		}
	}
}

func (w policyWriter) inbound(tags []string) {
	dst := tags
	if shared := w.spec.Shared; shared == nil {
		w.note("a grant to a tag reaches every device with that tag")
	} else if w.headscale {
		dst = []string{"ADDRESS"}
		if len(w.row.Addresses) > 0 && w.row.Exposure.Status.Routed {
			dst = []string{w.row.Addresses[0] + "/32"}
		} else {
			w.note("%s has no address from Headscale yet: put that in place of ADDRESS, as a /32", w.row.Source())
		}
		approve(&w.AutoApprovers.Routes, dst[0], tags)
		w.nameserver(tags)
	} else {
		dst = []string{"svc:" + shared.Hostname}
		w.own(shared.Tags)
		approve(&w.AutoApprovers.Services, dst[0], tags)
	}
	var ports []port
	var src, capabilities []string
	branches := w.branches()
	for _, b := range branches {
		ports = append(ports, port{b.listener.Protocol.Transport(), b.listener.Port})
		src = append(src, callersOf(cmp.Or(b.rule.Access, b.listener.Access))...)
		for _, access := range []*towlinev1.Access{b.listener.Access, b.rule.Access} {
			capabilities = append(capabilities, ptr.Deref(access, towlinev1.Access{}).Capabilities...)
		}
	}
	if http := w.spec.HTTP; http != nil && len(ports) == 0 {
		for _, l := range http.StoredListeners() {
			ports = append(ports, port{l.Protocol.Transport(), l.Port})
		}
	}
	if len(branches) == 0 {
		src = []string{members}
	}
	if len(src) > 0 {
		w.allow(distinct(src), dst, distinct(ports))
	} else {
		w.note("%s admits nobody, so it gets no grant", w.row.Source())
	}
	for _, capability := range distinct(capabilities) {
		w.Grants = appendNew(w.Grants, grant{Src: []string{toChoose}, Dst: dst, App: map[string][]struct{}{capability: {{}}}})
		w.note("in place of %s, name who is to have %s", toChoose, capability)
	}
	switch {
	case w.spec.HTTP == nil || !w.spec.HTTP.Funnel:
	case w.headscale:
		w.note("%s asks for Funnel, which Headscale lacks", w.row.Source())
	default:
		w.NodeAttrs = appendNew(w.NodeAttrs, nodeAttr{Target: tags, Attr: []string{"funnel"}})
	}
}

// nameserver opens the address at which ingress groups name shared addresses on Headscale.
func (w policyWriter) nameserver(tags []string) {
	if settings := w.snapshot.Settings.Headscale; settings != nil && w.spec.Tailnet == "" && settings.Hosting.DNSAddress.IsValid() {
		route := settings.Hosting.DNSAddress.String() + "/32"
		approve(&w.AutoApprovers.Routes, route, tags)
		w.allow([]string{members}, []string{route}, []port{{corev1.ProtocolUDP, 53}, {corev1.ProtocolTCP, 53}})
	}
}

// callersOf gives the narrowest sources that cover all whom an access rule admits.
func callersOf(access *towlinev1.Access) []string {
	if access == nil {
		return []string{members}
	}
	src := slices.Concat(access.Users, access.Tags, access.Ranges)
	for i, entry := range src {
		if strings.HasPrefix(entry, "*@") {
			src[i] = members
		}
	}
	if len(access.Capabilities) > 0 {
		src = append(src, toChoose)
	}
	return src
}

func (w policyWriter) egress(ctx context.Context, tags []string) {
	dst := w.spec.Egress.IP
	if name := w.spec.Egress.FQDN; name != "" {
		dst = "TARGET"
		for _, device := range w.plane(ctx, w.spec.Tailnet).devices {
			if device.Name == tailnet.FirstLabel(name) && cmp.Or(device.Domain, tailnet.DomainOf(name)) == tailnet.DomainOf(name) &&
				len(device.Addresses) > 0 {
				dst = device.Addresses[0].String()
			}
		}
		if dst == "TARGET" {
			w.note("no device is known as %s: put its tag, address or svc: name in place of TARGET", name)
		}
	}
	var ports []port
	for _, declared := range w.spec.Egress.Ports {
		ports = append(ports, port{cmp.Or(declared.Protocol, corev1.ProtocolTCP), declared.Port})
	}
	w.allow(tags, []string{dst}, ports)
}

func (w policyWriter) router(tags []string) {
	router := w.spec.Router
	for _, route := range router.Routes {
		approve(&w.AutoApprovers.Routes, route, tags)
	}
	if len(router.Routes) > 0 {
		w.allow([]string{members}, router.Routes, nil)
	}
	if router.ExitNode {
		w.AutoApprovers.ExitNode = distinct(append(w.AutoApprovers.ExitNode, tags...))
		w.allow([]string{members}, []string{"autogroup:internet"}, nil)
	}
	if router.AppConnector {
		w.note("%s also needs its domains under nodeAttrs, and approval of the routes that it learns", w.row.Source())
	}
}

func approve(approved *map[string][]string, what string, tags []string) {
	if *approved == nil {
		*approved = map[string][]string{}
	}
	(*approved)[what] = distinct(append((*approved)[what], tags...))
}

// allow grants ports, or all if there are none. Every Headscale reads acls, and only later ones grants.
func (w policyWriter) allow(src, dst []string, ports []port) {
	if slices.Contains(src, members) {
		w.note("%s is every user: narrow it to those who need access", members)
	}
	var ip []string
	numbers := map[string][]string{}
	for _, p := range ports {
		protocol := strings.ToLower(string(p.protocol))
		ip, numbers[protocol] = append(ip, fmt.Sprint(protocol, ":", p.number)), append(numbers[protocol], fmt.Sprint(p.number))
	}
	if len(ports) == 0 {
		ip, numbers[""] = []string{"*"}, []string{"*"}
	}
	if !w.headscale {
		w.Grants = appendNew(w.Grants, grant{Src: src, Dst: dst, IP: ip})
		return
	}
	for _, protocol := range slices.Sorted(maps.Keys(numbers)) {
		rule := acl{Action: "accept", Src: src, Proto: protocol}
		for _, host := range dst {
			rule.Dst = append(rule.Dst, host+":"+strings.Join(numbers[protocol], ","))
		}
		w.ACLs = appendNew(w.ACLs, rule)
	}
}

func appendNew[T grant | acl | nodeAttr](list []T, item T) []T {
	if slices.ContainsFunc(list, func(other T) bool { return reflect.DeepEqual(other, item) }) {
		return list
	}
	return append(list, item)
}

// String gives the Policy as people write one: an entry a line, after the notes as comments.
func (p *Policy) String() string {
	var text strings.Builder
	for _, note := range p.Notes {
		text.WriteString("// " + terminal.Printable(note) + "\n")
	}
	raw, _ := json.Marshal(p) // It has nothing that cannot be encoded.
	parsed, _ := hujson.Parse(raw)
	// The formatter keeps on one line what has no line break inside, and breaks up the rest.
	for i := range parsed.Value.(*hujson.Object).Members {
		section := &parsed.Value.(*hujson.Object).Members[i]
		section.Name.BeforeExtra = hujson.Extra("\n")
		switch entries := section.Value.Value.(type) {
		case *hujson.Object:
			entries.Members[0].Name.BeforeExtra = hujson.Extra("\n")
		case *hujson.Array:
			entries.Elements[0].BeforeExtra = hujson.Extra("\n")
		}
	}
	parsed.Format()
	return text.String() + strings.ReplaceAll(parsed.String(), "\t", "  ")
}
