package clusterdns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

type fixture struct{}

func (fixture) Service(namespace, name string) *corev1.Service {
	alias := func(target string) corev1.ServiceSpec {
		return corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target}
	}
	spec, ok := map[string]corev1.ServiceSpec{
		"web":      {ClusterIPs: []string{"10.0.0.1"}},
		"dual":     {ClusterIPs: []string{"10.0.0.2", "fd00::2"}},
		"headless": {ClusterIP: corev1.ClusterIPNone},
		"alias":    alias("web.ns.svc.cluster.local"),
		"outside":  alias("example.com"),
		"loop":     alias("loop.ns.svc.cluster.local"),
	}[name]
	if !ok || namespace != "ns" {
		return nil
	}
	return &corev1.Service{Spec: spec}
}

func (fixture) EndpointSlices(_, _ string) []*discoveryv1.EndpointSlice {
	return []*discoveryv1.EndpointSlice{{Endpoints: []discoveryv1.Endpoint{
		{Addresses: []string{"10.1.0.1"}, Hostname: ptr.To("a")},
		{Addresses: []string{"10.1.0.2"}},
		{Addresses: []string{"10.1.0.3"}, Hostname: ptr.To("unready"), Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(false)}},
	}}}
}

// noDial fails, so any name that is passed on gives SERVFAIL.
func noDial(context.Context, string, netip.AddrPort) (net.Conn, error) {
	return nil, errors.New("unreachable")
}

func answer(h *Handler, question string) string {
	qtype, name, _ := strings.Cut(question, " ")
	records, rcode := h.resolve(strings.Replace(name, "*", "ns.svc.cluster.local.", 1), dns.StringToType[qtype])
	words := []string{dns.RcodeToString[rcode]}
	for _, record := range records {
		words = append(words, dns.Field(record, 1))
	}
	return strings.Join(words, " ")
}

func TestAnswers(t *testing.T) {
	h := NewHandler(fixture{}, "cluster.local", noDial)
	for question, want := range map[string]string{
		"A web.*":                        "NOERROR 10.0.0.1",
		"A WEB.*":                        "NOERROR 10.0.0.1",
		"AAAA web.*":                     "NOERROR",
		"AAAA dual.*":                    "NOERROR fd00::2",
		"A headless.*":                   "NOERROR 10.1.0.1 10.1.0.2",
		"A a.headless.*":                 "NOERROR 10.1.0.1",
		"A 10-1-0-2.headless.*":          "NOERROR 10.1.0.2",
		"A unready.headless.*":           "NXDOMAIN",
		"A alias.*":                      "NOERROR web.ns.svc.cluster.local. 10.0.0.1",
		"CNAME alias.*":                  "NOERROR web.ns.svc.cluster.local.",
		"A a.alias.*":                    "NXDOMAIN",
		"A outside.*":                    "NXDOMAIN example.com.",
		"A loop.*":                       "SERVFAIL",
		"A web.other.svc.cluster.local.": "NXDOMAIN",
		"A example.com.":                 "NXDOMAIN",
		"NS .":                           "NXDOMAIN",
	} {
		if got := answer(h, question); got != want {
			t.Errorf("%s: got %q, want %q", question, got, want)
		}
	}
}

func TestOnlyStubZonesArePassedOn(t *testing.T) {
	h := NewHandler(fixture{}, "cluster.local", noDial)
	h.SetStubZone("ts.net", netip.MustParseAddrPort("127.0.0.1:53"))
	for question, want := range map[string]string{"A db.TS.net.": "SERVFAIL", "A cats.net.": "NXDOMAIN"} {
		if got := answer(h, question); got != want {
			t.Errorf("%s: got %q, want %q", question, got, want)
		}
	}
	h.SetStubZone("ts.net.", netip.AddrPort{})
	if got := answer(h, "A db.ts.net."); got != "NXDOMAIN" {
		t.Errorf("a removed zone gives %q", got)
	}
}
