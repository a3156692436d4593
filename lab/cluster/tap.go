package cluster

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/towline-k8s/towline/lab/control/fault"
)

// tapRules come before kube-proxy's, and so take the Service default/kubernetes from it.
const tapRules = `table ip tap {
	chain prerouting {
		type nat hook prerouting priority dstnat - 10
		ip saddr %s ip daddr %s tcp dport %d dnat to %s
	}
}`

// TapAPIServer sends the Pods' later connections to the API server through a relay, and returns
// the faults of that relay. Requests keep their credentials. Kubernetes' own programs and the
// cluster's Client are not affected. It needs an IPv4 or dual-stack cluster.
func (c *Cluster) TapAPIServer() (*fault.Injector, error) {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.RESTConfig))
	if err != nil {
		return nil, fmt.Errorf("make the tap's transport: %w", err)
	}
	n := c.Network
	listener, err := c.Netns.Listen("tcp", netip.AddrPortFrom(n.apiServer().Addr(), 0).String())
	if err != nil {
		return nil, fmt.Errorf("open the tap: %w", err)
	}
	// Killed clients are what the tap is for, so their broken connections are no news.
	silent := log.New(io.Discard, "", 0)
	relay := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: n.apiServer().String()}) },
		Transport:    transport,
		ErrorLog:     silent,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	faults := new(fault.Injector)
	server := &http.Server{Handler: fault.Streams(faults, relay), ErrorLog: silent, ReadHeaderTimeout: time.Minute}
	c.cleanup.Add(server.Close)
	go func() { _ = server.ServeTLS(listener, c.statePath(servingCertFile), c.statePath(servingKeyFile)) }() // ends only by Close
	return faults, c.Netns.Nft(fmt.Sprintf(tapRules, n.Pods[0], n.apiService().Addr(), n.apiService().Port(), listener.Addr()))
}
