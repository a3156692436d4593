package translate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// FormTailnetEgress is the one form of that kind.
const FormTailnetEgress Form = "TailnetEgress"

// ReasonInvalidTailnetEgress is the reason for a mistake in one.
const ReasonInvalidTailnetEgress = "InvalidTailnetEgress"

const (
	// maxTargets bounds the work of a proxy at each dial.
	maxTargets = 256
	// maxTargetPorts is low, as each takes a Pod port for every peer.
	maxTargetPorts = 32
)

// TailnetEgress translates a TailnetEgress, given the Pods of its namespace.
func TailnetEgress(te *towlinev1.TailnetEgress, pods []*corev1.Pod, d Defaults) Result {
	r := &report{form: FormTailnetEgress}
	spec := newSpec(towlinev1.SourceTailnetEgress, te)
	spec.Fleet = names.Child(names.ParentTailnetEgress, te.Namespace, te.Name)
	spec.Device = &towlinev1.Device{
		Hostnames:  egressHostnames(te),
		Tags:       slices.Clone(d.Tags),
		ProxyClass: d.ProxyClass,
		Keep:       isOn(te, names.AnnotationKeepDevice),
	}
	if len(te.Spec.Tags) > 0 {
		spec.Device.Tags = slices.Clone(te.Spec.Tags)
	}
	if err := CheckTags(te.Spec.Tags); err != nil {
		r.invalidf("spec.tags", "spec.tags: %v", err)
	}
	if len(validation.IsDNS1035Label(names.ProxyService(te.Name))) > 0 {
		r.invalidf("metadata.name", "the name must begin with a letter, and have no dot and at most %d characters, as it names two Services: "+
			"re-create the TailnetEgress under such a name", validation.DNS1035LabelMaxLength-len(names.ProxyService("")))
	}
	spec.WideEgress = &towlinev1.WideEgress{
		To:       r.egressTargets(te.Spec.To),
		ExitNode: r.exitNode(te.Spec.ExitNode),
		Ports:    r.targetPorts(te.Spec.Ports),
		Callers:  r.callers(&te.Spec.PodSelector, pods),
	}
	r.checkLimits(spec, d.Tenants)
	r.refuseGuard(te, "a TailnetEgress", "pick its Pods with spec.podSelector")
	r.checkMetadata(te)
	return r.result(spec)
}

func egressHostnames(te *towlinev1.TailnetEgress) (hostnames []string) {
	const longestStem = 45
	stem := strings.ReplaceAll(te.Namespace+"-"+te.Name, ".", "-")
	if len(stem) > longestStem {
		stem = stem[:longestStem] + "-" + names.Hash(8, stem)
	}
	for ordinal := range wire.EgressPoolSize {
		hostnames = append(hostnames, names.Replica(stem+"-egress", ordinal))
	}
	return hostnames
}

// egressTargets leaves out the entries that have a mistake.
func (r *report) egressTargets(to []towlinev1.EgressTarget) (valid []towlinev1.EgressTarget) {
	if len(to) == 0 || len(to) > maxTargets {
		r.invalidf("spec.to", "spec.to has %d entries: list 1 to %d, and use tags, wildcards or ranges to match more", len(to), maxTargets)
	}
	for i, target := range to {
		if canonical, fault := canonicalTarget(target); fault == "" {
			valid = append(valid, canonical)
		} else {
			r.invalidf(fmt.Sprintf("spec.to[%d]", i), "spec.to[%d]: %s", i, fault)
		}
	}
	return valid
}

