package status

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/test/must"
)

const (
	publicSite = `apiVersion: towline.dev/v1alpha1, kind: Exposure, metadata: {name: web},
  spec: {source: {kind: Ingress, namespace: shop, name: web}, fleet: ts-web, device: {hostnames: [store], tags: ["tag:k8s"]},
    http: {funnel: true}},
  status: {fqdn: store.example.ts.net, addresses: [100.64.0.1], serving: 1, replicas: 1}`
	brokenDB  = exposure + `status: {replicas: 1, problem: {reason: NoReadyBackend, message: "no Pod is ready: check the selector of the Service"}}`
	servingDB = exposure + "status: {serving: 1, replicas: 1}"
)

// shown gives what a View prints of each set of objects in turn, with its asides after "--".
func shown(t *testing.T, v View, width int, moments ...[]string) string {
	t.Helper()
	var out, asides strings.Builder
	v.Out, v.Asides = &terminal.Printer{Out: &out, Width: width}, &terminal.Printer{Out: &asides, Width: width}
	for _, objects := range moments {
		s := snapshotOf(t, objects...)
		s.Namespace, s.Hidden[KindDeployment] = "shop", true
		if err := v.Show(s); err != nil {
			return err.Error()
		}
	}
	return out.String() + "--\n" + asides.String()
}

func TestViews(t *testing.T) {
	broken, mended := []string{publicSite, brokenDB}, []string{publicSite, servingDB}
	const summary = "2 in all: 1 serving, 1 failing.\nOpen to the internet: Ingress shop/web.\n"
	for name, c := range map[string]struct{ got, want string }{
		"a pipe has a line for each row, and nothing else": {shown(t, View{}, 0, broken), `
NAME          STATE     ADDRESS                SERVING   CERTIFICATE   PROBLEM
ingress/web   Serving   store.example.ts.net   1/1       none          -
service/db    Failing   -                      0/1       -             NoReadyBackend: no Pod is ready: check the selector of the Service
--
` + summary},
		"a narrow terminal": {shown(t, View{}, 66, broken), `
NAME          STATE       ADDRESS                         SERVING
ingress/web   ✓ Serving   store.example.ts.net (public)   1/1
service/db    ✗ Failing   -                               0/1
    NoReadyBackend: no Pod is ready: check the selector of the
    Service

--
✗ 2 in all: 1 serving, 1 failing.
· Open to the internet: Ingress shop/web.
`},
		"a watch of problems shows their end": {shown(t, View{Problems: true, Watch: true}, 0, broken, mended, nil), `
NAME         STATE     ADDRESS   SERVING   CERTIFICATE   PROBLEM
service/db   Failing   -         0/1       -             NoReadyBackend: no Pod is ready: check the selector of the Service
service/db   Serving   -         1/1       -             -
--
` + summary},
		"one object, by its name in the tailnet": {shown(t, View{Name: "store"}, 80, broken), `
Ingress shop/web  ✓ Serving

  name     store.example.ts.net
  address  100.64.0.1
  proxy    StatefulSet tailscale/ts-web
  serving  1 of 1 replica
  tags     tag:k8s
  cert     none
  funnel   open to the internet, at 500/10s for each address
--
`},
		"another kind": {shown(t, View{Kind: "Service", Name: "web", JSON: true}, 0, broken),
			`nothing is exposed in namespace shop as "service/web": check the name and -n, or see towline status -A`},
	} {
		if want := strings.TrimPrefix(c.want, "\n"); c.got != want {
			t.Errorf("%s: got:\n%s\nwant:\n%s", name, c.got, want)
		}
	}
}

func TestTheJSONOfProblemsCountsEverything(t *testing.T) {
	text, _, _ := strings.Cut(shown(t, View{JSON: true, Problems: true}, 80, []string{publicSite, brokenDB}), "--\n")
	var document struct {
		Items   []struct{ Name string }
		Summary struct {
			Total, Public int
			States        struct{ Serving, Failing int }
		}
	}
	must.Succeed(t, json.Unmarshal([]byte(text), &document))
	if s := document.Summary; len(document.Items) != 1 || s.Total != 2 || s.Public != 1 || s.States.Serving != 1 || s.States.Failing != 1 {
		t.Errorf("got %s", text)
	}
}

func TestAViewerSeesWhatIsPublic(t *testing.T) {
	s := snapshotOf(t, strings.Replace(site, "uid: u", `annotations: {tailscale.com/funnel: "true"}`, 1))
	if s.Hidden[KindExposure] = true; !s.Rows()[0].Public {
		t.Errorf("got %+v", s.Rows())
	}
}
