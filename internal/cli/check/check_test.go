package check_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/test/must"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var options = check.Options{Namespace: "shop", Domain: "example.ts.net", Defaults: translate.Defaults{Tags: []string{"tag:k8s"}}}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	return string(text)
}

func checkPaths(t *testing.T, paths ...string) check.Report {
	t.Helper()
	checker := check.New(options)
	for _, path := range paths {
		must.Succeed(t, checker.AddPath(path))
	}
	return checker.Finish()
}

var samples = []string{"testdata/served", "testdata/elsewhere", "testdata/differences",
	"testdata/mistakes", "testdata/domains", "testdata/gateway", "testdata/gateway-sets", "testdata/guards", "testdata/tailnet-egress",
	"testdata/patterns", "testdata/parents", "testdata/single-sign-on"}

func TestGolden(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample, func(t *testing.T) {
			got := checkPaths(t, sample+".yaml").String()
			if *update {
				must.Succeed(t, os.WriteFile(sample+".golden", []byte(got), 0o644))
			}
			if diff := cmp.Diff(read(t, sample+".golden"), got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestDirectory(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"app/all.YML":        read(t, "testdata/served.yaml"),
		"values.yaml":        "replicas: 2",
		"README.md":          "a: [",
		".git/settings.json": "{",
	} {
		path := filepath.Join(dir, name)
		must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must.Succeed(t, os.WriteFile(path, []byte(text), 0o644))
	}
	if report := checkPaths(t, dir, filepath.Join(dir, "app/all.YML")); len(report.Served) != 5 || len(report.Findings) != 0 {
		t.Errorf("want 5 objects served and no finding, got:\n%s", report)
	}
	for _, path := range []string{filepath.Join(dir, "values.yaml"), t.TempDir()} {
		if report := checkPaths(t, path); report.Count(translate.Error) != 1 {
			t.Errorf("%s holds no object, so want one error, got:\n%s", path, report)
		}
	}
}

// checkInvariants holds for any input at all.
func checkInvariants(t *testing.T, text string) {
	run := func() check.Report {
		checker := check.New(options)
		must.Succeed(t, checker.Add("in", strings.NewReader(text)))
		return checker.Finish()
	}
	report := run()
	out := report.String()
	if again := run().String(); again != out {
		t.Errorf("%q gives two reports:\n%s\n%s", text, out, again)
	}
	if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
		t.Errorf("%q puts a control character in %q", text, out)
	}
	for _, f := range report.Findings {
		if f.Line < 1 || f.Line > len(text)+1 || f.Message == "" {
			t.Errorf("%q gives a finding without a place or a message: %+v", text, f)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, sample := range samples {
		f.Add(read(f, sample+".yaml"))
	}
	f.Fuzz(checkInvariants)
}

func TestDamagedManifests(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	debris := []string{"", "null", "[]", "{}", "[null]", "-1", "true", `"\e]0;x\a"`,
		"*http", "&a [*a]", "{{ x }}", "\x00", "\n---\n", "{<<: 1}"}
	for range 500 {
		words := strings.Split(read(t, samples[random.IntN(len(samples))]+".yaml"), " ")
		for range 1 + random.IntN(6) {
			i := random.IntN(len(words))
			_, rest, endsLine := strings.Cut(words[i], "\n")
			if words[i] = debris[random.IntN(len(debris))]; endsLine {
				words = slices.Replace(words, i, i+1, words[i]+"\n"+rest)
			}
		}
		checkInvariants(t, strings.Join(words, " "))
	}
}

func TestAGuardHidesNoDifference(t *testing.T) {
	const manifests = `
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: None, ports: [{port: 80, appProtocol: h2c}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {towline.dev/allow: "tag:ci"}}
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: web, port: {number: 80}}}
  rules: [{http: {paths: [{path: /admin, pathType: Prefix, backend: {service: {name: web, port: {number: 81}}}}]}}]`
	checker := check.New(check.Options{Namespace: "shop"})
	must.Succeed(t, checker.Add("a.yaml", strings.NewReader(manifests)))
	report := checker.Finish().String()
	for _, want := range []string{"the headless Service", "appProtocol of Service", "gets 503"} {
		if !strings.Contains(report, want) {
			t.Errorf("no note has %q:\n%s", want, report)
		}
	}
}

func TestHeadscaleRefusesANewTagAndKeepsARunningOne(t *testing.T) {
	const manifests = `
{apiVersion: v1, kind: Service, metadata: {name: new, annotations: {tailscale.com/expose: "true", tailscale.com/tags: "tag:admin"}}}
---
{apiVersion: v1, kind: Service, metadata: {name: owned, annotations: {tailscale.com/expose: "true", tailscale.com/tags: "tag:shop"}}}
---
{apiVersion: v1, kind: Service, metadata: {name: old, finalizers: [tailscale.com/finalizer], annotations: {tailscale.com/expose: "true", tailscale.com/tags: "tag:admin"}}}`
	policy := tailnet.TagOwners{"tag:shop": {"tag:op"}}
	for want, headscale := range map[string]*check.Headscale{
		"":                                      nil,
		"new Error, old Warning, ":              {TagOwners: policy},
		"new Error, owned Error, old Warning, ": {},
	} {
		checker := check.New(check.Options{Namespace: "shop", Headscale: headscale,
			Defaults: translate.Defaults{OperatorTags: []string{"tag:op"}}})
		must.Succeed(t, checker.Add("a.yaml", strings.NewReader(manifests)))
		var got string
		for _, f := range checker.Finish().Findings {
			got += strings.TrimPrefix(f.Object, "Service shop/") + " " + f.Level.String() + ", "
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
