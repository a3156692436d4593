package cli

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// directTimeout is how long a start waits to learn that only the web proxy leads to the API server.
const directTimeout = 3 * time.Second

// BypassWebProxy keeps a Pod's requests into its own cluster from the web proxy in HTTPS_PROXY or HTTP_PROXY.
// Go reads those variables once, so call it before the first request. It works through NO_PROXY because
// client-go shares no connection between clients that have a proxy function of their own.
func BypassWebProxy() error { return bypassWebProxy(connects) }

func bypassWebProxy(connects func(address string) bool) error {
	direct := []string{".svc", ".svc.cluster.local"}
	apiServer := os.Getenv("KUBERNETES_SERVICE_HOST")
	_, notIP := netip.ParseAddr(apiServer)
	// A name stands for an API server outside the cluster, to which the web proxy may be the only way.
	if notIP == nil || apiServer != "" && httpproxy.FromEnvironment().HTTPSProxy != "" &&
		connects(net.JoinHostPort(apiServer, os.Getenv("KUBERNETES_SERVICE_PORT"))) {
		direct = append(direct, apiServer)
	}
	if own := cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy")); own != "" {
		direct = append(direct, own)
	}
	return os.Setenv("NO_PROXY", strings.Join(direct, ","))
}

func connects(address string) bool {
	conn, err := (&net.Dialer{Timeout: directTimeout}).Dial("tcp", address)
	return err == nil && conn.Close() == nil
}
