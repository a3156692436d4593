package proxy

import (
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab/control"
)

func askTrial[T any](p *pod, e *towlinev1.Exposure, trial wire.Trial, argument string) (result T) {
	p.t.Helper()
	got, err := fetch(http.DefaultClient, "http://"+p.opts.HealthAddrs[0]+wire.TrialPath(p.opts.PodUID, p.opts.Pod, e, trial)+
		"?"+url.Values{wire.TrialArgument: {argument}}.Encode())
	p.check(err)
	p.check(json.Unmarshal([]byte(got.body), &result))
	return result
}

func (p *pod) awaitOutcomes(e *towlinev1.Exposure, id string, want ...wire.Outcome) {
	p.t.Helper()
	p.eventually("backend "+id+" is tried", func() error {
		got := askTrial[[]wire.Attempt](p, e, wire.TrialDial, id)
		return expect(slices.EqualFunc(got, want, func(a wire.Attempt, o wire.Outcome) bool { return a.Outcome == o }), got)
	})
}

// closedPort is on an address at which no test listens.
const closedPort = "127.0.0.77:9"

func TestATrialDialsOnlyTheExposuresOwnBackends(t *testing.T) {
	w := newWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	defer listener.Close()
	var reached atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			reached.Add(1)
			_ = conn.Close()
		}
	}()
	echo, theirs := w.echoServer().String(), towlinev1.Backend{Service: "theirs", Addresses: []string{listener.Addr().String()}}
	half := towlinev1.Backend{Service: "half", Addresses: []string{echo}, Endpoints: []string{closedPort}}
	plain := towlinev1.Backend{Service: "plain", Addresses: []string{echo}, Protocol: towlinev1.BackendHTTPS}
	site := func(rules ...towlinev1.Rule) towlinev1.ExposureSpec {
		return towlinev1.ExposureSpec{Fleet: "edge", HTTP: serving("", rules...)}
	}
	p := w.newPod("edge", 0, false).start()
	mine, _ := w.share("mine", site(leadTo("/half", half), leadTo("/plain", plain)))
	other, _ := w.share("other", site(leadTo("/", theirs)))
	p.awaitServing(mine)
	p.awaitServing(other)

	p.awaitOutcomes(mine, wire.BackendID(half), wire.Connected, wire.Refused)
	p.awaitOutcomes(mine, wire.BackendID(plain), wire.HandshakeFailed)
	p.awaitOutcomes(mine, wire.BackendID(theirs))
	p.awaitOutcomes(mine, theirs.Addresses[0])

	guessed, query := other.DeepCopy(), "?of="+wire.BackendID(theirs)
	guessed.UID = mine.UID
	w.check(p.probe(wire.TrialPath(p.opts.PodUID, p.opts.Pod, guessed, wire.TrialDial)+query, http.StatusNotFound, "not found"))
	w.check(p.probe(wire.TrialPath("guessed", p.opts.Pod, other, wire.TrialDial)+query, http.StatusNotFound, "not found"))
	w.check(expect(reached.Load() == 0, "a connection to another Exposure's backend"))
	p.awaitOutcomes(other, wire.BackendID(theirs), wire.Connected)
}

