package e2e_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
)

// awaitIngressStatus waits until an Ingress shows its tailnet name with these ports.
func (s *scene) awaitIngressStatus(name, hostname string, ports ...int32) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		ing := &networkingv1.Ingress{}
		if err := s.cluster.Client.Get(ctx, s.key(ing, name), ing); err != nil {
			return err
		}
		entries := ing.Status.LoadBalancer.Ingress
		if len(entries) != 1 || entries[0].Hostname != s.fqdn(hostname) ||
			!slices.EqualFunc(entries[0].Ports, ports, func(p networkingv1.IngressPortStatus, want int32) bool { return p.Port == want }) {
			return fmt.Errorf("the status of Ingress %s is %+v, want %s with ports %v", name, entries, s.fqdn(hostname), ports)
		}
		return nil
	})
}

func TestGroupIngressSpeaksEveryProtocol(t *testing.T) {
	s := newScene(t, "protocols")
	s.apply(group("protocols", "ingress", 2), backend("web"), ingress("protocols", toService("web"), on("protocols")))
	s.awaitIngressStatus("protocols", "protocols", 443)
	s.exposure(towlinev1.SourceIngress, "protocols", onEveryReplica)
	s.awaitApp(s.url("protocols", "/"), "web")

	t.Run("one certificate for all replicas", func(t *testing.T) {
		if orders := theLab.Authority.Orders(s.fqdn("protocols")); len(orders) != 1 {
			t.Errorf("got %d orders, want 1", len(orders))
		}
		secret := &corev1.Secret{}
		s.in(t).get(secret, s.ours(s.fqdn("protocols")))
		if secret.Type != corev1.SecretTypeTLS || secret.Labels["tailscale.com/secret-type"] != "certs" ||
			secret.Labels["tailscale.com/proxy-group"] != "protocols" {
			t.Errorf("the certificate Secret has type %s and labels %v", secret.Type, secret.Labels)
		}
	})
	t.Run("identity headers", func(t *testing.T) { s.in(t).checkIdentity("protocols") })
	t.Run("WebSocket", func(t *testing.T) { s.in(t).openWebSocket("protocols")() })
	t.Run("gRPC", func(t *testing.T) { s.in(t).checkGRPC("protocols") })
	t.Run("server-sent events", func(t *testing.T) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url("protocols", "/events?interval=1h"), nil)
		check(t, err)
		resp, err := s.laptop.HTTP.Do(req)
		check(t, err)
		defer resp.Body.Close()
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "data: 0\n" {
			t.Errorf("the first event of a stream that stays open is %q: %v", line, err)
		}
	})
	t.Run("port 80", func(t *testing.T) {
		s, plain := s.in(t), "http://"+s.fqdn("protocols")+"/a?b=c"
		s.apply(ingress("protocols", toService("web"), on("protocols"), `tailscale.com/http-redirect: "true"`))
		s.awaitIngressStatus("protocols", "protocols", 443, 80)
		if to := s.awaitStatus(plain, http.StatusMovedPermanently).Get("Location"); to != s.url("protocols", "/a?b=c") {
			t.Errorf("redirected to %q", to)
		}
		s.sharedAddress("protocols", func(svc control.Service) bool { return slices.Equal(svc.Ports, []string{"tcp:443", "tcp:80"}) })

		s.apply(ingress("protocols", toService("web"), on("protocols"),
			`tailscale.com/http-redirect: "true"`, "tailscale.com/http-endpoint: enabled"))
		if reply := s.awaitApp(plain, "web"); reply.Headers.Get("X-Forwarded-Proto") != "http" {
			t.Errorf("a plain request has X-Forwarded-Proto %q", reply.Headers.Get("X-Forwarded-Proto"))
		}
		s.checkPortReuse("protocols")
	})
}

// checkIdentity sends forged identity headers from a person's device and from a tagged one.
func (s *scene) checkIdentity(hostname string) {
	tagged, err := theLab.NewClient(s.t.Context(), lab.ClientOptions{Tailnet: s.tailnet, Tags: []string{"tag:prod"}})
	check(s.t, err)
	defer func() { _ = tagged.Close() }()
	for caller, login := range map[*lab.Client]string{s.laptop: control.DefaultUser, tagged: ""} {
		var reply app.Reply
		s.eventually(func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url(hostname, "/"), nil)
			check(s.t, err)
			req.Header.Set("Tailscale-User-Login", "root@example.com")
			req.Header.Set("X-Forwarded-For", "192.0.2.1")
			req.Header.Set("X-Real-IP", "192.0.2.1")
			resp, err := caller.HTTP.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			return json.NewDecoder(resp.Body).Decode(&reply)
		})
		for header, want := range map[string]string{
			"Tailscale-User-Login": login,
			"X-Forwarded-For":      caller.IPv4.String(),
			"X-Real-IP":            caller.IPv4.String(),
			"X-Forwarded-Host":     s.fqdn(hostname),
			"X-Forwarded-Proto":    "https",
		} {
			if got := reply.Headers.Get(header); got != want {
				s.t.Errorf("from %s, %s is %q, want %q", caller.FQDN, header, got, want)
			}
		}
	}
}

func (s *scene) checkGRPC(hostname string) {
	conn, err := grpc.NewClient("passthrough:///"+s.fqdn(hostname)+":443",
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: s.laptop.Roots})),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return s.laptop.DialContext(ctx, "tcp", address)
		}))
	check(s.t, err)
	defer func() { _ = conn.Close() }()
	health := healthpb.NewHealthClient(conn)
	// A route's status does not say that the proxy has it yet.
	var unary *healthpb.HealthCheckResponse
	s.eventually(func(ctx context.Context) (err error) {
		unary, err = health.Check(ctx, &healthpb.HealthCheckRequest{})
		return err
	})
	stream, err := health.Watch(s.t.Context(), &healthpb.HealthCheckRequest{})
	check(s.t, err)
	streamed, err := stream.Recv()
	check(s.t, err)
	if unary.GetStatus() != healthpb.HealthCheckResponse_SERVING || streamed.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		s.t.Errorf("gRPC answered %v and streamed %v", unary, streamed)
	}
}

// checkPortReuse connects twice from one port. The proxy closes the first
// connection, so it alone remembers it when the second begins, as happens
// whenever a busy client's ports wrap around.
func (s *scene) checkPortReuse(hostname string) {
	addrs, err := s.laptop.LookupHost(s.t.Context(), s.fqdn(hostname))
	check(s.t, err)
	dialer := net.Dialer{
		LocalAddr: &net.TCPAddr{Port: 20443},
		Timeout:   30 * time.Second, // less than the minute for which a stack remembers by default
		Control: func(_, _ string, c syscall.RawConn) error {
			return c.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) })
		},
	}
	for range 2 {
		var conn net.Conn
		s.eventually(func(context.Context) error {
			err := s.laptop.Do(func() (err error) {
				conn, err = dialer.Dial("tcp", netip.AddrPortFrom(addrs[0], 80).String())
				return err
			})
			if !errors.Is(err, syscall.EADDRNOTAVAIL) { // The laptop itself may still be closing.
				check(s.t, err)
			}
			return err
		})
		_, err = fmt.Fprintf(conn, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", s.fqdn(hostname))
		check(s.t, err)
		_, err = io.Copy(io.Discard, conn)
		check(s.t, errors.Join(err, conn.Close()))
	}
}
