package app

import (
	"bufio"
	"fmt"
	"io"
	"net"

	"github.com/pires/go-proxyproto"
)

// Trailer is what the TCP echo server sends after the client has closed its side. Receiving it
// proves that every hop passed on the half-close.
const Trailer = "EOF\n"

// ServeTCPEcho sends back what it receives, then Trailer, until the listener is closed.
func ServeTCPEcho(listener net.Listener) error {
	return accept(listener, func(conn net.Conn) { echo(conn, conn) })
}

// ServeProxyProtocol reads a PROXY protocol header of either version, answers with one line that
// holds the source's address and port, and goes on like ServeTCPEcho. Without a valid header, the
// line starts with "error:".
func ServeProxyProtocol(listener net.Listener) error {
	return accept(listener, func(conn net.Conn) {
		reader := bufio.NewReader(conn)
		header, err := proxyproto.Read(reader)
		if err != nil {
			_, _ = fmt.Fprintln(conn, "error:", err)
			return
		}
		_, _ = fmt.Fprintln(conn, header.SourceAddr)
		echo(conn, reader)
	})
}

// ServeUDPEcho sends back each datagram until conn is closed.
func ServeUDPEcho(conn net.PacketConn) error {
	buffer := make([]byte, 64<<10)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		_, _ = conn.WriteTo(buffer[:n], from) // one lost datagram does not end the server
	}
}

func echo(to io.Writer, from io.Reader) {
	// The wrappers keep the copy from splicing, which holds two more descriptors for each connection.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 8<<10)); err == nil {
		_, _ = io.WriteString(to, Trailer)
	}
}

func accept(listener net.Listener, serve func(net.Conn)) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer func() { _ = conn.Close() }()
			serve(conn)
		}()
	}
}
