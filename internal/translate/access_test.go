package translate_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
)

func admitsNobody(access *towlinev1.Access) bool {
	return reflect.DeepEqual(access, &towlinev1.Access{})
}

func TestParseGuard(t *testing.T) {
	got, findings := translate.ParseGuard(&metav1.ObjectMeta{Annotations: map[string]string{
		names.AnnotationAllow:            " Ana@Example.com,bo@\n*@example.org  tag:ci, cap:example.com/cap/x,",
		names.AnnotationPassCapabilities: "example.com/cap/y, cap:example.com/cap/x example.com/cap/y",
		names.AnnotationAccessLog:        "true",
		"example.com/allow":              "not ours",
	}})
	want := towlinev1.Guard{
		Access:           &towlinev1.Access{Users: []string{"ana@example.com", "bo@", "*@example.org"}, Tags: []string{"tag:ci"}, Capabilities: []string{"example.com/cap/x"}},
		PassCapabilities: []string{"example.com/cap/x", "example.com/cap/y"},
	}
	if diff := cmp.Diff(want, got); diff != "" || len(findings) > 0 {
		t.Errorf("%v: %s", findings, diff)
	}
	if got, _ := translate.ParseGuard(&metav1.ObjectMeta{}); got.Access != nil {
		t.Errorf("no annotation gives %+v", got.Access)
	}
}

func TestAMistakeAdmitsNobody(t *testing.T) {
	for pair, advice := range map[string]string{
		"towline.dev/allow=":                                 "names nobody",
		"towline.dev/allow= , ":                              "names nobody",
		"towline.dev/allow=*":                                "is not understood",
		"towline.dev/allow=*@":                               "is not understood",
		"towline.dev/allow=ana":                              "a login such as",
		"towline.dev/allow=tag:ci, tag:":                     "is not understood",
		"towline.dev/allow=a@b.com;c@d.com":                  "commas",
		`towline.dev/allow=["a@b.com"]`:                      "commas",
		"towline.dev/allow=group:ops":                        "grant the group a capability",
		"towline.dev/allow=example.com/cap/x":                `"cap:example.com/cap/x"`,
		"towline.dev/allow=" + strings.Repeat("tag:a,", 300): "over 256",
		"towline.dev/alow=tag:ci":                            "looks like an access rule",
		"towline.dev/Allow=tag:ci":                           "looks like an access rule",
		"towline.dev/allow-users=a@b.com":                    "looks like an access rule",
		"towline.dev/allow-path=/ tag:ci":                    "looks like an access rule",
		"towline.dev/access=tag:ci":                          "looks like an access rule",
		"towlin.dev/allow=tag:ci":                            "looks like an access rule",
		"towline.io/allow=tag:ci":                            "looks like an access rule",
		"towline.dev.allow=tag:ci":                           "looks like an access rule",
		"tailscale.com/allow=tag:ci":                         "looks like an access rule",
		"towline.dev/allow-paths=":                           "names no path",
		"towline.dev/allow-paths=/admn: tag:ci":              "not a path of this Ingress",
		"towline.dev/allow-paths=b.example.com/: tag:ci":     "not a path of this Ingress",
		"towline.dev/allow-paths=tag:ci":                     "not a path of this Ingress",
		"towline.dev/allow-paths=/:":                         "names nobody",
		"towline.dev/allow-paths=/: tag:a /admin: tag:b":     "is not understood",
		"towline.dev/allow-paths=/: tag:a\n/: tag:b":         "two lines",
	} {
		ing := newIngress("a")
		key, value, _ := strings.Cut(pair, "=")
		ing.Annotations = map[string]string{key: value}
		got := translate.Ingress(ing, newCluster(), defaults)
		checkInvariants(t, got)
		wantFinding(t, got, translate.Warning, advice)
		if site := got.Spec.HTTP; len(site.Routes) > 0 || len(site.Listeners()) != 1 || !admitsNobody(site.Listeners()[0].Access) {
			t.Errorf("%s leaves %+v", pair, site)
		}
		if guard, findings := translate.ParseGuard(ing); !admitsNobody(guard.Access) || len(findings) == 0 {
			t.Errorf("%s on a route gives %+v and %v", pair, guard.Access, findings)
		}
	}
	if guard, _ := translate.ParseGuard(&metav1.ObjectMeta{Labels: map[string]string{names.AnnotationAllow: "ana"}}); !admitsNobody(guard.Access) {
		t.Errorf("a label gives %+v", guard.Access)
	}
}

func TestPathRulesCoverWhatIsBelow(t *testing.T) {
	ing := withDomains(newIngress("x"), []string{"a=a.example.com,b.example.com"},
		rule("", "/=web", "/admin/=web", "/admin/api=api", "/admin/keys=gone", "/administer=web"))
	ing.Annotations = map[string]string{names.AnnotationAllowPaths: `
		# Comments and either separator will do.
		b.example.com/admin tag:b
		/admin/: tag:all
		a.example.com/admin/keys: tag:a`}
	want := []string{
		"[] /admin/keys=gone(tag:a) /admin/api=api(tag:all) /administer=web /admin=web(tag:all) /=web",
		"b.example.com[apps/a] /admin/keys=gone(tag:b) /admin/api=api(tag:b) /administer=web /admin=web(tag:b) /=web",
	}
	if diff := cmp.Diff(want, listenersOf(t, translate.Ingress(ing, newCluster(), defaults))); diff != "" {
		t.Error(diff)
	}
}

func TestAnInvalidIngressDoesNotOutliveAStricterRule(t *testing.T) {
	result := func(allow string, valid bool) translate.Result {
		ing := newIngress("a", "http-redirect=true")
		if allow != "" {
			ing.Annotations[names.AnnotationAllow] = allow
		}
		if !valid {
			ing.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{"-"}}}
		}
		return translate.Limit(translate.Ingress(ing, newCluster(), defaults), tailnet.Capabilities{})
	}
	for _, tt := range []struct {
		before, now string
		closed      bool
	}{{"", "", false}, {"tag:a", "tag:a", false}, {"tag:a", "", false}, {"", "tag:a", true}, {"tag:a, tag:b", "tag:a", true}} {
		for _, valid := range []bool{false, true} {
			before := result(tt.before, true).Spec
			got := before.DeepCopy()
			translate.Restrict(got, result(tt.now, valid))
			listeners := got.HTTP.Listeners()
			closed := len(got.HTTP.Routes) == 0 && len(listeners) == 2 && admitsNobody(listeners[0].Access) && admitsNobody(listeners[1].Access)
			if closed != tt.closed || !closed && !reflect.DeepEqual(before, got) {
				t.Errorf("%+v gives %+v", tt, got.HTTP.Routing)
			}
		}
	}
}