func TestATrialTellsWhoGetsThroughAndWhy(t *testing.T) {
	w := newWorld(t)
	const capability = "example.com/cap/admin"
	backend := towlinev1.Backend{Service: "web", Addresses: []string{w.echoServer().String()}}
	admin, staff := leadTo("/admin", backend), leadTo("/staff", backend)
	admin.Access, staff.Guard = &towlinev1.Access{Capabilities: []string{capability}}, onlyUser()
	p, e, _ := onAService(w, towlinev1.ExposureSpec{HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(
		towlinev1.Listener{Protocol: towlinev1.ListenHTTP, Port: 80, Rules: []towlinev1.Rule{admin, staff}},
		towlinev1.Listener{Protocol: towlinev1.ListenTCP, Port: 22, Rules: []towlinev1.Rule{staff}},
	)}})
	user, _ := w.newLaptop("laptop"), w.newLaptop("robot", strangerTag)
	w.check(w.control.EditPolicy(func(policy *control.Policy) {
		policy.Grants = []control.Grant{
			{Src: []string{"*"}, Dst: []string{"*"}, Ports: []string{"80"}},
			{Src: []string{strangerTag}, Dst: []string{"svc:db"}, Caps: tailcfg.PeerCapMap{capability: {"{}"}}},
		}
	}))
	address, _ := user.server.TailscaleIPs()
	decide := func(from string, port uint16, target string) []wire.Decision {
		asked, err := json.Marshal(wire.Request{From: from, Protocol: corev1.ProtocolTCP, Port: port, Host: "db", Method: "GET", Target: target})
		w.check(err)
		return askTrial[wire.Decisions](p, e, wire.TrialDecide, string(asked)).Callers
	}
	for _, c := range []struct {
		from            string
		port            uint16
		target          string
		arrives, denied bool
		rule            *wire.RulePosition
		says            string
	}{
		{control.DefaultUser, 80, "/staff/a?b", true, false, &wire.RulePosition{Rule: 1}, "lists " + control.DefaultUser},
		{address.String(), 80, "/admin", true, true, &wire.RulePosition{}, "admits only cap:" + capability},
		{strangerTag, 80, "/admin", true, false, &wire.RulePosition{}, "lists cap:" + capability},
		{"robot", 80, "/staff", true, true, &wire.RulePosition{Rule: 1}, "admits only " + control.DefaultUser},
		{"laptop", 80, "/other", true, false, nil, "404"},
		{"laptop", 80, "/staff/../admin", true, false, &wire.RulePosition{Rule: 1}, "400"},
		{"laptop", 22, "", false, false, &wire.RulePosition{Listener: 1}, "lists " + control.DefaultUser},
		{"laptop", 23, "", false, false, nil, "closed port"},
		{"203.0.113.9", 80, "/staff", false, true, &wire.RulePosition{Rule: 1}, "admits only"},
	} {
		w.eventually(c.from+" is judged at "+c.target, func() error {
			got := decide(c.from, c.port, c.target)
			if len(got) != 1 {
				return expect(false, got)
			}
			d := got[0]
			return expect(d.Arrives == c.arrives && d.Denied == c.denied && ptr.Equal(d.Rule, c.rule) &&
				strings.Contains(d.Refusal+strings.Join(d.Grounds, ";"), c.says), d, d.Rule)
		})
	}
	w.check(expect(len(decide("nobody@example.org", 80, "/")) == 0, "a device for a login that has none"))
}

func TestATrialOfEgressCrossesTheTailnet(t *testing.T) {
	w := newWorld(t)
	peer := w.newLaptop("peer")
	listener, err := peer.server.Listen("tcp", ":7")
	w.check(err)
	defer listener.Close()
	go echoStreams(listener)
	address, _ := peer.server.TailscaleIPs()
	port := func(target int32) towlinev1.EgressPort {
		return towlinev1.EgressPort{Protocol: corev1.ProtocolTCP, Port: target,
			PodPort: int32(netip.MustParseAddrPort(w.freeAddr()).Port())}
	}
	p := w.newPod("out", 0, false).start()
	e := w.expose("db", towlinev1.ExposureSpec{Fleet: "out",
		Egress: &towlinev1.Egress{IP: address.String(), Ports: []towlinev1.EgressPort{port(7), port(8)}}})
	p.awaitServing(e)
	p.awaitOutcomes(e, wire.BackendID(towlinev1.Backend{Port: 7}), wire.Connected)
	p.awaitOutcomes(e, wire.BackendID(towlinev1.Backend{Port: 8}), wire.Refused)
	p.awaitOutcomes(e, wire.BackendID(towlinev1.Backend{Port: 9}))
}
