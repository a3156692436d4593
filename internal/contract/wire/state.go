package wire

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/types/key"
)

// Keys of a state Secret that the proxy writes and others read.
const (
	KeyMachineKey     = "_machinekey"
	KeyCurrentProfile = "_current-profile"
	KeyProfiles       = "_profiles"
	KeyDeviceID       = "device_id"
	KeyDeviceFQDN     = "device_fqdn" // with the final dot
	KeyDeviceIPs      = "device_ips"  // a JSON array
	KeyPodUID         = "pod_uid"
	KeyCapVersion     = "tailscale_capver"
	KeyACMEAccount    = "acme-account.key.pem"
	// KeyNetworkMap has the last network map of a device, from when it stops until it has reached the control plane again.
	KeyNetworkMap = "cached_netmap"
	// KeyReissue asks for a new auth key. Its value is the key that was
	// refused, or empty when it is the stored login that stopped working.
	KeyReissue = "reissue_authkey"
)

// NodeID gives the stable ID of the device whose state is in the Secret, or
// "" if it has not logged in.
func NodeID(state *corev1.Secret) string {
	var profile struct{ Config struct{ NodeID string } }
	raw := state.Data[string(state.Data[KeyCurrentProfile])]
	if json.Unmarshal(raw, &profile) == nil && profile.Config.NodeID != "" {
		return profile.Config.NodeID
	}
	return string(state.Data[KeyDeviceID])
}

// MachineKey gives the public half of the machine key in the Secret, or "".
// It finds a device that registered but was stopped before it stored its ID.
func MachineKey(state *corev1.Secret) string { return PublicMachineKey(state.Data[KeyMachineKey]) }

// ValidMachineKey reports whether text, which is stored under KeyMachineKey, is a usable key.
func ValidMachineKey(text []byte) bool { return PublicMachineKey(text) != "" }

// PublicMachineKey gives the public half of the key in text, which is stored under KeyMachineKey, or "".
func PublicMachineKey(text []byte) string {
	var private key.MachinePrivate
	if private.UnmarshalText(text) != nil || private.IsZero() {
		return ""
	}
	return private.Public().String()
}
