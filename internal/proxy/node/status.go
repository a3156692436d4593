package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/netmap"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// Status is what a device is, and has in effect, at one moment.
type Status struct {
	wire.Device
	// Instance changes whenever tsnet is started anew.
	Instance uint64
	// Own are the device's addresses.
	Own []netip.Addr
	// CertDomains are the names that it may get certificates for.
	CertDomains map[string]bool
	Services    map[tailcfg.ServiceName]ServiceStatus
	// Advertised is what Advertise has put into effect.
	Advertised map[netip.Addr]bool
	// Routing is what SetRouting has put into effect.
	Routing Routing
	// Routes are all that are advertised, learned ones included.
	Routes []netip.Prefix
	// FunnelOpen says that SetFunnel is in effect, and FunnelAllowed that the tailnet permits it.
	FunnelOpen, FunnelAllowed bool
	// Cached is true while the network map is that of an earlier run. Notice says so once that has lasted.
	Cached bool
	Notice *towlinev1.Problem
	// Inherited is true if that run was in another Pod, so that this one has yet to reach the control plane.
	Inherited bool
}

// ServiceStatus is the state of one hosted Tailscale Service.
type ServiceStatus struct {
	// Service is what is in effect.
	Service
	// Addresses are known once the control plane lets this device host it.
	Addresses []netip.Addr
	// Confirmed says that the control plane knows it to be advertised, or is away and has left it as it was.
	Confirmed bool
}

// Equal reports whether both are the same.
func (s ServiceStatus) Equal(other ServiceStatus) bool {
	return s.equal(other.Service) && s.Confirmed == other.Confirmed && slices.Equal(s.Addresses, other.Addresses)
}

var (
	problemNoKey = &towlinev1.Problem{Reason: reason.WaitingForAuthKey, Severity: towlinev1.Waiting,
		Message: "the proxy is waiting for an auth key from the operator"}
	problemConnecting = &towlinev1.Problem{Reason: reason.Connecting, Severity: towlinev1.Waiting,
		Message: "the proxy is connecting to the tailnet; if this lasts, check that its Pod can reach the control plane and a DERP relay"}
	problemLoggedOut = &towlinev1.Problem{Reason: reason.LoginExpired,
		Message: "the device's login has expired or was revoked, and the operator has been asked for a new auth key"}
	problemUnapproved = &towlinev1.Problem{Reason: reason.DeviceNotApproved,
		Message: "the device is not approved: approve it in the tailnet's admin console"}
	problemUnsigned = &towlinev1.Problem{Reason: reason.DeviceNotSigned,
		Message: "the tailnet uses Tailnet Lock, and peers ignore the device until it is signed: " +
			"run tailscale lock sign for it on a signing node"}
	problemLogsRequired = &towlinev1.Problem{Reason: reason.LogUploadRequired,
		Message: "the tailnet requires its devices to upload logs: set the chart value logUpload to true, and do not set TS_NO_LOGS_NO_SUPPORT"}
)

// selfView is what a network map says about the device, parsed once for each map.
type selfView struct {
	source        *netmap.NetworkMap
	addrs         []netip.Addr
	certDomains   map[string]bool
	serviceAddrs  tailcfg.ServiceIPMappings
	funnelAllowed bool
}

func (s *instance) readSelf(nm *netmap.NetworkMap) selfView {
	self := selfView{source: nm, addrs: addrsOf(nm.GetAddresses()), certDomains: map[string]bool{}, serviceAddrs: s.hosted.in(nm)}
	slices.SortFunc(self.addrs, netip.Addr.Compare)
	for _, domain := range nm.DNS.CertDomains {
		self.certDomains[domain] = true
	}
	caps := tailcfg.NodeCapMap{}
	for capability := range nm.AllCaps {
		caps[capability] = nil
	}
	self.funnelAllowed = ipn.CheckFunnelAccess(443, &ipnstate.PeerStatus{CapMap: caps}) == nil
	return self
}

