// Command lab-app is the program of the image of that name. Package app describes what it serves.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/towline-k8s/towline/lab/app"
)

// ports is a flag that adds to its default.
type ports []uint16

func (p *ports) String() string { return fmt.Sprint(*p) }

func (p *ports) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return fmt.Errorf("%q is not a port", text)
		}
		*p = append(*p, uint16(port))
	}
	return nil
}

// addresses leaves out repeats, so that naming a default port is harmless.
func (p *ports) addresses() map[string]bool {
	set := map[string]bool{}
	for _, port := range *p {
		set[fmt.Sprintf(":%d", port)] = true
	}
	return set
}

func portsFlag(name string, first uint16, what string) *ports {
	p := &ports{first}
	flag.Var(p, name, "more `ports`, separated by commas, for "+what)
	return p
}

var (
	name       = flag.String("name", cmp.Or(os.Getenv("APP_NAME"), "app"), "the name in replies; also $APP_NAME")
	ready      = flag.Bool("ready", true, "whether /readyz succeeds at first")
	httpPorts  = portsFlag("http", app.HTTPPort, "HTTP/1.1, h2c and gRPC")
	httpsPorts = portsFlag("https", app.HTTPSPort, "the same over self-signed TLS")
	tcpPorts   = portsFlag("tcp", app.EchoPort, "TCP echo")
	udpPorts   = portsFlag("udp", app.EchoPort, "UDP echo")
	proxyPorts = portsFlag("proxy-protocol", app.ProxyPort, "TCP with a PROXY protocol header")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	servers, err := listen()
	if err != nil {
		return err
	}
	log.Printf("%s is serving", *name)
	failed := make(chan error, len(servers))
	for _, serve := range servers {
		go func() { failed <- serve() }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		log.Print("stopping on a signal")
		return nil
	}
}

// listen opens every port before any is served, so that an answer on one means that all are open.
func listen() (servers []func() error, err error) {
	tlsConfig, err := app.SelfSignedTLS()
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname()
	handler := app.NewHandler(*name, cmp.Or(os.Getenv("POD_NAME"), hostname))
	handler.SetReady(*ready)
	for address := range udpPorts.addresses() {
		conn, err := net.ListenPacket("udp", address)
		if err != nil {
			return nil, err
		}
		servers = append(servers, func() error { return app.ServeUDPEcho(conn) })
	}
	for list, serve := range map[*ports]func(net.Listener) error{
		httpPorts:  func(l net.Listener) error { return app.NewServer(handler).Serve(l) },
		httpsPorts: func(l net.Listener) error { return app.NewServer(handler).Serve(tls.NewListener(l, tlsConfig)) },
		tcpPorts:   app.ServeTCPEcho,
		proxyPorts: app.ServeProxyProtocol,
	} {
		for address := range list.addresses() {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return nil, err
			}
			servers = append(servers, func() error { return serve(listener) })
		}
	}
	return servers, nil
}
