package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// DERPRegion is the ID of the only DERP region, which is every device's home.
const DERPRegion = 1

const (
	funnelPortsCap  = tailcfg.CapabilityFunnelPorts + "?ports=443,8443,10000"
	appConnectorCap = "tailscale.com/app-connectors"
)

// NetMap is all that one device is told. It shares memory with other maps, so
// it must not be changed.
type NetMap struct {
	Self *tailcfg.Node
	// Peers are in order of ID. An unchanged peer keeps its pointer, unless some of its routes are hidden.
	Peers  []*tailcfg.Node
	Users  []tailcfg.UserProfile
	DNS    *tailcfg.DNSConfig
	Filter []tailcfg.FilterRule
	// ServicesOutdated says that the device's Services have changed since it
	// last reported them.
	ServicesOutdated bool
	// Stale is closed once the tailnet has changed.
	Stale <-chan struct{}
}

// view is the part of the network maps that all devices share. It is built at
// most once per change, however many devices are listening.
type view struct {
	stale   chan struct{}
	peers   map[*node]map[*node]*tailcfg.Node // by the host that the client prefers
	hosted  map[*node][]*service
	users   []tailcfg.UserProfile
	records []tailcfg.DNSRecord
	rules   []rule
}

// NetMap returns a device's current network map.
func (t *Tailnet) NetMap(id Identity) (NetMap, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.identify(id)
	if err != nil {
		return NetMap{}, err
	}
	if t.view.stale != t.stale {
		t.view = t.buildView()
	}
	peers := t.view.peers[n.preferredHost]
	self := *peers[n]
	profile, users := t.ownProfile(n), t.view.users
	if profile.ID != self.User {
		self.User, users = profile.ID, append(slices.Clip(users), profile)
	}
	self.CapMap = t.selfCaps(n)
	m := NetMap{
		Self: &self, Users: users, DNS: t.withNameservers(t.dnsConfig(n)), Stale: t.stale,
		ServicesOutdated: n.offersHash != n.hostinfo.ServicesHash(),
	}
	if !n.admitted(time.Now()) {
		return m, nil
	}
	m.Filter = filterFor(t.view.rules, n)
	for _, peer := range t.nodes {
		if peer != n && peer.authorized && related(t.view.rules, n, peer) {
			m.Peers = append(m.Peers, t.asSeenBy(n, peer, peers[peer]))
		}
	}
	return m, nil
}

func (t *Tailnet) buildView() view {
	v := view{stale: t.stale, peers: map[*node]map[*node]*tailcfg.Node{}, hosted: map[*node][]*service{}}
	for _, name := range slices.Sorted(maps.Keys(t.services)) {
		for _, addr := range t.services[name].addrs.list() {
			v.records = append(v.records, tailcfg.DNSRecord{Name: t.serviceFQDN(name) + ".", Value: addr.String()})
		}
	}
	for _, n := range t.nodes {
		if v.peers[n.preferredHost] == nil {
			v.peers[n.preferredHost] = t.peersFor(n.preferredHost)
		}
		v.hosted[n] = t.hostedBy(n)
		if owner := t.owner(n); !slices.ContainsFunc(v.users, func(u tailcfg.UserProfile) bool { return u.ID == owner.ID }) {
			v.users = append(v.users, owner)
		}
	}
	v.rules = t.compile(v.hosted)
	return v
}

// hostedBy returns the Services that n has configured and is approved for, by name.
func (t *Tailnet) hostedBy(n *node) []*service {
	var hosted []*service
	for _, name := range slices.Sorted(maps.Keys(n.offers)) {
		if s := t.services[name]; s != nil && t.approval(s, n) != NotApproved {
			hosted = append(hosted, s)
		}
	}
	return hosted
}

// peer describes n as others see it. served holds the addresses of the Services
// that it is primary for.
func (t *Tailnet) peer(n *node, served []netip.Prefix) *tailcfg.Node {
	primary := t.primaryRoutes(n)
	exit := slices.DeleteFunc(n.enabledRoutes(), func(p netip.Prefix) bool { return !isExitRoute(p) })
	peer := &tailcfg.Node{
		ID: n.id, StableID: tailcfg.StableNodeID(n.stableID()), Name: t.fqdn(n.label) + ".",
		User: t.owner(n).ID, Tags: n.tags, Created: n.created.UTC(), Cap: n.capVersion,
		Key: n.nodeKey, Machine: n.machineKey, DiscoKey: n.discoKey,
		Addresses:     n.addrs.prefixes(),
		AllowedIPs:    slices.Concat(n.addrs.prefixes(), exit, primary, served),
		PrimaryRoutes: slices.Concat(primary, served),
		Endpoints:     n.endpoints, HomeDERP: DERPRegion, Hostinfo: n.publicInfo,
		Online: new(n.connected()), MachineAuthorized: n.authorized, Expired: n.expired(time.Now()),
	}
	if n.wireGuardOnly {
		peer.IsWireGuardOnly, peer.HomeDERP = true, 0
	}
	if !n.expiryDisabled {
		peer.KeyExpiry = n.expires.UTC()
	}
	if !n.connected() {
		peer.LastSeen = new(n.lastSeen.UTC())
	}
	return peer
}

