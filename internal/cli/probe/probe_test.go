package probe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/contracttest"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/test/must"
)

const privateDomain = "private-net.ts.net"

// model is the lab's control plane on loopback, with a credential like the operator's.
type model struct {
	*control.Server
	options Options
}

func startModel(t *testing.T, scopes ...string) model {
	t.Helper()
	s, err := control.Start(control.Options{Domain: privateDomain})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.Close()) })
	cred := s.AddCredential(control.Credential{Scopes: scopes})
	return model{s, Options{LoginServer: s.URL(), ClientID: cred.ClientID, ClientSecret: tailnet.Secret(cred.Secret)}}
}

// connect waits for what may never come for as long as a busy machine can need.
func connect(t *testing.T, opts Options) *Probe {
	t.Helper()
	opts.Tag, opts.OtherTag, opts.Scale, opts.Progress = "tag:k8s", "tag:prod", 0.02, io.Discard
	p, err := Connect(t.Context(), opts)
	must.Succeed(t, err)
	p.window = patience
	return p
}

// populate gives the tailnet things of the user's, some with names much like ours.
func (m model) populate(t *testing.T) {
	m.AddOfflineDevice("payroll-db", "tag:k8s")
	m.AddOfflineDevice("towline-probe-web", "tag:k8s")
	m.AddOfflineDevice("towline-probe-aaaaaaaaaa-1-laptop")
	_, err := m.PutService(control.ServiceSpec{Name: "svc:payroll", Ports: []string{"tcp:443"}})
	must.Succeed(t, err)
	_, err = m.CreateKey(control.KeySpec{Tags: []string{"tag:k8s"}, Description: "towline payroll-0"})
	must.Succeed(t, err)
}

func (m model) contents() (all []string) {
	for _, d := range m.Devices() {
		all = append(all, fmt.Sprint("device ", d.ID, d.Name, d.Tags, d.ApprovedRoutes, d.Expires))
	}
	for _, s := range m.Services() {
		all = append(all, fmt.Sprint("Service ", s))
	}
	for _, k := range m.Keys() {
		if k.State == control.KeyUnused {
			all = append(all, "key "+k.Description)
		}
	}
	return all
}

func (m model) wantContents(t *testing.T, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, m.contents()); diff != "" {
		t.Errorf("the tailnet (-before +after):\n%s", diff)
	}
}

func named(results []Result, outcome Outcome) (names []string) {
	for _, result := range results {
		if result.Outcome == outcome {
			names = append(names, result.Name)
		}
	}
	return names
}

func wantWhole(t *testing.T, report *Report, private ...string) {
	t.Helper()
	text := report.String()
	t.Log(text)
	if !report.Good() || len(report.Questions) != 10 || strings.Contains(text, "the probe failed") {
		t.Error("the report is not of a whole and good run")
	}
	for _, private := range private {
		if strings.Contains(text, private) {
			t.Errorf("the report holds %q", private)
		}
	}
}

func TestARunLeavesATailnetAsItWas(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	m.populate(t)
	before := m.contents()
	report := connect(t, m.options).Run(t.Context())
	wantWhole(t, report, "payroll", "private-net", m.options.ClientID, string(m.options.ClientSecret), "127.0.0.1")
	m.wantContents(t, before)
	if skipped := named(report.Contract, Skipped); !slices.Equal(skipped, []string{"a device shows its approved routes"}) {
		t.Errorf("without the scope for routes, these are skipped: %q", skipped)
	}
	services := 0
	for _, call := range m.Calls() {
		if call.Method == http.MethodPut && strings.Contains(call.Path, "quota") {
			services++
		}
		if call.IsWrite() && strings.Contains(call.Path, "payroll") {
			t.Errorf("it wrote %s", call.Path)
		}
	}
	for _, i := range []int{3, 4, 5, 7} {
		parts := report.Questions[i-1].Parts
		if last := parts[len(parts)-1]; last.Outcome != Open || !strings.Contains(last.Detail, "pass --") || services > 0 {
			t.Errorf("question %d was asked without its flag: %+v", i, last)
		}
	}
}

