package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/proxy"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/serve"
	"github.com/towline-k8s/towline/internal/wait"
	"github.com/towline-k8s/towline/lab/control"
)

// startEgressPool starts the pool's second Pod, whose devices are each Exposure's second, and a Lease that is renewed.
func (w *world) startEgressPool() *pod {
	lease := &coordinationv1.Lease{ObjectMeta: w.meta(names.Lease)}
	lease.Spec.AcquireTime, lease.Spec.RenewTime = new(metav1.NowMicro()), new(metav1.NowMicro())
	w.create(lease)
	w.t.Cleanup(background.Start(func(ctx context.Context) {
		for wait.Sleep(ctx, 5*time.Second) == nil {
			renewal := client.MergeFrom(lease.DeepCopy())
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_ = api.Client.Patch(ctx, lease, renewal) // The next one will do.
		}
	}))
	config := &corev1.Secret{ObjectMeta: w.meta(names.ConfigSecret(names.EgressPool))}
	w.check(wire.Config{Settings: wire.Settings{Metrics: true}}.WriteTo(config, wire.GroupConfigKeys))
	w.create(config)
	p := w.newPod(names.EgressPool, 1, false)
	p.opts.Pool, p.opts.EgressGroup = true, true
	return p.start()
}

// wideEgress is a TailnetEgress with one calling Pod.
type wideEgress struct {
	pooled
	caller
	proxy string
}

// newWide gives the object's device the tag of its name, and its Pod an address on loopback.
func (w *world) newWide(host *pod, name string, from caller, spec towlinev1.WideEgress) wideEgress {
	device, address := w.newPod(name, 1, true), w.freeAddr()
	device.opts.PodUID = host.opts.PodUID
	device.configure(func(c *wire.Config) { c.Node.AuthKey, c.Node.AcceptRoutes = w.key("tag:"+name), true })
	spec.ProxyPort = int32(netip.MustParseAddrPort(address).Port())
	spec.Callers = []towlinev1.Caller{from.listed()}
	e := w.expose(name, towlinev1.ExposureSpec{Fleet: name, Device: &towlinev1.Device{}, WideEgress: &spec})
	w.edit(e, func() { wire.Assignment{Pod: names.EgressPool}.WriteTo(&e.ObjectMeta) })
	return wideEgress{pooled{device, e}, from, address}
}

func (g wideEgress) change(edit func(*towlinev1.WideEgress)) {
	g.edit(g.exposure, func() { edit(g.exposure.Spec.WideEgress) })
	g.await("it has applied the edit", func(r wire.Report) bool { return r.Exposures[g.exposure.Name].Describes(g.exposure) })
}

func (g wideEgress) awaitPeers(labels ...string) {
	g.t.Helper()
	for i := range labels {
		labels[i] += "." + g.control.Domain()
	}
	g.await(fmt.Sprint("it matches ", labels), func(r wire.Report) bool {
		entry := r.Exposures[g.exposure.Name]
		return entry.Serving && slices.Equal(entry.Peers, labels)
	})
}

func (g wideEgress) awaitTrouble(reason towlinev1.Reason, text string) {
	g.t.Helper()
	g.await(text, func(r wire.Report) bool {
		entry := r.Exposures[g.exposure.Name]
		return entry.Serving && reasonOf(entry.Problem) == reason && strings.Contains(entry.Problem.Message, text)
	})
}

// socks connects through the object's proxy.
func (g wideEgress) socks(target string) (net.Conn, error) {
	dialer, err := proxy.SOCKS5("tcp", g.proxy, nil, g.caller)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(g.t.Context(), testTimeout/3)
	defer cancel()
	return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", target)
}

func (g wideEgress) awaitThrough(target, want string) net.Conn {
	g.t.Helper()
	return g.awaitAnswer(func() (net.Conn, error) { return g.socks(target) }, want)
}

// refuses waits for one way of failing, as a slow look-up gives another. No attempt may succeed.
func (g wideEgress) refuses(target, how string) {
	g.t.Helper()
	g.eventually(target+" fails with "+how, func() error {
		conn, err := g.socks(target)
		if err == nil {
			_ = conn.Close()
			g.t.Fatalf("%s was reached", target)
		}
		return expect(strings.Contains(err.Error(), how), err)
	})
}

// caller is a Pod, by its address.
type caller string

func (c caller) listed() towlinev1.Caller {
	return towlinev1.Caller{Pod: "at-" + string(c), Addresses: []string{string(c)}}
}

