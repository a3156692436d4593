package model

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"tailscale.com/tailcfg"
	"tailscale.com/types/ipproto"
)

// DoNotValidate turns the port check off when it is a Service's only port.
const DoNotValidate = "do-not-validate"

const maxDisplayName = 64

// ServiceSpec is the definition of a Tailscale Service.
type ServiceSpec struct {
	// Name is "svc:" and one DNS label.
	Name                 string
	DisplayName, Comment string
	// Addrs is the IPv4 and then the IPv6 address. A new Service needs neither.
	Addrs       []netip.Addr
	Annotations map[string]string
	// Ports are of the form "tcp:443", or just [DoNotValidate].
	Ports []string
	Tags  []string
}

func (s ServiceSpec) clone() ServiceSpec {
	s.Addrs, s.Ports, s.Tags = slices.Clone(s.Addrs), slices.Clone(s.Ports), slices.Clone(s.Tags)
	s.Annotations = maps.Clone(s.Annotations)
	return s
}

// Service is a snapshot of a Tailscale Service.
type Service struct {
	ServiceSpec
	// DNSName is the full MagicDNS name, with no final dot.
	DNSName string
	// Primary is the ID of the device that clients are sent to, if there is one.
	Primary string
	// Hosts are the devices that configure or advertise it, oldest first.
	Hosts []Host
}

// ApprovalLevel says whether, and how, a host was approved.
type ApprovalLevel string

// The approval levels, as the REST API spells them.
const (
	NotApproved    ApprovalLevel = "not-approved"
	ApprovedAuto   ApprovalLevel = "approved:auto"
	ApprovedManual ApprovalLevel = "approved:manual"
)

// Host is one device's standing with one Service.
type Host struct {
	DeviceID string
	Approval ApprovalLevel
	// Advertised is false for a host that only has the Service in its serve config.
	Advertised bool
	// Configured says that the host offers every port that the Service defines.
	Configured bool
	Connected  bool
}

type service struct {
	spec      ServiceSpec
	addrs     addrPair
	ports     []tailcfg.ProtoPortRange
	decisions map[tailcfg.NodeID]bool // an administrator's approvals and refusals
	primary   *node
}

func (t *Tailnet) approval(s *service, n *node) ApprovalLevel {
	approved, decided := s.decisions[n.id]
	switch {
	case len(n.tags) == 0, decided && !approved:
		return NotApproved
	case decided:
		return ApprovedManual
	case t.modes.serviceApproval.get(s.spec.Name, n.tags) == AutoApproval:
		return ApprovedAuto
	}
	return NotApproved
}

// coveredBy reports whether offer includes every port that s defines.
func (s *service) coveredBy(offer *tailcfg.VIPService) bool {
	for _, want := range s.ports {
		if !slices.ContainsFunc(offer.Ports, func(have tailcfg.ProtoPortRange) bool {
			return (have.Proto == 0 || have.Proto == want.Proto) &&
				have.Ports.First <= want.Ports.First && want.Ports.Last <= have.Ports.Last
		}) {
			return false
		}
	}
	return true
}

func (t *Tailnet) serviceSnapshot(s *service) Service {
	out := Service{ServiceSpec: s.spec.clone(), DNSName: t.serviceFQDN(s.spec.Name)}
	if s.primary != nil {
		out.Primary = s.primary.stableID()
	}
	for _, n := range t.nodes {
		if offer := n.offers[s.spec.Name]; offer != nil {
			out.Hosts = append(out.Hosts, Host{
				DeviceID: n.stableID(), Approval: t.approval(s, n),
				Advertised: offer.Active, Configured: s.coveredBy(offer), Connected: n.connected(),
			})
		}
	}
	return out
}

// Services returns every Service, by name.
func (t *Tailnet) Services() []Service {
	t.mu.Lock()
	defer t.mu.Unlock()
	out := make([]Service, 0, len(t.services))
	for _, name := range slices.Sorted(maps.Keys(t.services)) {
		out = append(out, t.serviceSnapshot(t.services[name]))
	}
	return out
}

// Service returns the Service with the given name, such as "svc:web".
func (t *Tailnet) Service(name string) (Service, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, err := t.serviceByName(name)
	if err != nil {
		return Service{}, err
	}
	return t.serviceSnapshot(s), nil
}

// PutService creates or replaces a Service. An update must repeat both addresses.
func (t *Tailnet) PutService(spec ServiceSpec) (Service, error) {
	return t.PutServiceAt(spec.Name, spec)
}

