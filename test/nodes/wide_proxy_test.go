package nodes_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"tailscale.com/net/tsaddr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

const officePolicy = `{
  "tagOwners": {"tag:k8s-operator": [], "tag:gateway": [], "tag:k8s": ["tag:k8s-operator"], "tag:shop": ["tag:k8s-operator"]},
  "grants": [{"src": ["tag:shop"], "dst": ["192.168.77.0/24", "autogroup:internet"], "ip": ["*"]}]
}`

// The office is a subnet with one host, which answers split DNS for its zone.
const officeZone = "corp.example"

var (
	officeSubnet = netip.MustParsePrefix("192.168.77.0/24")
	officeRouter = netip.MustParseAddr("192.168.77.1")
	officeHost   = netip.MustParseAddr("192.168.77.10")
)

// TestTailnetEgressThroughItsProxy_Slow has curl and psql reach a host behind a
// subnet router, and curl the lab's internet through an exit node. Both run stock tailscaled.
func TestTailnetEgressThroughItsProxy_Slow(t *testing.T) {
	socat, psql := must.Get(programs.Socat.Path(t.Context())), must.Get(programs.Psql.Path(t.Context()))
	onBothPlanes(t, officePolicy, func(w wideWorld) {
		t, ctx := w.T, w.T.Context()
		other := w.inNamespace("other")
		w = w.inNamespace("shop")
		clients := node.Image{Program: socat, Files: map[string]string{"/usr/bin/psql": psql}, User: 65534}
		check(t, w.cluster.AddImage(ctx, "clients", clients, "latest"))
		w.Apply(manifests.TailnetEgress("office",
			`tags: ["tag:shop"], exitNode: office-gw, to: [{cidr: 192.168.77.0/24}, {name: "*.example.com"}]`),
			restrictedPod("app", "app", "", "image: lab-app", "image: clients, imagePullPolicy: Never, "+
				`args: ["TCP-LISTEN:5432,bind=127.0.0.1,fork", "PROXY:office-proxy:db.corp.example:5432,proxyport=1080"]`))
		other.Apply(restrictedPod("app", "app", "", "image: lab-app"))
		exit := w.startOffice()

		w.note("an exit node that is not approved shows on the object")
		ready := func(status bool, texts ...string) {
			w.AwaitCondition(&towlinev1.TailnetEgress{}, "office", towlinev1.ConditionReady, status, texts...)
		}
		ready(false, "ExitNodeUnavailable")
		w.approve("office-gw", tsaddr.ExitRoutes()...)
		ready(true, "2 of 2")

		for _, way := range [][]string{
			{"--proxy", "socks5h://office-proxy:1080"}, {"--proxy", "office-proxy:1080"}, {"--proxy", "office-proxy:1080", "--proxytunnel"},
		} {
			w.note("curl " + strings.Join(way, " "))
			for site, seenAs := range map[string]netip.Addr{
				officeHost.String(): officeRouter, "db." + officeZone: officeRouter, "www.example.com:8077": exit.Underlay[0],
			} {
				w.awaitOutput(seenAs.String(), "c0", append([]string{"curl", "-fsS", "--max-time", "10", site}, way...)...)
			}
		}
		w.note("psql")
		w.awaitOutput(officeRouter.String(), "c1", "psql", "-At", "host=127.0.0.1 user=postgres connect_timeout=10",
			"-c", "select host(inet_client_addr())")

		w.note("what the object does not match is refused, and so is another namespace")
		own := must.Get(w.cluster.Kubectl(ctx, "get", "pod", "--namespace=shop", "--output=jsonpath={.items[0].status.podIP}"))
		for site, status := range map[string]string{
			lab.InternetIPv4.String() + ":8077": "403", own + ":8080": "403", "office-proxy.shop.svc.cluster.local:1080": "502",
		} {
			w.awaitOutput(status, "c0", "curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "--proxy", "office-proxy:1080", site)
		}
		other.Eventually(func(ctx context.Context) error {
			out, err := other.exec(ctx, "c0", "curl", "-sS", "--max-time", "30", "--proxy", "office-proxy.shop:1080", officeHost.String())
			if err == nil {
				t.Fatalf("another namespace got %q", out)
			}
			if !strings.Contains(err.Error(), "reset by peer") {
				return err
			}
			return nil
		})

		w.note("an exit node that is offline shows, and the subnet goes on")
		check(t, exit.Close())
		ready(false, "ExitNodeUnavailable", "offline")
		w.awaitOutput(officeRouter.String(), "c0", "curl", "-fsS", "--max-time", "10", "--proxy", "office-proxy:1080", officeHost.String())
	})
}

// startOffice starts the subnet with its router, and a site on the internet with an exit node that awaits its approval.
func (w wideWorld) startOffice() (exit *lab.Client) {
	t, ctx := w.T, w.T.Context()
	w.lab.Tailnet.SetRouteApproval(control.Everywhere, control.ManualApproval)
	tags := []string{"tag:gateway"}
	router := must.Get(w.join(ctx, lab.ClientOptions{Hostname: "router", Tags: tags, AdvertiseRoutes: []netip.Prefix{officeSubnet}}))
	w.approve("router", officeSubnet)
	host := must.Get(router.NewHost(netip.PrefixFrom(officeHost, officeSubnet.Bits())))
	serveSite(t, must.Get(host.Listen("tcp", ":80")))
	serveName(t, must.Get(host.ListenPacket("udp", netip.AddrPortFrom(officeHost, 53).String())), "db."+officeZone, officeHost)
	startPostgres(t, host, filepath.Join(w.cluster.LogDir(), "postgres.log"))

	serveSite(t, must.Get(net.Listen("tcp", netip.AddrPortFrom(lab.InternetIPv4, 8077).String())))
	serveName(t, must.Get(net.ListenPacket("udp", netip.AddrPortFrom(lab.InternetIPv4, 53).String())), "www.example.com", lab.InternetIPv4)
	exit = must.Get(w.join(ctx, lab.ClientOptions{Hostname: "office-gw", Tags: tags, AdvertiseExitNode: true}))
	must.Get(exit.Tailscale(ctx, "set", "--accept-dns=false"))
	check(t, exit.SetNameserver(lab.InternetIPv4))
	return exit
}

func (w wideWorld) approve(hostname string, routes ...netip.Prefix) {
	if id := w.devices()[hostname]; w.headscale == nil {
		check(w.T, w.lab.Tailnet.ApproveRoutes(id, routes...))
	} else {
		check(w.T, w.headscale.ApproveRoutes(w.T.Context(), id, routes...))
	}
}

func (w wideWorld) exec(ctx context.Context, container string, command ...string) (string, error) {
	args := []string{"exec", "--namespace=" + w.Namespace, "deployment/app", "-c", container, "--"}
	return w.cluster.Kubectl(ctx, append(args, command...)...)
}

func (w wideWorld) awaitOutput(want, container string, command ...string) {
	w.T.Helper()
	w.Eventually(func(ctx context.Context) error {
		out, err := w.exec(ctx, container, command...)
		if err == nil && strings.TrimSpace(out) != want {
			err = fmt.Errorf("%q prints %q, want %q", command, out, want)
		}
		return err
	})
}

// serveSite answers with the caller's address.
func serveSite(t *testing.T, listener net.Listener) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, netip.MustParseAddrPort(r.RemoteAddr).Addr().Unmap())
	})}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // ends only by Close
}

