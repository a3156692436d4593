package forwardproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/proxy"

	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/test/must"
)

const (
	patience = 60 * time.Second
	greeting = "\x05\x01\x00"
	// accepted is the answer to the greeting, and connected that to a request which has succeeded.
	accepted, connected = "\x05\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"
)

// rig is a Proxy on loopback. The host "web" is an HTTP server, "echo" returns a stream once
// that has ended and a datagram at once, and the other names fail as they say.
type rig struct {
	t       *testing.T
	addr    string
	relay   *l4.Relay
	engine  *l4.Engine
	proxy   *Proxy
	revoked atomic.Bool
	// asked has the targets that were dialled.
	asked sync.Map
}

func newRig(t *testing.T, web http.HandlerFunc) *rig {
	r, site := &rig{t: t, engine: l4.NewEngine(l4.Options{})}, httptest.NewServer(web)
	t.Cleanup(site.Close)
	stream, packets := must.Get(net.Listen("tcp", "127.0.0.1:0")), must.Get(net.ListenPacket("udp", "127.0.0.1:0"))
	go serveEach(stream, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
		_ = conn.Close()
	})
	go func() {
		buffer := make([]byte, 1500)
		for n, from, err := packets.ReadFrom(buffer); err == nil; n, from, err = packets.ReadFrom(buffer) {
			_, _ = packets.WriteTo(buffer[:n], from)
		}
	}()
	failures := map[string]error{"closed": syscall.ECONNREFUSED, "silent": context.DeadlineExceeded, "lost": errors.New("no route")}
	r.relay = r.engine.Relay("test", nil)
	r.proxy = New(r.relay, func(target Target) l4.AdmitFunc {
		return func(l4.Flow) (l4.DialFunc, error) {
			if target.Host == "denied" || r.revoked.Load() {
				return nil, l4.ErrTargetRefused
			}
			return func(_ context.Context, flow l4.Flow) (net.Conn, error) {
				r.asked.Store(flow.Target, true)
				switch {
				case failures[target.Host] != nil:
					return nil, failures[target.Host]
				case target.Host == "web":
					return net.Dial("tcp", site.Listener.Addr().String())
				case flow.Network == l4.UDP:
					return net.Dial("udp", packets.LocalAddr().String())
				}
				return net.Dial("tcp", stream.Addr().String())
			}, nil
		}
	})
	front := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	r.addr = front.Addr().String()
	go serveEach(front, func(conn net.Conn) { r.proxy.Serve(t.Context(), conn) })
	t.Cleanup(func() {
		r.relay.Close()
		must.Succeed(t, errors.Join(front.Close(), stream.Close(), packets.Close()))
	})
	return r
}

func serveEach(listener net.Listener, serve func(net.Conn)) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go serve(conn)
	}
}

// send opens a connection and writes all of the text at once.
func (r *rig) send(text string) *net.TCPConn {
	conn := must.Get(net.Dial("tcp", r.addr)).(*net.TCPConn)
	r.t.Cleanup(func() { _ = conn.Close() })
	must.Succeed(r.t, conn.SetDeadline(time.Now().Add(patience)))
	must.Get(io.WriteString(conn, text))
	return conn
}

func (r *rig) awaitOpen(tcp, udp int) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if gotTCP, gotUDP := r.engine.Open(); gotTCP == tcp && gotUDP == udp {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("%d connections and %d UDP flows are open", gotTCP, gotUDP)
		}
	}
}

func (r *rig) client() *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.addr}), DisableCompression: true}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

func socksRequest(command byte, host string) string {
	return greeting + string(appendTarget([]byte{socksVersion, command, 0}, Target{host, 7}))
}

func TestTunnelsKeepEarlyDataAndHalfCloses(t *testing.T) {
	const established = "HTTP/1.1 200 Connection established\r\n\r\n"
	r := newRig(t, nil)
	for target, c := range map[string]struct{ request, answer string }{
		"echo:7":          {socksRequest(commandConnect, "echo"), accepted + connected},
		"192.0.2.1:7":     {socksRequest(commandConnect, "192.0.2.1"), accepted + connected},
		"[2001:db8::1]:7": {socksRequest(commandConnect, "2001:db8::1"), accepted + connected},
		"echo:8":          {"CONNECT echo:8 HTTP/1.1\r\nHost: other\r\n\r\n", established},
		"[2001:db8::1]:8": {"CONNECT [2001:db8::1]:8 HTTP/1.0\r\n\r\n", established},
	} {
		for _, early := range []string{"", "early ", strings.Repeat("x", 10000)} {
			conn := r.send(c.request + early)
			answer := must.Get(readBytes(conn, len(c.answer)))
			must.Get(io.WriteString(conn, "late"))
			must.Succeed(t, conn.CloseWrite())
			if got := string(must.Get(io.ReadAll(conn))); string(answer) != c.answer || got != early+"late" {
				t.Errorf("%s: got %q and %.20q", target, answer, got)
			}
		}
		if _, asked := r.asked.Load(target); !asked {
			t.Errorf("%s was not dialled", target)
		}
	}
	r.awaitOpen(0, 0)
}

func TestFailuresAreToldInEachProtocol(t *testing.T) {
	r := newRig(t, nil)
	socks := must.Get(proxy.SOCKS5("tcp", r.addr, nil, nil))
	for host, want := range map[string]struct {
		socks  string
		status int
	}{
		"denied": {"not allowed by ruleset", 403}, "closed": {"connection refused", 502},
		"silent": {"TTL expired", 504}, "lost": {"host unreachable", 502},
	} {
		if _, err := socks.Dial("tcp", host+":80"); err == nil || !strings.Contains(err.Error(), want.socks) {
			t.Errorf("%s over SOCKS5: %v", host, err)
		}
		for _, request := range []string{"CONNECT " + host + ":80", "GET http://" + host + "/"} {
			response := must.Get(http.ReadResponse(bufio.NewReader(r.send(request+" HTTP/1.1\r\nHost: x\r\n\r\n")), nil))
			if response.StatusCode != want.status {
				t.Errorf("%s: %s", request, response.Status)
			}
		}
	}
}