func TestABrokenContractFailsTheRunAndTellsNothingPrivate(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	m.populate(t)
	p := connect(t, m.options)
	m.Inject(control.Fault{Method: http.MethodPost, Path: "/device/*/name", Status: http.StatusBadRequest,
		Message: "ask ann@corp.example:\npayroll-db at 100.80.0.1, fd7a:115c:a1e0::1 and svc:payroll in " + privateDomain +
			" has tag:finance and " + string(m.options.ClientSecret)})
	i := slices.IndexFunc(contracttest.Cases, func(c contracttest.Case) bool { return strings.Contains(c.Name, "found, changed") })
	report := &Report{Contract: []Result{p.runCase(t.Context(), contracttest.Cases[i])}}
	want := `ask <user>:\n<device> at <address>, <address> and <service> in <tailnet> has <tag> and `
	if text := report.String(); report.Good() || !strings.Contains(text, want) || strings.Contains(text, string(m.options.ClientSecret)) {
		t.Errorf("want a failure with %s, got:\n%s", want, text)
	}
}

func TestAFullQuotaFailsNoCase(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	for i := range 10 {
		_, err := m.PutService(control.ServiceSpec{Name: fmt.Sprint("svc:payroll", i), Ports: []string{"tcp:443"}})
		must.Succeed(t, err)
	}
	report := connect(t, m.options).Run(t.Context())
	if wantWhole(t, report, "payroll"); !slices.Contains(named(report.Contract, Skipped), "clusters share an address") {
		t.Error("a case that needs a Service is not skipped")
	}
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/keys", "/machine/register", "/vip-services/*"} {
		m := startModel(t)
		p := connect(t, m.options)
		ctx, interrupt := context.WithCancel(t.Context())
		// The write takes effect only after the user has interrupted.
		m.Inject(control.Fault{Path: path, When: control.Call.IsWrite, Times: 1, Before: func(control.Call) { interrupt() }})
		report := p.Run(ctx)
		if !report.Interrupted || report.Good() || report.Removed.Failure != "" || len(named(report.Contract, Passed)) > 0 {
			t.Errorf("interrupted at %s:\n%s", path, report)
		}
		m.wantContents(t, nil)
	}
}

func TestWhatACrashLeftIsRemoved(t *testing.T) {
	t.Parallel()
	m := startModel(t)
	m.populate(t)
	before, crashed, ctx := m.contents(), connect(t, m.options), t.Context()
	machine, err := crashed.join(ctx, crashed.prefix()+"web")
	must.Succeed(t, err)
	machine.close()
	_, err = crashed.plane.MintKey(ctx, tailnet.KeyRequest{Tags: []string{"tag:k8s"}, Description: crashed.prefix(), Lifetime: time.Hour})
	must.Succeed(t, err)
	must.Succeed(t, crashed.AddForeignAddress(ctx, crashed.prefix()+"site"))

	next := connect(t, m.options)
	refusing := m.Inject(control.Fault{Method: http.MethodDelete, Status: http.StatusForbidden})
	if report := (&Report{Removed: next.Clean(ctx)}); report.Good() || !strings.Contains(report.String(), "with --clean") {
		t.Errorf("with deletions refused:\n%s", report)
	}
	refusing.Remove()
	m.Inject(control.Fault{Method: http.MethodDelete, Path: "/vip-services/*", Status: http.StatusBadGateway, Times: 1})
	if got, want := next.Clean(ctx), (Removal{Devices: 1, Keys: 1, Services: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	m.wantContents(t, before)
}

// TestARunOnHeadscale uses real Headscale if HEADSCALE_BIN is set, else the lab's model.
func TestARunOnHeadscale(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, err := headscale.Start(ctx, headscale.Options{Addr: netip.MustParseAddr("127.0.0.1"), Log: filepath.Join(t.TempDir(), "log")})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.Close()) })
	// It routes the range that would be tried first.
	_, err = s.AddOfflineNode(ctx, "payroll-db", "tag:k8s", netip.MustParsePrefix("100.127.255.0/24"))
	must.Succeed(t, err)
	before, err := s.Nodes(ctx)
	must.Succeed(t, err)

	report := connect(t, Options{LoginServer: s.URL, APIKey: tailnet.Secret(s.APIKey), CA: string(s.CA)}).Run(ctx)
	wantWhole(t, report, "payroll", s.APIKey, headscale.Domain, "127.0.0.1")
	if len(named(report.Contract, Passed)) != len(contracttest.Cases) || report.Questions[7].Parts[0].Outcome != Settled {
		t.Error("a case was skipped, or the question of presence is open")
	}
	after, err := s.Nodes(ctx)
	if must.Succeed(t, err); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("the nodes went from %v to %v", before, after)
	}
}