func (t *Tailnet) selfCaps(n *node) tailcfg.NodeCapMap {
	caps := tailcfg.NodeCapMap{}
	if t.config.Headscale != nil {
		return caps
	}
	if t.modes.https.get("", n.tags) {
		caps[tailcfg.CapabilityHTTPS] = nil
	}
	if t.policy.selects(t.policy.Funnel, n) {
		caps[tailcfg.NodeAttrFunnel], caps[funnelPortsCap] = nil, nil
	}
	if hosted := t.view.hosted[n]; len(hosted) > 0 {
		addrs := tailcfg.ServiceIPMappings{}
		for _, s := range hosted {
			addrs[tailcfg.ServiceName(s.spec.Name)] = s.addrs.list()
		}
		caps[tailcfg.NodeAttrServiceHost] = []tailcfg.RawMessage{capValue(addrs)}
	}
	for _, app := range t.policy.AppConnectors {
		caps[appConnectorCap] = append(caps[appConnectorCap], capValue(app))
		caps[tailcfg.NodeAttrStoreAppCRoutes] = nil
	}
	for _, attr := range t.policy.NodeAttrs {
		if t.policy.selects(attr.Targets, n) {
			for name, values := range attr.Caps {
				caps[name] = slices.Concat(caps[name], values)
			}
		}
	}
	return caps
}

func capValue[T tailcfg.ServiceIPMappings | AppConnector](v T) tailcfg.RawMessage {
	encoded, _ := json.Marshal(v) // these types hold only strings and addresses
	return tailcfg.RawMessage(encoded)
}

func (t *Tailnet) dnsConfig(n *node) *tailcfg.DNSConfig {
	if t.config.Headscale != nil {
		return t.headscaleDNS()
	}
	return &tailcfg.DNSConfig{
		Proxied:      true,
		Domains:      []string{t.config.Domain},
		CertDomains:  t.certDomains(n),
		ExtraRecords: t.serviceRecords(n),
		Routes:       t.appConnectorRoutes(n),
	}
}

func (t *Tailnet) certDomains(n *node) []string {
	if !t.modes.https.get("", n.tags) {
		return nil
	}
	domains := []string{t.fqdn(n.label)}
	for _, s := range t.view.hosted[n] {
		if t.grantsName(n, s) {
			domains = append(domains, t.serviceFQDN(s.spec.Name))
		}
	}
	return domains
}

// mayCertify reports whether domain is among n's certDomains, without listing them.
func (t *Tailnet) mayCertify(n *node, domain string) bool {
	label, inTailnet := strings.CutSuffix(domain, "."+t.config.Domain)
	if !inTailnet || !t.modes.https.get("", n.tags) {
		return false
	}
	s := t.services[servicePrefix+label]
	return label == n.label || s != nil && t.grantsName(n, s)
}

// grantsName reports whether n may get a certificate for a Service's name.
func (t *Tailnet) grantsName(n *node, s *service) bool {
	offer, mode := n.offers[s.spec.Name], t.modes.cert.get(s.spec.Name, n.tags)
	return offer != nil && t.approval(s, n) != NotApproved && (mode == CertWhenConfigured || mode == CertWhenAdvertised && offer.Active)
}

// appConnectorRoutes sends a client's look-ups of each app's domains to the
// app's connectors, which learn routes from the answers.
func (t *Tailnet) appConnectorRoutes(client *node) map[string][]*dnstype.Resolver {
	routes := map[string][]*dnstype.Resolver{}
	for _, app := range t.policy.AppConnectors {
		connectors := slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool {
			return !n.isAppConnector() || !t.policy.selects(app.Connectors, n)
		})
		if slices.Contains(connectors, client) {
			continue
		}
		for _, n := range connectors {
			addr, ok := peerAPI(n.hostinfo, n.addrs.v4)
			if !ok || !n.connected() {
				continue
			}
			for _, domain := range app.Domains {
				domain = strings.TrimPrefix(domain, "*.")
				routes[domain] = append(routes[domain], &dnstype.Resolver{Addr: fmt.Sprintf("http://%s/dns-query", addr)})
			}
		}
	}
	return routes
}

func (n *node) isAppConnector() bool { return n.hostinfo.AppConnector().EqualBool(true) }

func (n *node) isExitNode() bool { return slices.Contains(n.enabledRoutes(), tsaddr.AllIPv4()) }

// PeerAPI returns the tailnet address of the device's PeerAPI, once it has one.
func (d Device) PeerAPI() (netip.AddrPort, bool) { return peerAPI(d.Hostinfo, d.IPv4) }

func peerAPI(info tailcfg.HostinfoView, addr netip.Addr) (netip.AddrPort, bool) {
	for _, s := range info.Services().All() {
		if s.Proto == tailcfg.PeerAPI4 {
			return netip.AddrPortFrom(addr, s.Port), true
		}
	}
	return netip.AddrPort{}, false
}