func (c caller) Dial(network, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(string(c))}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(string(c))}
	}
	return dialer.Dial(network, address)
}

// peerService makes the Service of a peer's port 7, and gives the Pod's address for it.
func (w *world) peerService(label string) string {
	address := w.freeAddr()
	svc := &corev1.Service{ObjectMeta: w.meta(label), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	svc.Labels = map[string]string{names.LabelParentType: names.ParentPeer}
	svc.Annotations = map[string]string{wire.AnnotationPeer: label + "." + w.control.Domain()}
	for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: strings.ToLower(string(protocol)), Protocol: protocol, Port: 7,
			TargetPort: intstr.FromInt32(int32(netip.MustParseAddrPort(address).Port()))})
	}
	w.create(svc)
	return address
}

// newServer is a peer that answers each message on port 7 with its name and the caller's tags.
func (w *world) newServer(name string, tags ...string) netip.Addr {
	server := w.newLaptop(name, tags...).server
	local, err := server.LocalClient()
	w.check(err)
	addr, _ := server.TailscaleIPs()
	for _, network := range []string{"tcp", "udp"} {
		listener, err := server.Listen(network, netip.AddrPortFrom(addr, 7).String())
		w.check(err)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				if who, err := local.WhoIs(w.t.Context(), conn.RemoteAddr().String()); err == nil {
					go answerWith(w.t.Context(), conn, fmt.Sprint(name, " ", who.Node.Tags))
				}
			}
		}()
	}
	return addr
}

func answerWith(ctx context.Context, conn net.Conn, text string) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for buffer := make([]byte, 1500); ; {
		if _, err := conn.Read(buffer); err != nil {
			return
		}
		_, _ = io.WriteString(conn, text)
	}
}

func ask(conn net.Conn, patience time.Duration) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, "?"); err != nil {
		return "", err
	}
	buffer := make([]byte, 1500)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

// awaitAnswer gives the first connection that is answered so.
func (w *world) awaitAnswer(dial func() (net.Conn, error), want string) (conn net.Conn) {
	w.t.Helper()
	w.eventually("the answer is "+want, func() (err error) {
		if conn, err = dial(); err != nil {
			return err
		}
		if got, err := ask(conn, attemptTimeout); got != want {
			return errors.Join(err, expect(false, got), conn.Close())
		}
		return nil
	})
	w.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// awaitReset waits until the proxy ends a silent connection.
func (w *world) awaitReset(conn net.Conn) {
	w.t.Helper()
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		w.t.Fatalf("the connection was not reset: %v", err)
	}
}

// beyond stands for all that lies behind a router. Port 53 is a DNS server, and any other tells what was dialled.
type beyond struct {
	ctx     context.Context
	records map[string]string
	mu      sync.Mutex
	dialled []netip.Addr
}

func (b *beyond) dial(_ context.Context, _ l4.Network, to netip.AddrPort) (net.Conn, error) {
	b.mu.Lock()
	b.dialled = append(b.dialled, to.Addr())
	b.mu.Unlock()
	near, far := net.Pipe()
	if to.Port() == 53 {
		go b.answerDNS(far)
	} else {
		go answerWith(b.ctx, far, to.String())
	}
	return near, nil
}

func (b *beyond) answerDNS(conn net.Conn) {
	defer conn.Close()
	buffer, question := make([]byte, 1500), new(dns.Msg)
	n, err := conn.Read(buffer)
	if err != nil || question.Unpack(buffer[:n]) != nil {
		return
	}
	answer, asked := new(dns.Msg).SetReply(question), question.Question[0]
	if addr := b.records[asked.Name]; addr != "" && asked.Qtype == dns.TypeA {
		answer.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: asked.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(addr)}}
	}
	packed, _ := answer.Pack()
	_, _ = conn.Write(packed)
}

// startRouter starts a device that passes its flows to b, and opens no socket for them.
func (w *world) startRouter(name string, b *beyond, router towlinev1.Router) (*pod, control.Device) {
	p := w.newPod(name, 0, true)
	p.configure(func(c *wire.Config) { c.Node.Hostname = name })
	p.opts.network = serve.Network{Permit: netip.Addr.IsValid, Dial: b.dial}
	e := w.expose(name, towlinev1.ExposureSpec{Fleet: name, Device: &towlinev1.Device{}, Router: &router})
	device, err := w.control.Device(p.start().awaitServing(e).Device.ID)
	w.check(err)
	return p, device
}