// serveName is a DNS server with one record.
func serveName(t *testing.T, socket net.PacketConn, name string, addr netip.Addr) {
	record := must.Get(dns.NewRR(fmt.Sprint(name, ". 60 A ", addr)))
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		answer := new(dns.Msg).SetReply(question)
		if asked := question.Question[0]; asked.Name != record.Header().Name {
			answer.Rcode = dns.RcodeNameError
		} else if asked.Qtype == dns.TypeA {
			answer.Answer = []dns.RR{record}
		}
		_ = w.WriteMsg(answer)
	})}
	t.Cleanup(func() { _ = socket.Close() })
	go func() { _ = server.ActivateAndServe() }() // ends only by Close
}

// startPostgres runs a server that trusts the office's router. It will not run as root.
func startPostgres(t *testing.T, host sandbox.Netns, log string) {
	const nobody = 65534
	bin, dir := filepath.Dir(must.Get(programs.Postgres.Path(t.Context()))), must.Get(os.MkdirTemp("/tmp", "postgres"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	check(t, os.Chown(dir, nobody, nobody))
	command := func(program string, args ...string) *exec.Cmd {
		cmd := host.Command(t.Context(), "setpriv", append([]string{fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody),
			"--clear-groups", filepath.Join(bin, program), "-D", dir}, args...)...)
		// Only if it is asked to stop does it give back its shared memory.
		cmd.Dir, cmd.Cancel = dir, func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
		return cmd
	}
	must.Get(sandbox.Output(command("initdb", "--username=postgres", "--no-sync", "--no-locale", "--auth=reject")))
	check(t, os.WriteFile(filepath.Join(dir, "pg_hba.conf"), fmt.Appendf(nil, "host all all %s/32 trust\n", officeRouter), 0))
	server := command("postgres", "-h", officeHost.String(), "-k", dir, "-c", "dynamic_shared_memory_type=mmap")
	output := must.Get(os.Create(log))
	server.Stdout, server.Stderr = output, output
	check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Wait(), output.Close() })
}