// PutServiceAt is [Tailnet.PutService] for the Service now called name, which is
// renamed if spec names another.
func (t *Tailnet) PutServiceAt(name string, spec ServiceSpec) (Service, error) {
	ports, err := checkServiceSpec(spec)
	if err != nil {
		return Service{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.services[name]
	if err := t.checkServiceName(s, name, spec.Name); err != nil {
		return Service{}, err
	}
	if s == nil && len(t.services) >= t.config.ServiceQuota {
		// The hosted service's words and status are not known.
		return Service{}, refuse("this tailnet has reached its limit of %d services", t.config.ServiceQuota)
	}
	addrs, err := t.serviceAddrs(s, spec.Addrs)
	if err != nil {
		return Service{}, err
	}
	if s == nil {
		s = &service{decisions: map[tailcfg.NodeID]bool{}}
	}
	s.spec, s.addrs, s.ports = spec.clone(), addrs, ports
	s.spec.Addrs = addrs.list()
	delete(t.services, name)
	t.services[spec.Name] = s
	out := t.serviceSnapshot(s)
	// Nothing follows from a Service that has no host, as most have none when they are made.
	if s.primary != nil || len(out.Hosts) > 0 {
		t.settle(time.Now())
	}
	t.announce()
	return out, nil
}

// DeleteService removes a Service, whether or not it has hosts.
func (t *Tailnet) DeleteService(name string) error {
	return t.update(func() error {
		_, err := t.serviceByName(name)
		delete(t.services, name)
		return err
	})
}

// ApproveHost records an administrator's decision on a device as a host of a
// Service. It overrides automatic approval.
func (t *Tailnet) ApproveHost(name, deviceID string, approved bool) error {
	return t.updateNode(deviceID, func(n *node) error {
		s, err := t.serviceByName(name)
		if err != nil {
			return err
		}
		if len(n.tags) == 0 {
			return refuse("service hosts must be tagged nodes")
		}
		s.decisions[n.id] = approved
		return nil
	})
}

// HostApproval returns a device's approval as a host of a Service.
func (t *Tailnet) HostApproval(name, deviceID string) (ApprovalLevel, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, err := t.serviceByName(name)
	if err != nil {
		return "", err
	}
	n, err := t.nodeByID(deviceID)
	if err != nil {
		return "", err
	}
	return t.approval(s, n), nil
}

func (t *Tailnet) serviceByName(name string) (*service, error) {
	if s := t.services[name]; s != nil {
		return s, nil
	}
	if err := checkServiceSyntax(name); err != nil {
		return nil, err
	}
	if err := t.checkNoMachineNamed(name); err != nil {
		return nil, err
	}
	return nil, &NotFoundError{"service"}
}

func (t *Tailnet) checkNoMachineNamed(service string) error {
	if t.nodeByLabel(strings.TrimPrefix(service, servicePrefix)) != nil {
		return refuse("name exists but is not a service")
	}
	return nil
}

func (t *Tailnet) checkServiceName(existing *service, name, newName string) error {
	switch {
	case name == newName:
	case existing == nil:
		return refuse("name %q does not match %q in the path", newName, name)
	case t.services[newName] != nil:
		return refuse("service %q already exists", newName)
	}
	return t.checkNoMachineNamed(newName)
}

// serviceAddrs works out a Service's addresses from those that a write asks for.
func (t *Tailnet) serviceAddrs(existing *service, asked []netip.Addr) (addrPair, error) {
	if existing == nil {
		if len(asked) > 1 {
			return addrPair{}, refuse("when creating a service, addrs must be empty or contain a single IPv4 address")
		}
		addrs := t.allocateAddrs()
		if len(asked) == 1 {
			addrs.v4 = asked[0]
		}
		return addrs, t.checkFreeIPv4(addrs.v4)
	}
	switch {
	case len(asked) != 2:
		return addrPair{}, refuse("when updating a service, addrs must contain 2 elements")
	case asked[1] != existing.addrs.v6:
		return addrPair{}, refuse("the IPv6 address of a service cannot be changed")
	case asked[0] == existing.addrs.v4:
		return existing.addrs, nil
	}
	return addrPair{asked[0], asked[1]}, t.checkFreeIPv4(asked[0])
}

func checkServiceSyntax(name string) error {
	if err := tailcfg.ServiceName(name).Validate(); err != nil {
		return refuse("invalid service name: %v", err)
	}
	return nil
}

// checkServiceSpec checks what can be checked without the tailnet, and returns
// the ports that a host must offer.
func checkServiceSpec(spec ServiceSpec) ([]tailcfg.ProtoPortRange, error) {
	if err := checkServiceSyntax(spec.Name); err != nil {
		return nil, err
	}
	if err := checkTagSyntax(spec.Tags); err != nil {
		return nil, err
	}
	switch {
	case utf8.RuneCountInString(spec.DisplayName) > maxDisplayName:
		return nil, refuse("displayName must be at most %d characters", maxDisplayName)
	case len(spec.Ports) == 0:
		return nil, refuse("ports must not be empty")
	case slices.Equal(spec.Ports, []string{DoNotValidate}):
		return nil, nil
	}
	ports, err := tailcfg.ParseProtoPortRanges(spec.Ports)
	if err != nil {
		return nil, refuse("invalid ports %q: %v", spec.Ports, err)
	}
	for _, p := range ports {
		if p.Proto != int(ipproto.TCP) || p.Ports.First == 0 {
			return nil, refuse("invalid port %q: want tcp:<1-65535>", p.String())
		}
	}
	return ports, nil
}
