package node

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/mapcache"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/test/must"
)

// keepsMap reports whether a restart would find a map in the file or the Secret.
func (n testNode) keepsMap() bool {
	_, err := os.Stat(filepath.Join(n.opts.Dir, "netmap"))
	_, handed := n.opts.State.Get(wire.KeyNetworkMap)
	return err == nil || handed
}

// startResumed gives a node that has restarted during an outage, which lasts.
func startResumed(t *testing.T, server *control.Server) (testNode, wire.Config) {
	n, config := startNode(t, server, "db")
	eventually(t, "the map is cached", n.keepsMap)
	server.SetOutage(true)
	n.stop()
	config.Node.AuthKey = ""
	n = runNode(t, n.opts, config)
	eventually(t, "it runs on that map", func() bool { return n.Status().Running && n.Status().Cached })
	return n, config
}

func (n testNode) awaitMapDropped(t *testing.T, why reason.Reason) {
	t.Helper()
	eventually(t, "it has stopped, with "+string(why), func() bool {
		status := n.Status()
		return status.Problem != nil && status.Problem.Reason == why && len(status.Own) == 0 && !n.keepsMap()
	})
}

func TestACachedMapEndsWithItsAge(t *testing.T) {
	n, _ := startResumed(t, startControl(t))
	cached := n.instance.Load().cached
	cached.mu.Lock()
	cached.heard = time.Now().Add(-mapcache.MaxAge)
	cached.mu.Unlock()
	n.awaitMapDropped(t, reason.Connecting)
}

func TestRestartsDoNotMakeACachedMapYounger(t *testing.T) {
	n, config := startResumed(t, startControl(t))
	heard := n.instance.Load().cached.lastHeard()
	n.stop()
	opts := n.opts
	opts.PodUID = "next"
	n = runNode(t, opts, config)
	eventually(t, "it runs", func() bool { return n.Status().Running })
	if again := n.instance.Load().cached.lastHeard(); again.After(heard) {
		t.Errorf("the map was of %s, and now is of %s", heard, again)
	}
}

func TestACachedMapEndsWithTheLogin(t *testing.T) {
	for name, end := range map[string]func(*control.Server, string) error{
		"deleted": (*control.Server).DeleteDevice, "expired": (*control.Server).ExpireDevice,
	} {
		t.Run(name, func(t *testing.T) {
			server := startControl(t)
			n, _ := startResumed(t, server)
			must.Succeed(t, end(server, n.Status().ID))
			server.SetOutage(false)
			n.awaitMapDropped(t, reason.LoginExpired)
		})
	}
	t.Run("revoked by the operator", func(t *testing.T) {
		n, config := startResumed(t, startControl(t))
		config.Settings.Revoked = n.Status().ID
		n.Configure(config)
		n.awaitMapDropped(t, reason.WaitingForAuthKey)
	})
}

func TestTheTailnetCanForbidCachedMaps(t *testing.T) {
	server := startControl(t)
	n, _ := startNode(t, server, "db")
	eventually(t, "the map is cached", n.keepsMap)
	must.Succeed(t, server.EditPolicy(func(policy *control.Policy) {
		policy.NodeAttrs = []control.NodeAttr{{Targets: []string{model.Anyone},
			Caps: tailcfg.NodeCapMap{tailcfg.NodeAttrDisableCacheNetworkMaps: nil}}}
	}))
	eventually(t, "the map is dropped", func() bool { return !n.keepsMap() })
}
