package node

import (
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"k8s.io/client-go/rest"
)

// Config describes the cluster that an Agent runs Pods for.
type Config struct {
	// REST reaches the API server from the calling process, with the rights of an administrator.
	REST *rest.Config
	// Netns is the path of the network namespace that all Nodes share. kube-proxy runs there and
	// every Pod's veth hangs off it. The agent turns forwarding on; routes to and from other
	// namespaces are the caller's business.
	Netns string
	// Nodes are registered as Ready, and Pods bound to them are run.
	Nodes []Node
	// PodCIDRs holds one range per address family, the primary family first.
	PodCIDRs []netip.Prefix
	// ClusterDNS is where the agent serves DNS on port 53. It adds the address to Netns itself.
	ClusterDNS netip.Addr
	// ClusterDomain defaults to cluster.local.
	ClusterDomain string
	// APIService is the cluster IP and port of the Service default/kubernetes.
	APIService netip.AddrPort
	// Images maps the end of a repository, in whole path elements ("towline",
	// "tailscale/tailscale"), to what runs in its place. A key may carry a tag ("towline:v2"),
	// and the longest match wins.
	Images map[string]Image
	// WorkDir receives the Pods' volumes and logs.
	WorkDir string
	// CABundle, in PEM, is every container's whole system trust.
	CABundle []byte
	// ExtraEnv holds NAME=value pairs for every container. The Pod's own env overrides them.
	ExtraEnv []string
	// VolumeRefresh is how often mounted Secrets, ConfigMaps and tokens are brought up to date.
	// It defaults to a minute, which is what a kubelet takes. See also AtOnce.
	VolumeRefresh time.Duration
	// Log receives the agent's own messages. Nil discards them.
	Log *slog.Logger
}

// Node is one Node object.
type Node struct {
	Name string
	// Labels are added to the usual hostname, zone, OS and architecture labels.
	Labels map[string]string
	// Addresses holds one address per family. Those that Netns lacks are added to its loopback.
	Addresses []netip.Addr
}

// Image stands in for a container image. The container also sees the machine's /usr, read-only.
type Image struct {
	// Program is the local path of the entry point. It appears in the container under
	// /usr/local/bin with the same base name.
	Program string
	// Files maps further paths in the container to local files or directories.
	Files map[string]string
	// Env holds NAME=value pairs that the image sets.
	Env []string
	// User is the uid and gid that the image runs as unless the Pod says otherwise.
	User int64
}

// Faults make the agent treat Pods worse than a kubelet does, so that a test can show what a
// safeguard is for.
type Faults struct {
	// IgnoreReadinessGates makes a Pod ready as soon as its containers are.
	IgnoreReadinessGates bool
	// SkipPreStop sends SIGTERM without running preStop hooks.
	SkipPreStop bool
	// KillAtOnce sends SIGKILL in place of hooks, SIGTERM and the grace period.
	KillAtOnce bool
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.REST == nil, c.Netns == "", c.WorkDir == "":
		return c, errors.New("the node agent needs REST, Netns and WorkDir")
	case len(c.Nodes) == 0, len(c.PodCIDRs) == 0:
		return c, errors.New("the node agent needs at least one Node and one Pod CIDR")
	case !c.ClusterDNS.IsValid(), !c.APIService.IsValid():
		return c, errors.New("the node agent needs the ClusterDNS and APIService addresses")
	}
	if c.ClusterDomain == "" {
		c.ClusterDomain = "cluster.local"
	}
	if c.VolumeRefresh <= 0 && c.VolumeRefresh != AtOnce {
		c.VolumeRefresh = kubeletRefresh
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	return c, nil
}
