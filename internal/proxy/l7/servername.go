package l7

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"

	"k8s.io/utils/lru"
)

const (
	// maxServerNames bounds the names that have pools, as callers choose them. One that has lost its pools costs a handshake.
	maxServerNames = 256
	maxNameLength  = 253
	// alertUnrecognizedName is as tlsAlert words it.
	alertUnrecognizedName = "unrecognized name"
)

// namedPools are the connections to backends whose TLS is not verified. Each
// asks for its requests' host, and a backend may have chosen a site by that, so names share none.
type namedPools struct {
	dial dialFunc
	// mu keeps a name from getting two pools.
	mu     sync.Mutex
	byName *lru.Cache
}

func newNamedPools(dial dialFunc) *namedPools {
	return &namedPools{dial: dial, byName: lru.NewWithEvictionFunc(maxServerNames, func(_ lru.Key, evicted any) {
		pools := evicted.(*tlsPools)
		pools.either.CloseIdleConnections()
		pools.http1.CloseIdleConnections()
	})}
}

// forHost takes a Host header. crypto/tls sends no name for an address.
func (p *namedPools) forHost(host string) *tlsPools {
	name := routeHost(host)
	if len(name) > maxNameLength {
		name = ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if pools, ok := p.byName.Get(name); ok {
		return pools.(*tlsPools)
	}
	name = strings.Clone(name) // It may be part of a much longer header.
	// Such a backend is dialled by address, and no authority is known for it.
	pools := newTLSPools(p.dial, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	p.byName.Add(name, pools)
	return pools
}

// tlsAlert gives the reason with which a backend refused a handshake, or "".
func tlsAlert(err error) string {
	if remote, ok := errors.AsType[*net.OpError](err); ok && remote.Op == "remote error" {
		return strings.TrimPrefix(remote.Err.Error(), "tls: ")
	}
	return ""
}