// observe works out the Status. failure is the error of the last step, if any.
func (n *Node) observe(failure error) *Status {
	status := &Status{Device: wire.Device{ID: n.store.Identity().NodeID}}
	s := n.instance.Load()
	switch {
	case s != nil:
		s.observe(status)
		if n.login.loggedOut && status.ID != "" {
			status.Problem, status.LoggedOut = problemLoggedOut, true
		}
		// Asking again is no news until there is an answer.
		if last := n.Status(); last.Problem == problemLogsRequired && status.Problem == problemConnecting && !s.config.uploadLogs {
			status.Device = last.Device
		}
	case failure != nil:
		status.Problem = &towlinev1.Problem{Reason: reason.DeviceFailed, Message: failure.Error()}
	case n.login.refused != "":
		status.Problem = &towlinev1.Problem{Reason: reason.AuthKeyRefused, Message: fmt.Sprintf(
			"the control plane refused the proxy's auth key (%s), and the operator has been asked for a new one",
			cmp.Or(n.login.reason, "before the proxy last started"))}
	default:
		status.Problem = problemNoKey
	}
	status.Running = status.Problem == nil
	status.UplinkLost = status.Running && s.uplinkLost.Load()
	return status
}

func (s *instance) observe(status *Status) {
	status.Instance, status.Problem = s.number, problemConnecting
	nm := s.server.NetMapNoPeers()
	if nm == nil || !nm.SelfNode.Valid() {
		status.Problem = s.registration.latest().problem()
		return
	}
	if s.self.source != nm {
		s.self = s.readSelf(nm)
	}
	status.FQDN, status.Own, status.CertDomains = names.CanonicalDNS(nm.SelfName()), s.self.addrs, s.self.certDomains
	for _, addr := range s.self.addrs {
		status.Addresses = append(status.Addresses, addr.String())
	}
	status.StaticEndpoints, status.RelayEndpoints = s.endpoints.static, s.endpoints.relay
	status.Advertised = s.applied.addresses
	status.FunnelOpen, status.FunnelAllowed = s.applied.funnel, s.self.funnelAllowed
	status.Routing, status.Routes = s.applied.routing, s.server.Prefs().AdvertiseRoutes().AsSlice()

	status.Cached, status.Notice, status.Inherited = nm.Cached, s.cacheNotice(nm), nm.Cached && s.node.cache.Inherited()
	connected, now := s.server.Connected(), time.Now()
	status.Services = make(map[tailcfg.ServiceName]ServiceStatus, len(s.applied.services))
	for name, service := range s.applied.services {
		status.Services[name] = ServiceStatus{Service: service, Addresses: s.self.serviceAddrs[name],
			Confirmed: s.acks.confirmed(name, connected, now) || status.Notice != nil}
	}

	switch state := s.server.State(); {
	case s.halted():
		status.Problem = problemLogsRequired
	case state == ipn.NeedsMachineAuth:
		status.Problem = problemUnapproved
	case nm.TKAEnabled && nm.SelfNode.KeySignature().Len() == 0:
		status.Problem = problemUnsigned
	case state == ipn.Running && status.FQDN != "" && len(status.Own) > 0 && s.announced(nm, now):
		status.Problem, status.HomeRelay = nil, s.announcement.home
	}
}

// recordDevice describes a running device in its state Secret. The store has
// written device_id before, with the identity.
func (n *Node) recordDevice(device wire.Device) {
	if !device.Running {
		return
	}
	addresses, _ := json.Marshal(device.Addresses) // strings always encode
	n.opts.State.Set(map[string][]byte{
		wire.KeyDeviceFQDN: []byte(device.FQDN + "."),
		wire.KeyDeviceIPs:  addresses,
		wire.KeyPodUID:     []byte(n.opts.PodUID),
		wire.KeyCapVersion: []byte(strconv.Itoa(int(tailcfg.CurrentCapabilityVersion))),
	})
}

func logDevice(device wire.Device) {
	if device.Running {
		slog.Info("device is running", "id", device.ID, "name", device.FQDN, "addresses", device.Addresses)
		return
	}
	slog.Info("device is not running", "reason", device.Problem.Reason, "message", device.Problem.Message)
}