func TestRequestsThatAreNotServed(t *testing.T) {
	r := newRig(t, nil)
	for request, want := range map[string]string{
		"\x05\x01\x02":                                "\x05\xff",
		socksRequest(2, "echo"):                       accepted + "\x05\x07",
		greeting + "\x05\x01\x00\x09":                 accepted + "\x05\x08",
		"\x04":                                        "\x00\x5b",
		"GET / HTTP/1.1\r\nHost: web\r\n\r\n":         "HTTP/1.1 400",
		"GET ftp://web/ HTTP/1.1\r\nHost: x\r\n\r\n":  "HTTP/1.1 400",
		"CONNECT echo HTTP/1.1\r\nHost: echo\r\n\r\n": "HTTP/1.1 400",
		"CONNECT echo:65543 HTTP/1.0\r\n\r\n":         "HTTP/1.0 400",
	} {
		if got, _ := readBytes(r.send(request), len(want)); string(got) != want {
			t.Errorf("%q got %q", request, got)
		}
	}
	for target := range r.asked.Range {
		t.Errorf("%s was dialled", target)
	}
}

func TestPlainRequestsPassAsTheyAre(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Content-Type"] = nil
		body, _ := io.ReadAll(req.Body)
		_, _ = fmt.Fprintf(w, "<html>%s %s %s %v", req.Host, req.RequestURI, body, req.Header)
	})
	client := r.client()
	for range 3 {
		request := must.Get(http.NewRequest(http.MethodPost, "http://web:81/a%2Fb/../c?x=1;y=%zz", strings.NewReader("body")))
		request.Header = http.Header{"User-Agent": {""}, "X-Forwarded-For": {"192.0.2.1"}, "Proxy-Authorization": {"secret"}}
		response := must.Get(client.Do(request))
		const want = "<html>web:81 /a%2Fb/../c?x=1;y=%zz body map[Content-Length:[4] X-Forwarded-For:[192.0.2.1]]"
		if got := string(must.Get(io.ReadAll(response.Body))); got != want || response.Header["Content-Type"] != nil {
			t.Errorf("got %s, with %v", got, response.Header)
		}
	}
	r.awaitOpen(1, 0)

	// The connection that is kept for the next request is no way round an edit.
	r.revoked.Store(true)
	r.relay.SetGuarded(true)
	r.awaitOpen(0, 0)
	response := must.Get(client.Get("http://web:81/"))
	why := string(must.Get(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusForbidden || !strings.Contains(why, "not allowed") {
		t.Errorf("after the edit, got %s: %s", response.Status, why)
	}
}

func TestAClientsEndClosesItsConnectionsToTargets(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {})
	conn := r.send("GET http://web/ HTTP/1.1\r\nHost: web\r\n\r\n")
	must.Get(http.ReadResponse(bufio.NewReader(conn), nil))
	must.Succeed(t, conn.Close())
	r.awaitOpen(0, 0)
}

// associate gives the association's connection and port, which is invalid if it was refused.
func (r *rig) associate() (net.Conn, netip.AddrPort) {
	conn := r.send(socksRequest(commandAssociate, "0.0.0.0"))
	answer := must.Get(readBytes(conn, len(accepted+connected)))
	if answer[3] != byte(replySucceeded) {
		return conn, netip.AddrPort{}
	}
	return conn, netip.MustParseAddrPort(must.Get(readTarget(bytes.NewReader(answer[6:]), answer[5])).String())
}

func TestAnAssociationIsItsClientsAlone(t *testing.T) {
	r := newRig(t, nil)
	control, port := r.associate()
	from := func(ip string) net.Conn {
		conn := must.Get(net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(ip)}, net.UDPAddrFromAddrPort(port)))
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	to := func(host string) []byte { return append(datagramHeader(Target{host, 7}), "hello"...) }
	own, fragment := from("127.0.0.1"), to("fragment")
	fragment[2] = 1
	must.Get(from("127.0.0.2").Write(to("stranger")))
	for _, dropped := range [][]byte{to("denied"), fragment, {0, 0}} {
		must.Get(own.Write(dropped))
	}
	must.Succeed(t, own.SetDeadline(time.Now().Add(patience)))
	for _, host := range []string{"echo", "192.0.2.1", "2001:db8::1", "echo"} {
		must.Get(own.Write(to(host)))
		buffer := make([]byte, 100)
		if got := buffer[:must.Get(own.Read(buffer))]; !bytes.Equal(got, to(host)) {
			t.Errorf("%s answers %q", host, got)
		}
	}
	r.awaitOpen(0, 3)
	must.Succeed(t, control.Close())
	r.awaitOpen(0, 0)
}

func TestLimits(t *testing.T) {
	r := newRig(t, nil)
	for range MaxAssociations {
		if _, port := r.associate(); !port.IsValid() {
			t.Fatal("an association within the limit was refused")
		}
	}
	if _, port := r.associate(); port.IsValid() {
		t.Error("one beyond it was made")
	}

	r = newRig(t, nil)
	for range MaxConnections {
		r.proxy.connections <- struct{}{}
	}
	conn, err := net.Dial("tcp", r.addr)
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection beyond the limit got %v", err)
	}
}
