// Package relay runs one DERP region with STUN, on IPv4 and IPv6 at once.
package relay

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stun"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"

	"github.com/towline-k8s/towline/lab/internal/listen"
	"github.com/towline-k8s/towline/lab/internal/selfsigned"
)

// portAttempts bounds the search for a port that is free on every address.
const portAttempts = 10

// Server is a running DERP and STUN server.
type Server struct {
	derp    *derpserver.Server
	http    *http.Server
	sockets sockets
	node    tailcfg.DERPNode
	serving sync.WaitGroup
}

// Start serves on at most one address of each family. It opens its sockets on
// the calling goroutine, and so in that thread's network namespace.
func Start(addrs []netip.Addr, logf logger.Logf) (*Server, error) {
	cert, err := selfsigned.New(x509.Certificate{}, addrs...)
	if err != nil {
		return nil, fmt.Errorf("making the DERP certificate: %w", err)
	}
	s := new(Server)
	for range portAttempts {
		if s.sockets, err = open(addrs); err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the DERP and STUN ports: %w", err)
	}
	s.node = describe(addrs, s.sockets.port, cert)
	s.derp = derpserver.New(key.NewNode(), logf)

	mux := http.NewServeMux()
	mux.Handle("/derp", derpserver.Handler(s.derp))
	mux.HandleFunc("/derp/probe", derpserver.ProbeHandler)
	mux.HandleFunc("/derp/latency-check", derpserver.ProbeHandler)
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(logger.FuncWriter(logf), "derp: ", 0)}
	config := &tls.Config{Certificates: []tls.Certificate{cert}}
	for _, ln := range s.sockets.tcp {
		s.serving.Go(func() { _ = s.http.Serve(tls.NewListener(ln, config)) }) // ends only by Close
	}
	for _, conn := range s.sockets.udp {
		s.serving.Go(func() { serveSTUN(conn) })
	}
	return s, nil
}

// Map returns the DERP map in which this server is the only region.
func (s *Server) Map(regionID int) *tailcfg.DERPMap {
	node := s.node
	node.RegionID = regionID
	return &tailcfg.DERPMap{OmitDefaultRegions: true, Regions: map[int]*tailcfg.DERPRegion{
		regionID: {RegionID: regionID, RegionCode: "lab", RegionName: "Lab", Nodes: []*tailcfg.DERPNode{&node}},
	}}
}

// Port returns the TCP port of DERP, which is also the UDP port of STUN.
func (s *Server) Port() uint16 { return s.sockets.port }

// Close stops the server and drops its clients.
func (s *Server) Close() error {
	err := s.http.Close()
	s.sockets.close()
	s.serving.Wait()
	return errors.Join(err, s.derp.Close())
}

// describe names the server by address alone, so that clients look nothing up.
func describe(addrs []netip.Addr, port uint16, cert tls.Certificate) tailcfg.DERPNode {
	node := tailcfg.DERPNode{
		Name: "lab", HostName: addrs[0].String(), IPv4: "none", IPv6: "none",
		DERPPort: int(port), STUNPort: int(port),
		CertName: fmt.Sprintf("sha256-raw:%x", sha256.Sum256(cert.Certificate[0])),
	}
	for _, addr := range addrs {
		if addr.Is4() {
			node.IPv4, node.HostName = addr.String(), addr.String()
		} else {
			node.IPv6 = addr.String()
		}
	}
	return node
}

// sockets all have one port, because a DERP node has one for both families.
type sockets struct {
	port uint16
	tcp  []net.Listener
	udp  []*net.UDPConn
}

func open(addrs []netip.Addr) (sockets, error) {
	var s sockets
	for _, addr := range addrs {
		ln, err := net.Listen("tcp", netip.AddrPortFrom(addr, s.port).String())
		if err != nil {
			s.close()
			return sockets{}, err
		}
		s.tcp, s.port = append(s.tcp, ln), netip.MustParseAddrPort(ln.Addr().String()).Port()
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, s.port)))
		if err != nil {
			s.close()
			return sockets{}, err
		}
		s.udp = append(s.udp, conn)
	}
	return s, nil
}

func (s sockets) close() {
	listen.CloseAll(s.tcp)
	for _, conn := range s.udp {
		_ = conn.Close()
	}
}

func serveSTUN(conn *net.UDPConn) {
	packet := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(packet)
		if err != nil {
			return
		}
		if id, err := stun.ParseBindingRequest(packet[:n]); err == nil {
			_, _ = conn.WriteToUDPAddrPort(stun.Response(id, from), from) // the client retries
		}
	}
}