func canonicalTarget(t towlinev1.EgressTarget) (canonical towlinev1.EgressTarget, fault string) {
	switch text := t.String(); {
	case text == "" || !slices.Contains([]string{t.Tag, t.Name, t.CIDR}, text):
		fault = "set exactly one of tag, name and cidr, and begin a new entry for each further one"
	case t.Tag != "":
		if err := CheckTags([]string{t.Tag}); err != nil {
			fault = err.Error()
		}
	case t.Name != "":
		if t.Name = names.CanonicalDNS(t.Name); !isFullName(strings.ReplaceAll(t.Name, anything, "x")) {
			fault = fmt.Sprintf(`name %q is not a full DNS name: write it like "db-*.example-net.ts.net", or put an address under cidr`, clip(text))
		}
	default:
		prefix, exact := parseRange(t.CIDR)
		if t.CIDR = prefix.String(); !prefix.IsValid() {
			fault = fmt.Sprintf("cidr %q is not an address or a range: write it like 192.168.77.0/24", clip(text))
		} else if !exact {
			fault = fmt.Sprintf("cidr %q has host bits set: write %q, or the address alone", text, prefix)
		}
	}
	return t, fault
}

func (r *report) exitNode(text string) string {
	name := names.CanonicalDNS(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.String()
	}
	if text == "" || isLabel(name) || isFullName(name) {
		return name
	}
	r.invalidf("spec.exitNode", "spec.exitNode is %q: give the hostname, MagicDNS name or tailnet address of one exit node", clip(text))
	return ""
}

// targetPorts lists a port whatever is wrong with it, since no port at all would mean every port.
func (r *report) targetPorts(asked []towlinev1.TargetPort) (ports []towlinev1.TargetPort) {
	if len(asked) > maxTargetPorts {
		r.invalidf("spec.ports", "spec.ports has %d entries: list at most %d, or none to open every port through the proxy",
			len(asked), maxTargetPorts)
	}
	for i, port := range asked {
		field := fmt.Sprintf("spec.ports[%d]", i)
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.Name = cmp.Or(port.Name, PortName(port.Protocol, port.Port))
		switch {
		case port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP, len(validation.IsValidPortNum(int(port.Port))) > 0:
			r.invalidf(field, "%s is %d/%s: give a port from 1 to 65535, for TCP or UDP", field, port.Port, clip(string(port.Protocol)))
		case !isLabel(port.Name):
			r.invalidf(field, "%s has the name %q: write %s, in lower case", field, clip(port.Name), labelRule)
		case slices.ContainsFunc(ports, func(p towlinev1.TargetPort) bool { return p.Name == port.Name || samePort(p, port) }):
			r.invalidf(field, "%s repeats the name or number of an earlier port: change it, or remove it", field)
		}
		ports = append(ports, port)
	}
	return ports
}

// PortName is the name of a Service's port for which the user has chosen none.
func PortName(protocol corev1.Protocol, port int32) string {
	return fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port)
}

func samePort(a, b towlinev1.TargetPort) bool { return a.Protocol == b.Protocol && a.Port == b.Port }

// narrowWideEgress takes the callers as they are now, as other jobs do their backends: an address may have passed to another Pod.
func narrowWideEgress(had *towlinev1.WideEgress, asked towlinev1.WideEgress) {
	had.Callers = asked.Callers
	had.To = slices.DeleteFunc(had.To, func(t towlinev1.EgressTarget) bool {
		return !slices.ContainsFunc(asked.To, func(now towlinev1.EgressTarget) bool {
			return now == t || rangeWithin(t.CIDR, now.CIDR) || now.MatchesName(t.Name)
		})
	})
	if had.ExitNode != asked.ExitNode {
		had.ExitNode = ""
	}
	if len(asked.Ports) == 0 {
		return
	}
	if len(had.Ports) == 0 {
		if r := (&report{}); r.targetPorts(asked.Ports) != nil && len(r.findings) == 0 {
			had.Ports = asked.Ports
		}
	}
	had.Ports = slices.DeleteFunc(had.Ports, func(p towlinev1.TargetPort) bool { return !asked.AllowsPort(p.Protocol, p.Port) })
	if len(had.Ports) == 0 {
		had.To = nil // No port would mean every port.
	}
}
