// Package wire defines what the operator and a proxy tell each other besides
// Exposures: a replica's config, the keys of its state Secret, and its report.
// All of it is stored, so fields are added but never changed or removed.
package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The proxy's ports.
const (
	// HealthPort serves PathHealth, PathReady and, when asked for, /metrics.
	HealthPort = 9002
	// DebugPort serves profiles, when asked for.
	DebugPort = 9001
	// WireGuardPort is the UDP port of a device, unless EnvWireGuardPort says otherwise.
	// It is fixed so that a Service can lead to it without a restart of the Pod.
	WireGuardPort = 41641
	// RelayPort is the UDP port on which a peer relay forwards for others.
	RelayPort = 41641
)

// Paths on HealthPort.
const (
	// PathHealth answers 200 once the device has a tailnet address.
	PathHealth = "/healthz"
	// PathReady answers 200 while the replica serves its Exposures.
	PathReady = "/readyz"
)

// Variables in a proxy's environment.
const (
	EnvPodName      = "POD_NAME"
	EnvPodNamespace = "POD_NAMESPACE"
	EnvPodUID       = "POD_UID"
	EnvPodIPs       = "POD_IPS" // comma-separated
	// EnvWireGuardPort is set by users, in a ProxyClass. Zero picks any port.
	EnvWireGuardPort = "PORT"
)

// AnnotationSettings holds Settings on the config Secret. They stay out of
// its data, every key of which Tailscale's operator reads as tailscaled config.
const AnnotationSettings = "towline.dev/settings"

// TailscaleServerURL is the control URL of Tailscale's hosted service.
const TailscaleServerURL = "https://controlplane.tailscale.com"

// Config is one replica's configuration. It applies without a restart.
type Config struct {
	Node     Node
	Settings Settings
}

// Node is the part of a Config that is kept in tailscaled's config format.
type Node struct {
	Version      string `json:"Version"`
	Hostname     string `json:"Hostname,omitempty"`
	ServerURL    string `json:"ServerURL,omitempty"`
	AcceptDNS    bool   `json:"acceptDNS"`
	AcceptRoutes bool   `json:"acceptRoutes"`
	Locked       bool   `json:"Locked"`
	// AuthKey is present until the replica has logged in with it. It is for
	// ServerURL alone, and is not used without one.
	AuthKey string `json:"AuthKey,omitempty"`
	// StaticEndpoints are advertised besides those that the device finds itself.
	StaticEndpoints []netip.AddrPort `json:"StaticEndpoints,omitempty"`
	// RelayServerPort, unless zero, makes the device a peer relay that can be
	// reached at RelayServerStaticEndpoints.
	RelayServerPort            uint16           `json:"RelayServerPort,omitempty"`
	RelayServerStaticEndpoints []netip.AddrPort `json:"RelayServerStaticEndpoints,omitempty"`
}

// Settings is the part of a Config that only Towline's proxy understands.
type Settings struct {
	// Revoked is a node ID that the control plane no longer knows. A replica
	// that holds this identity drops it, and logs in afresh with AuthKey.
	Revoked string `json:"revoked,omitempty"`
	// RevokedKey, if known, is that device's public machine key. It tells the device from a later one with its ID.
	RevokedKey string `json:"revokedKey,omitempty"`
	// Replicas is the size of the fleet.
	Replicas int32 `json:"replicas,omitempty"`
	// ACMEDirectory is where certificates are ordered.
	ACMEDirectory string `json:"acmeDirectory,omitempty"`
	// ACMEStaging says that ACMEDirectory is a staging authority. Once it is
	// false, certificates that came from one are replaced at once.
	ACMEStaging bool `json:"acmeStaging,omitempty"`
	// InstallACMEAccount, if set, is the public key of the account for which the operator signs
	// an ACMERequest, as base64 of PKIX. A replica that has no account uses it, and makes none.
	InstallACMEAccount string `json:"installACMEAccount,omitempty"`
	// SharedACMEAccount, if set, has the replica use the key under KeySharedACMEAccount, of which it is a hash.
	SharedACMEAccount string `json:"sharedACMEAccount,omitempty"`
	// NoACME says that every certificate comes from the operator.
	NoACME bool `json:"noACME,omitempty"`
	// BatchedMaps says that a new device runs only once the control plane has told it its own home relay.
	BatchedMaps bool `json:"batchedMaps,omitempty"`
	// LikelyRelay, for a device that has yet to join, is the HomeRelay of another.
	LikelyRelay int `json:"likelyRelay,omitempty"`
	// ControlCA is, in PEM, a private authority of the control plane and its relays.
	ControlCA string `json:"controlCA,omitempty"`
	// Names, if set, has the replica answer DNS for the tailnet's shared addresses.
	Names Names `json:"names,omitzero"`
	// Metrics serves /metrics on HealthPort.
	Metrics bool `json:"metrics,omitempty"`
	// AccessLog logs each request, connection and UDP flow.
	AccessLog bool `json:"accessLog,omitempty"`
	// Debug serves profiles on DebugPort.
	Debug bool `json:"debug,omitempty"`
	// LogUpload lets the device send its logs to Tailscale's log service.
	LogUpload bool `json:"logUpload,omitempty"`
}

