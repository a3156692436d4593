package controllers_test

import (
	"context"
	"net"

	"github.com/towline-k8s/towline/internal/nameserver"
)

// clusterDNSZone is the only domain that resolves in this process.
const clusterDNSZone = "cluster-dns.ts.net"

// clusterDNS stands in for the cluster's DNS.
var clusterDNS = nameserver.NewAuthority(clusterDNSZone)

// resolveInProcess keeps the operator's look-ups from the machine's resolver.
func resolveInProcess() {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go clusterDNS.ServeConn(far)
		return near, nil
	}}
}
