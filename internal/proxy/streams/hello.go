package streams

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
)

// maxHello bounds what is kept of a client that has not named a server yet.
const maxHello = 128 << 10

var errHelloRead = errors.New("the hello has been read")

// readHello gives the server name that a TLS client asks for, and all that was
// read to learn it. crypto/tls does the parsing, in a handshake that is cut short.
func readHello(conn net.Conn) (name string, consumed []byte, err error) {
	var kept bytes.Buffer
	err = tls.Server(eavesdropped{conn, io.TeeReader(io.LimitReader(conn, maxHello), &kept)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errHelloRead
		},
	}).Handshake()
	if !errors.Is(err, errHelloRead) {
		return "", nil, fmt.Errorf("reading the TLS hello: %w", err)
	}
	return name, kept.Bytes(), nil
}

// eavesdropped is a connection whose peer is told nothing.
type eavesdropped struct {
	net.Conn
	from io.Reader
}

func (c eavesdropped) Read(p []byte) (int, error) { return c.from.Read(p) }
func (c eavesdropped) Write([]byte) (int, error)  { return 0, io.ErrClosedPipe }

// replayed is a connection with its first bytes put back.
type replayed struct {
	net.Conn
	first []byte
}

func (c *replayed) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}

// NetConn gives the connection underneath, which is the one that can be reset.
func (c *replayed) NetConn() net.Conn { return c.Conn }