// Revokes reports whether a device is the revoked one. Where a machine key is unknown, the ID decides.
func (s Settings) Revokes(id, machineKey string) bool {
	return id == s.Revoked && (s.RevokedKey == "" || machineKey == "" || machineKey == s.RevokedKey)
}

// Names is a DNS zone of shared addresses, for a control plane that names none.
type Names struct {
	Zone string `json:"zone"`
	// Address is the shared address on which the zone is served.
	Address netip.Addr `json:"address"`
	// Tailnet picks the Exposures, as their spec spells it.
	Tailnet string `json:"tailnet,omitempty"`
}

// The keys under which Node is written.
var (
	GroupConfigKeys   = []string{"cap-106.hujson"}
	PrivateConfigKeys = []string{"cap-95.hujson", "cap-107.hujson"}
)

// ReadConfig reads the Config in a Secret, and reports whether it has one.
func ReadConfig(secret *corev1.Secret) (Config, bool, error) {
	var config Config
	key := newestConfigKey(secret)
	if key == "" {
		return config, false, nil
	}
	// The decoder's error may quote the auth key, so it is not passed on.
	if json.Unmarshal(secret.Data[key], &config.Node) != nil {
		return Config{}, false, fmt.Errorf("key %s of Secret %s is not valid tailscaled config", key, secret.Name)
	}
	if raw := secret.Annotations[AnnotationSettings]; raw != "" {
		if err := json.Unmarshal([]byte(raw), &config.Settings); err != nil {
			return Config{}, false, fmt.Errorf("annotation %s of Secret %s: %w", AnnotationSettings, secret.Name, err)
		}
	}
	return config, true, nil
}

// WriteTo puts the Config into a Secret under the given keys, replacing any
// other config there and leaving the rest of the Secret alone.
func (c Config) WriteTo(secret *corev1.Secret, keys []string) error {
	c.Node.Version = "alpha0"
	node, err := json.Marshal(c.Node)
	if err != nil {
		return fmt.Errorf("encoding config: %w", err)
	}
	settings, err := json.Marshal(c.Settings)
	if err != nil {
		return fmt.Errorf("encoding settings: %w", err)
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.DeleteFunc(secret.Data, func(key string, _ []byte) bool { return configVersion(key) > 0 })
	for _, key := range keys {
		secret.Data[key] = node
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, AnnotationSettings, string(settings))
	return nil
}

func newestConfigKey(secret *corev1.Secret) string {
	newest := ""
	for key := range secret.Data {
		if configVersion(key) > configVersion(newest) {
			newest = key
		}
	}
	return newest
}

// configVersion gives n for the key cap-<n>.hujson, and 0 for any other.
func configVersion(key string) int {
	rest, hasPrefix := strings.CutPrefix(key, "cap-")
	digits, hasSuffix := strings.CutSuffix(rest, ".hujson")
	n, err := strconv.Atoi(digits)
	if !hasPrefix || !hasSuffix || err != nil {
		return 0
	}
	return n
}
