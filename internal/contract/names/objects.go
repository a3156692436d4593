package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	maxLabel = 63
	// MaxFleet leaves room for the revision hash that a StatefulSet's name
	// gains in its Pods' labels.
	MaxFleet = 52
)

// FitsFleet reports whether a user's object can lend its name to a fleet.
func FitsFleet(name string) bool { return len(name) <= MaxFleet && !strings.Contains(name, ".") }

// FleetNameRule tells a user what FitsFleet asks of a kind whose fleets have a prefix, or none.
func FleetNameRule(kind, prefix string) string {
	return fmt.Sprintf("the name must have at most %d characters and no dot, as it names a StatefulSet: re-create the %s under such a name",
		MaxFleet-len(prefix), kind)
}

// Hash gives the first n hex digits of the SHA-256 of the parts.
func Hash(n int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])[:n]
}

// Shorten fits s into a label value, keeping different inputs different.
func Shorten(s string) string {
	if len(s) <= maxLabel {
		return s
	}
	return s[:maxLabel-9] + "-" + Hash(8, s)
}

// Child names a private fleet or an egress Service after its parent:
// ts-<name>-<suffix>. The suffix comes from the parent's kind, namespace and
// name, so a rebuilt cluster arrives at the same name. It is long enough that
// one tenant cannot pick a name that collides with another's.
func Child(parentType, namespace, name string) string {
	suffix := "-" + Hash(12, parentType, namespace, name)
	stem := "ts-" + strings.ReplaceAll(name, ".", "-")
	stem = stem[:min(len(stem), MaxFleet-len(suffix))]
	return strings.TrimRight(stem, "-") + suffix
}

// SharedExposure names the Exposure of a shared address.
func SharedExposure(tailnet, hostname string) string {
	if tailnet == "" {
		return "shared." + hostname
	}
	return "shared." + hostname + "." + Hash(12, tailnet)
}

// Replica names a fleet's Pod, and that Pod's state Secret.
func Replica(fleet string, ordinal int) string { return fleet + "-" + strconv.Itoa(ordinal) }

// Ordinal is the inverse of Replica.
func Ordinal(fleet, replica string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(replica, fleet+"-"))
	return n, err == nil && n >= 0 && Replica(fleet, n) == replica
}

// ConfigSecret names the config Secret of a ProxyGroup's replica. A private
// fleet keeps its config in the state Secret.
func ConfigSecret(replica string) string { return replica + "-config" }

// Report names the ConfigMap in which a replica reports.
func Report(replica string) string { return replica + "-report" }

// IsUpstreamImage reports whether an image reference names one of the images
// of Tailscale's operator, which cannot run Towline's arguments.
func IsUpstreamImage(image string) bool {
	repository, _, _ := strings.Cut(image, "@")
	last, _, _ := strings.Cut(path.Base(repository), ":")
	return slices.Contains([]string{"tailscale", "k8s-operator", "k8s-proxy", "k8s-nameserver"}, last)
}

// Ledger names the ConfigMap in which the operator records a fleet's devices.
func Ledger(fleet string) string { return fleet + "-devices" }

// IDSecret holds the ID of the install, and is as old as the install is.
const IDSecret = "towline-id"

// TakeoverSecret holds what the rollback of a takeover needs.
const TakeoverSecret = "towline-takeover"

// Chart is the name of Towline's Helm chart.
const Chart = "towline"

// OAuthSecret holds the OAuth client of either operator, by the name of its Deployment, unless a value names another volume.
func OAuthSecret(operator string) string { return operator + "-oauth" }

// Lease is held by the operator's replica that leads.
const Lease = "towline"

// CanonicalDNS lower-cases a DNS name and drops its final dot.
func CanonicalDNS(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
