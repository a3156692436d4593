package tsinternal

import (
	"strconv"
	"sync"

	"tailscale.com/envknob"
	_ "tailscale.com/feature/appconnectors" // reports learned routes to the control plane
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnext"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/net/netns"
	"tailscale.com/tsnet"
	"tailscale.com/types/logger"
)

// The library keeps some settings for the whole process.
var (
	prepareOnce sync.Once
	startMu     sync.Mutex
)

// serverStore lets attach find the Server that a backend is being built for.
type serverStore struct {
	ipn.StateStore
	server *Server
}

func init() { ipnext.RegisterExtension("towline", attach) }

// attach runs while tsnet builds a backend: after its network stack exists,
// and before any packet flows. That is the one moment at which the stack's
// hooks, which have no lock, can be replaced.
func attach(_ logger.Logf, host ipnext.SafeBackend) (ipnext.Extension, error) {
	store, ours := host.Sys().StateStore.Get().(serverStore)
	backend, known := host.(*ipnlocal.LocalBackend)
	if ours && known {
		s := store.server
		s.Backend, s.local = backend, backend
		s.hookErr = s.hook(host.Sys())
	}
	return nil, ipnext.SkipExtension
}

func startTSNet(server *tsnet.Server, uploadLogs bool) error {
	prepareOnce.Do(func() {
		// Marking sockets needs a capability, and none of the Pod's has a route into a TUN device.
		netns.SetEnabled(false)
		envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
		// The library's cache of the network map has no limit of age. Resume takes its place.
		envknob.Setenv("TS_USE_CACHED_NETMAP", "false")
		if envknob.String("TS_NETSTACK_KEEPALIVE_IDLE") == "" {
			envknob.Setenv("TS_NETSTACK_KEEPALIVE_IDLE", keepaliveIdle.String())
		}
	})
	startMu.Lock()
	defer startMu.Unlock()
	// With this set, tsnet starts with a log transport that sends nothing.
	envknob.Setenv("TS_NO_LOGS_NO_SUPPORT", strconv.FormatBool(!uploadLogs))
	return server.Start()
}
