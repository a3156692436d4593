// Package install describes one installation of the operator, for its
// controllers and for the commands that look at it from outside.
package install

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
)

// pollInterval is how often settled objects are compared with the control
// plane, which sends no events.
const pollInterval = 15 * time.Second

// Config is what the operator's settings mean for every fleet.
type Config struct {
	render.Install
	// OperatorID names this install as an owner, and in key descriptions.
	OperatorID string
	// OwnerTag, if set, is on every device of this install and on no other.
	OwnerTag  string
	LogUpload bool
	// AccessLog holds for fleets whose ProxyClass does not say.
	AccessLog            bool
	ACMEDirectory        string
	ACMEStagingDirectory string
	// ACMEAccount is the public key of the account for which the operator signs, if there is one.
	ACMEAccount string
	// ShareACMEAccount holds for ingress groups whose annotation does not say.
	ShareACMEAccount bool
	// Watched lists the namespaces whose objects the operator may read. Nil means all.
	Watched []string
	// GatewayAPI says that the operator may read Gateways.
	GatewayAPI bool
	// UpgradeBatch is the most fleets whose Pods an upgrade replaces at one time.
	UpgradeBatch int
}

// Watches reports whether the operator may read a namespace; "" is the cluster's scope.
func (c *Config) Watches(namespace string) bool {
	return c.Watched == nil || namespace == "" || slices.Contains(c.Watched, namespace)
}

// Poll is how long a settled object waits for its next check.
func (c *Config) Poll() time.Duration { return c.Scale.Of(pollInterval) }

// Key names an object in the operator's namespace.
func (c *Config) Key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: name}
}

// KeyPrefix begins the description of every auth key of this install.
func (c *Config) KeyPrefix() string { return "towline " + names.Hash(12, c.OperatorID) + " " }

// KeyDescription is the description of one replica's auth keys.
func (c *Config) KeyDescription(replica string) string {
	return c.KeyPrefix() + names.Hash(16, replica)
}

// WithOwnerTag gives the tags of a device whose object asks for tags.
func (c *Config) WithOwnerTag(tags []string) []string {
	if c.OwnerTag == "" || slices.Contains(tags, c.OwnerTag) {
		return tags
	}
	return append(slices.Clone(tags), c.OwnerTag)
}

// Pool describes the Pods that standalone devices share.
type Pool struct {
	// Replicas is 0 when there is to be no pool.
	Replicas   int
	ProxyClass string
}

// APIProxyName names the API server proxy's Exposure and its fleet.
const APIProxyName = "operator-api-proxy"

// APIProxy describes the API server proxy under the operator's hostname.
type APIProxy struct {
	// Mode is empty when there is to be none.
	Mode       towlinev1.APIServerMode
	Hostname   string
	Tags       []string
	ProxyClass string
	// UpstreamSecret holds the device under which Tailscale's operator served.
	UpstreamSecret string
}
