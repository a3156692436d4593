package forwardproxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// FuzzDatagram holds that a reply's header names what the datagram did.
func FuzzDatagram(f *testing.F) {
	for _, host := range []string{"db.example", "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "fe80::1%eth0", ""} {
		f.Add(append(datagramHeader(Target{host, 53}), "payload"...))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		target, payload, ok := readDatagram(datagram)
		if !ok {
			return
		}
		again, rest, ok := readDatagram(append(datagramHeader(target), payload...))
		if !ok || again != target || !bytes.Equal(rest, payload) || !bytes.HasSuffix(datagram, payload) {
			t.Errorf("%v and %q became %v and %q", target, payload, again, rest)
		}
	})
}

// scripted is a client that sends its bytes, ends, and ignores the answers.
type scripted struct {
	net.Conn
	io.Reader
}

func (c scripted) Read(p []byte) (int, error)  { return c.Reader.Read(p) }
func (c scripted) Write(p []byte) (int, error) { return len(p), nil }
func (c scripted) LocalAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:1080"))
}

// FuzzServe holds that any bytes end in a closed connection, with nothing left held.
func FuzzServe(f *testing.F) {
	for _, seed := range []string{
		socksRequest(commandConnect, "db"), socksRequest(commandAssociate, "::"), "\x04\x01",
		"CONNECT db:443 HTTP/1.1\r\nHost: db\r\n\r\n", "POST http://db/ HTTP/1.1\r\nHost: db\r\nContent-Length: 9\r\n\r\nx",
	} {
		f.Add([]byte(seed))
	}
	refuse := func(l4.Flow) (l4.DialFunc, error) { return nil, l4.ErrTargetRefused }
	p := New(l4.NewEngine(l4.Options{}).GuardedRelay("fuzz", refuse), func(Target) l4.AdmitFunc { return refuse })
	f.Fuzz(func(t *testing.T, sent []byte) {
		near, far := net.Pipe()
		p.Serve(t.Context(), scripted{near, bytes.NewReader(sent)})
		if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || len(p.connections)+len(p.associations) > 0 {
			t.Errorf("got %v, with %d connections and %d associations", err, len(p.connections), len(p.associations))
		}
	})
}
