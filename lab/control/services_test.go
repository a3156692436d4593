package control_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func hostsAdvertise(t *testing.T, server *control.Server, name string, want int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d hosts advertise %s", want, name), func() error {
		service, err := server.Service(name)
		active := slices.DeleteFunc(service.Hosts, func(h control.Host) bool { return !h.Advertised || !h.Connected })
		return errors.Join(err, expect(len(active) == want, active))
	})
}

func TestServiceFailsOver(t *testing.T) {
	t.Parallel()
	server := start(t, control.Options{FailoverDelay: 200 * time.Millisecond})
	web := putService(t, server, "svc:web")
	laptop := join(t, server, "laptop")
	a, b := join(t, server, "a", "tag:k8s").greet(), join(t, server, "b", "tag:k8s").greet()
	for i, host := range []*device{a, b} {
		host.configure(web.Name)
		host.advertise(web.Name)
		hostsAdvertise(t, server, web.Name, i+1)
	}
	laptop.reaches(web.Addrs[0], 80, "a")
	laptop.reaches(web.Addrs[1], 80, "a")

	a.advertise()
	laptop.reaches(web.Addrs[0], 80, "b")

	a.advertise(web.Name)
	hostsAdvertise(t, server, web.Name, 2)
	if got, _ := server.Service(web.Name); got.Primary != b.id {
		t.Errorf("primary = %s, want %s to stay", got.Primary, b.id)
	}

	must.Succeed(t, b.Close())
	laptop.reaches(web.Addrs[0], 80, "a")

	must.Succeed(t, server.DeleteService(web.Name))
	laptop.cannotReach(web.Addrs[0], 80)
}

func TestHundredsOfServices(t *testing.T) {
	t.Parallel()
	server := start(t, control.Options{ServiceQuota: 300})
	laptop, host := join(t, server, "laptop"), join(t, server, "host", "tag:k8s").greet()
	var names []string
	var addrs []netip.Addr
	for i := range 300 {
		service := putService(t, server, fmt.Sprintf("svc:app-%d", i))
		names, addrs = append(names, service.Name), append(addrs, service.Addrs[0])
	}
	host.configure(names...)
	host.advertise(names...)
	for _, addr := range addrs {
		laptop.reaches(addr, 80, "host")
	}
}

func TestChallengeNeedsTheCertificateName(t *testing.T) {
	t.Parallel()
	published := make(chan string, 1)
	server := start(t, control.Options{SetTXT: func(name, value string) { published <- name + " " + value }})
	web := putService(t, server, "svc:web")
	server.SetCertMode(web.Name, control.CertWhenAdvertised)
	host := join(t, server, "host", "tag:k8s")
	challenge := "_acme-challenge." + web.DNSName

	host.configure(web.Name)
	eventually(t, "the host is known", func() error {
		service, _ := server.Service(web.Name)
		return expect(len(service.Hosts) == 1, service)
	})
	if err := host.client.SetDNS(t.Context(), challenge, "early"); err == nil {
		t.Fatal("a host published a challenge before it was granted the name")
	}

	host.advertise(web.Name)
	eventually(t, "the name is granted", func() error {
		return expect(slices.Contains(host.CertDomains(), web.DNSName), host.CertDomains())
	})
	must.Succeed(t, host.client.SetDNS(t.Context(), challenge, "token"))
	if got := <-published; got != challenge+" token" {
		t.Errorf("published %q", got)
	}
}

func TestGrantsTowardAService(t *testing.T) {
	t.Parallel()
	const capability = "example.com/cap/app"
	server := start(t, control.Options{})
	open, closed := putService(t, server, "svc:open"), putService(t, server, "svc:closed")
	must.Succeed(t, server.Restrict(closed.Name))
	laptop, host := join(t, server, "laptop"), join(t, server, "host", "tag:k8s").greet()
	host.configure(open.Name, closed.Name)
	host.advertise(open.Name, closed.Name)
	laptop.reaches(open.Addrs[0], 80, "host")
	laptop.cannotReach(closed.Addrs[0], 80)

	must.Succeed(t, server.AddGrants(control.Grant{
		Src: []string{control.DefaultUser}, Dst: []string{closed.Name}, Ports: []string{"tcp:80"},
		Caps: tailcfg.PeerCapMap{capability: {`{"role":"admin"}`}},
	}))
	laptop.reaches(closed.Addrs[0], 80, "host")
	for name, want := range map[string]bool{open.Name: false, closed.Name: true} {
		who, err := host.client.WhoIsForService(t.Context(), laptop.v4.String(), tailcfg.ServiceName(name))
		must.Succeed(t, err)
		if got := who.CapMap.HasCapability(capability); got != want {
			t.Errorf("capability toward %s = %t, want %t", name, got, want)
		}
	}
}
