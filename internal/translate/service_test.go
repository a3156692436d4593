package translate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/translate"
)

// annotate reads "key=value" pairs. A key without a prefix is under tailscale.com.
func annotate(pairs ...string) map[string]string {
	set := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.Contains(key, "/") {
			key = "tailscale.com/" + key
		}
		set[key] = value
	}
	return set
}

func serviceWith(pairs ...string) translate.Result {
	c := newCluster()
	return translate.Service(c.addReady(newService("app", annotate(pairs...))), c, defaults)
}

// wantFinding checks that there is one finding, and that it has this level
// and says this. An empty text means that there must be none.
func wantFinding(t *testing.T, got translate.Result, level translate.Level, text string) {
	t.Helper()
	checkInvariants(t, got)
	if text == "" && len(got.Findings) == 0 {
		return
	}
	if text == "" || len(got.Findings) != 1 || got.Findings[0].Level != level ||
		!strings.Contains(got.Findings[0].Reason+": "+got.Findings[0].Message, text) {
		t.Errorf("findings are %+v, want only %v %q", got.Findings, level, text)
	}
}

func TestParseTags(t *testing.T) {
	got, err := translate.ParseTags(" tag:Prod-1 ,tag:a,\ttag:a\n")
	if want := []string{"tag:Prod-1", "tag:a", "tag:a"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for input, want := range map[string]string{
		" ": "no tag", "tag:a,": "extra comma", "k8s": `write "tag:k8s"`, "tag:": "malformed", "tag:1a": "malformed",
		"tag:a_b": "malformed", "tag:a tag:b": "commas between", "Tag:a": "malformed", "tag:a\nb": `"tag:a\nb"`,
	} {
		if _, err := translate.ParseTags(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseTags(%q) gives %v, want an error with %q", input, err, want)
		}
	}
}

func TestServiceForm(t *testing.T) {
	const lb, external = corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName
	const target = "tailnet-ip=100.64.0.1"
	for name, tt := range map[string]struct {
		kind      corev1.ServiceType
		class     *string
		defaultLB bool
		set       []string
		want      translate.Form
	}{
		"plain":                     {},
		"exposed":                   {set: []string{"expose=true"}, want: translate.FormService},
		"our class":                 {kind: lb, class: new("tailscale"), want: translate.FormService},
		"our class beats false":     {kind: lb, class: new("tailscale"), set: []string{"expose=false"}, want: translate.FormService},
		"no class":                  {kind: lb},
		"no class, default":         {kind: lb, defaultLB: true, want: translate.FormService},
		"no class, default, group":  {kind: lb, defaultLB: true, set: []string{"proxy-group=in"}, want: translate.FormGroupService},
		"default is for LBs only":   {defaultLB: true},
		"other class":               {kind: lb, class: new("metallb"), defaultLB: true},
		"other class opts in":       {kind: lb, class: new("metallb"), set: []string{"expose=true"}, want: translate.FormService},
		"empty group":               {set: []string{"expose=true", "proxy-group="}, want: translate.FormService},
		"egress":                    {set: []string{target}, want: translate.FormEgress},
		"empty target":              {kind: external, set: []string{"tailnet-ip="}},
		"exposure wins":             {set: []string{target, "expose=true"}, want: translate.FormService},
		"exposure wins on a group":  {set: []string{target, "expose=true", "proxy-group=in"}, want: translate.FormGroupService},
		"group cannot expose names": {kind: external, set: []string{target, "expose=true", "proxy-group=out"}, want: translate.FormGroupEgress},
	} {
		t.Run(name, func(t *testing.T) {
			c, svc := newCluster(), newService("app", annotate(tt.set...))
			svc.Spec.Type, svc.Spec.LoadBalancerClass = tt.kind, tt.class
			got := translate.Service(c.addReady(svc), c, translate.Defaults{DefaultLoadBalancer: tt.defaultLB})
			checkInvariants(t, got)
			if got.Form != tt.want || got.Err() != nil {
				t.Errorf("got form %q and error %v, want %q", got.Form, got.Err(), tt.want)
			}
		})
	}
}

func TestOthersObjectsAreLeftAlone(t *testing.T) {
	noisy := []string{"expose=True", "hostnme=x", "funnel=yes", "proxy-group=nope"}
	balanced, managed := newService("a", annotate(noisy...)), newService("b", annotate(noisy...))
	balanced.Spec.Type, balanced.Spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new("metallb")
	managed.Spec.Type, managed.Labels = corev1.ServiceTypeLoadBalancer, annotate("managed=true")
	nginx, classless := newIngress("c", noisy...), newIngress("d", noisy...)
	nginx.Spec.IngressClassName, classless.Spec.IngressClassName = new("nginx"), nil
	c, d := newCluster(), translate.Defaults{DefaultLoadBalancer: true}
	for name, got := range map[string]translate.Result{
		"other load balancer": translate.Service(balanced, c, d),
		"the operator's own":  translate.Service(managed, c, d),
		"other ingress class": translate.Ingress(nginx, c, d),
		"no ingress class":    translate.Ingress(classless, c, d),
		"our class renamed":   translate.Ingress(newIngress("e", noisy...), c, translate.Defaults{IngressClass: "ts"}),
	} {
		if diff := cmp.Diff(translate.Result{}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestServiceWarnings(t *testing.T) {
	for set, want := range map[string]string{
		"expose=yes":               `write exactly "true"`,
		"expose=False hostname=x":  "",
		"hostname=x tags=tag:a":    "is not exposed",
		"funnel=true":              "set it on an Ingress",
		"exposed=true":             "may mean tailscale.com/expose",
		"Expose=true":              "may mean tailscale.com/expose",
		"towline.dev/expose=true":  "may mean tailscale.com/expose",
		"tailscale.io/expose=true": "may mean tailscale.com/expose",
		"tailnet-target-fqdn=a.b":  "may mean tailscale.com/tailnet-fqdn",
		"colour-scheme=dark":       "check its spelling",

		"example.com/expose=true tailscale.io/other=x":        "",
		"expose=true tag=tag:a":                               "may mean tailscale.com/tags",
		"expose=true proxygroup=in":                           "may mean tailscale.com/proxy-group",
		"expose=true keep-device=true":                        "may mean towline.dev/keep-device",
		"expose=true towline.dev/proxy-protocol=true":         `write exactly "v2"`,
		"expose=true towline.dev/datapath=kernel":             "on a ProxyClass",
		"expose=true funnel=false":                            "",
		"tailnet-ip=100.64.0.1 ts-tailnet-target-ip=::2":      "has no effect beside",
		"expose=true proxy-group=in proxy-class=small":        "spec.proxyClass",
		"expose=true towline.dev/keep-device=true tags=tag:a": "",
	} {
		t.Run(set, func(t *testing.T) { wantFinding(t, serviceWith(strings.Fields(set)...), translate.Warning, want) })
	}
	t.Run("label", func(t *testing.T) {
		svc := newService("app", nil)
		svc.Labels = annotate("expose=true")
		wantFinding(t, translate.Service(svc, newCluster(), defaults), translate.Warning, "move it to metadata.annotations")
	})
}

func TestServiceErrors(t *testing.T) {
	for set, want := range map[string]string{
		"expose=true hostname=":                  "INVALIDSERVICE",
		"expose=true hostname=a.b":               "without the tailnet's domain",
		"expose=true hostname=-a":                `is "-a"`,
		"expose=true tags=":                      "no tag",
		"expose=true proxy-group=in tags=k8s":    "IngressSvcInvalid",
		"expose=true proxy-group=nope":           "ProxyGroupNotFound",
		"expose=true proxy-group=leaving":        "ProxyGroupDeleting",
		"expose=true proxy-group=out":            "ProxyGroupWrongType",
		"tailnet-ip=100.64.0.1 tailnet-fqdn=a.b": "both name a target",
		"tailnet-ip=100.64.0.1/32":               "not a range",
		"tailnet-ip=100.64.0.1:80":               "without a port",
		"tailnet-ip=100.64.0.300":                "one IPv4 or IPv6 address",
		"tailnet-ip=100.64.0.1,100.64.0.2":       "one IPv4 or IPv6 address",
		"tailnet-ip=db.example-net.ts.net":       "move the name",
		"tailnet-ip=127.0.0.1":                   "address of a tailnet device",
		"tailnet-ip=::ffff:127.0.0.1":            "address of a tailnet device",
		"tailnet-ip=fd7a::1%eth0":                "address of a tailnet device",
		"tailnet-fqdn=db":                        "full MagicDNS name",
		"tailnet-fqdn=https://db.a.ts.net":       "without a scheme",
		"tailnet-fqdn=db..ts.net":                "full MagicDNS name",
		"tailnet-fqdn=100.64.0.1":                "move the address",
	} {
		t.Run(set, func(t *testing.T) { wantFinding(t, serviceWith(strings.Fields(set)...), translate.Error, want) })
	}
}

func TestEgressTarget(t *testing.T) {
	for set, want := range map[string][2]string{
		"tailnet-ip=100.64.0.1 tailnet-fqdn=":                   {"100.64.0.1", ""},
		"tailnet-ip=FD7A:115C:A1E0:0::1":                        {"fd7a:115c:a1e0::1", ""},
		"tailnet-ip=::ffff:10.0.0.1":                            {"10.0.0.1", ""},
		"ts-tailnet-target-ip=100.64.0.2":                       {"100.64.0.2", ""},
		"tailnet-ip=100.64.0.1 ts-tailnet-target-ip=100.64.0.2": {"100.64.0.1", ""},
		"tailnet-fqdn=db.vpn.example.com":                       {"", "db.vpn.example.com"},
		"tailnet-fqdn=10-1-1-1-via-7.corp.":                     {"", "10-1-1-1-via-7.corp"},
	} {
		got := serviceWith(strings.Fields(set)...)
		if got.Spec == nil || [2]string{got.Spec.Egress.IP, got.Spec.Egress.FQDN} != want {
			t.Errorf("%s gives %+v, want %q", set, got, want)
		}
	}
}

func TestGroupLimits(t *testing.T) {
	for want, set := range map[string][]string{
		"cannot expose a Service of type ExternalName": {"expose=true", "proxy-group=in"},
		"rename it to tailscale.com/tailnet-ip":        {"ts-tailnet-target-ip=100.64.0.1", "proxy-group=out"},
	} {
		svc := newService("app", annotate(set...))
		svc.Spec.Type, svc.Spec.ExternalName = corev1.ServiceTypeExternalName, "example.com"
		wantFinding(t, translate.Service(svc, newCluster(), defaults), translate.Error, want)
	}
}

func TestProxyClassPrecedence(t *testing.T) {
	for _, tt := range []struct{ label, annotation, want string }{
		{"other=x", "hostname=x", "default"},
		{"other=x", "proxy-class=a", "a"},
		{"proxy-class=l", "proxy-class=a", "l"},
		{"proxy-class=", "proxy-class=a", ""},
		{"other=x", "proxy-class=", ""},
	} {
		c, svc := newCluster(), newService("app", annotate("expose=true", tt.annotation))
		svc.Labels = annotate(tt.label)
		got := translate.Service(c.addReady(svc), c, translate.Defaults{ProxyClass: "default"}).Spec.Device.ProxyClass
		if got != tt.want {
			t.Errorf("%+v gives %q", tt, got)
		}
	}
}
