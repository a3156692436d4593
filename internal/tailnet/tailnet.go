// Package tailnet is the control plane in Towline's own terms: keys, devices
// and shared addresses. Its subpackages implement it for each server.
package tailnet

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"time"
)

// ControlPlane manages one tailnet. It is safe for concurrent use. Every call
// has a deadline and is rate limited, and every failure is an *Error.
// Deleting or releasing something that does not exist succeeds. A listing is
// whole or fails: an empty or malformed reply is an error.
type ControlPlane interface {
	// Capabilities makes no call.
	Capabilities() Capabilities

	// MintKey makes a single-use, preauthorized, tagged key for a device that is not ephemeral.
	MintKey(ctx context.Context, req KeyRequest) (Key, error)
	// Keys lists the auth keys that can still be used, without their secrets.
	Keys(ctx context.Context) ([]Key, error)
	DeleteKey(ctx context.Context, id string) error

	Devices(ctx context.Context) ([]Device, error)
	Device(ctx context.Context, id string) (Device, error)
	// RenameDevice sets the first label of the device's DNS name.
	RenameDevice(ctx context.Context, id, name string) error
	RetagDevice(ctx context.Context, id string, tags []string) error
	DeleteDevice(ctx context.Context, id string) error

	// SharedAddresses lists every shared address, whoever owns it.
	SharedAddresses(ctx context.Context) ([]SharedAddress, error)
	// Hosts lists the IDs of the devices that offer a shared address, online or
	// not. There are none where the control plane has no Services.
	Hosts(ctx context.Context, name string) ([]string, error)
	// Claim makes the claimant an owner of a shared address, creating it if
	// need be. It writes only when owners, tags or ports differ. An address
	// that no operator made, or that one holds exclusively, is left alone and
	// gives a Foreign error. Where the control plane has Services, so does
	// any other's address for an exclusive claim. An exclusive claim takes the
	// place of the same operator's for an earlier holder of the same name.
	Claim(ctx context.Context, claim Claim) (SharedAddress, error)
	// Release removes one owner, named as by Claim.OwnerKey. The last owner
	// deletes the address, and one that is no owner changes nothing.
	Release(ctx context.Context, name, owner string) error
}

// Secret is a credential that prints, logs and encodes as a placeholder.
// Convert it to string to use it.
type Secret string

const redacted = "[redacted]"

func (Secret) String() string { return redacted }

// GoString keeps the secret out of %#v.
func (Secret) GoString() string { return redacted }

// LogValue keeps the secret out of structured logs.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText keeps the secret out of JSON.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// KeyRequest describes the auth key for one replica.
type KeyRequest struct {
	Tags []string
	// Description has at most 50 letters, digits, spaces and hyphens.
	Description string
	Lifetime    time.Duration
}

// Key is an auth key.
type Key struct {
	ID          string
	Secret      Secret
	Description string
	// Prefix is the public start of the secret, on a control plane that stores no Description.
	Prefix  string
	Expires time.Time
}

// Device is a machine in the tailnet. What the control plane leaves out is unknown: Name is then empty, and Tags nil.
type Device struct {
	// ID is the stable node ID.
	ID string
	// Name is the first label of its DNS name, which differs from the
	// hostname it asked for after a clash.
	Name string
	// Domain is the rest of its DNS name, where the control plane tells it.
	Domain string
	// MachineKey is the public machine key, "mkey:<hex>".
	MachineKey string
	Addresses  []netip.Addr
	Tags       []string
	Online     bool
	// Authorized is true unless the control plane says that it awaits approval.
	Authorized bool
	// OnlineUnknown is true if the control plane has left out whether it is online.
	OnlineUnknown bool
	// Expired is true once its node key has expired.
	Expired bool
	// AdvertisedRoutes are the routes that the control plane knows it to offer.
	AdvertisedRoutes []netip.Prefix
	// ApprovedRoutes are the routes it may serve, advertised or not.
	ApprovedRoutes []netip.Prefix
	// RoutesUnknown is true if the control plane has left out either of those. Tailnet.WithRoutes asks for them.
	RoutesUnknown bool
}

// Offline reports whether the control plane says that it does not hear from the device.
func (d Device) Offline() bool { return !d.Online && !d.OnlineUnknown }

// Claim asks for a share in an address.
type Claim struct {
	// Name is the first label of the address's DNS name.
	Name string
	// Owner is the operator's ID.
	Owner string
	// Exclusive, unless it is zero, claims the whole address for one object.
	Exclusive Holder
	// Tags and TCPPorts are kept in order. With no TCPPorts the control plane
	// checks no ports, which is what forwarding UDP needs.
	Tags     []string
	TCPPorts []uint16

	// Address, if valid, is the address to have. Holder, if set, names what
	// else in the cluster has an address, or gives "". Replica, if set, tells
	// the devices whose routes keep no address from the claim, as Holder speaks
	// for those. All three count only where the control plane has no Services,
	// and so remembers no claim.
	Address netip.Addr
	Holder  func(netip.Addr) string
	Replica func(Device) bool
}

// SharedAddress is a name with addresses that several devices can serve.
type SharedAddress struct {
	Name string
	// Addresses has IPv4 first.
	Addresses []netip.Addr
	Tags      []string
	TCPPorts  []uint16
	// Owners has the OwnerKey of each claim on it, in order of joining. It is
	// empty for an address that no operator made.
	Owners []string
	// Local is true for an address that only this process remembers. No other cluster has a share in it.
	Local bool
}

// FirstLabel gives the part of a DNS name before its first dot.
func FirstLabel(fqdn string) string {
	label, _, _ := strings.Cut(fqdn, ".")
	return label
}

// DomainOf gives what follows the first label, without a final dot.
func DomainOf(fqdn string) string {
	_, domain, _ := strings.Cut(strings.TrimSuffix(fqdn, "."), ".")
	return domain
}
