package gateway_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

var update = flag.Bool("update", false, "rewrite testdata/*.golden")

// serving is the standing of a Gateway whose proxy has confirmed it.
var serving = gateway.Standing{Confirmed: true,
	Identity: &towlinev1.ExposureStatus{FQDN: "gw.example.ts.net", Addresses: []string{"100.64.0.1"}}}

// TestGolden translates the Gateway in each testdata/*.yaml. The result must not
// depend on the order in which look-ups list objects, and no input may change.
func TestGolden(t *testing.T) {
	inputs, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(inputs) == 0 {
		t.Fatalf("no inputs: %v", err)
	}
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			text, golden := read(t, input), strings.TrimSuffix(input, ".yaml")+".golden"
			c := load(t, text)
			got := render(c.translate())
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(read(t, golden), got); diff != "" {
				t.Errorf("result differs (-want +got); if that is intended, run with -update:\n%s", diff)
			}
			if diff := cmp.Diff(load(t, text).objects, c.objects); diff != "" {
				t.Errorf("the translation changed its input:\n%s", diff)
			}
			random := rand.New(rand.NewPCG(1, 2))
			for range 5 {
				random.Shuffle(len(c.objects), func(i, j int) { c.objects[i], c.objects[j] = c.objects[j], c.objects[i] })
				if diff := cmp.Diff(got, render(c.translate())); diff != "" {
					t.Fatalf("another order gives another result:\n%s", diff)
				}
			}
		})
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// page is a golden file. It has one line for each rule, and leaves out the conditions that say nothing.
type page struct{ strings.Builder }

func (p *page) linef(depth int, format string, args ...any) {
	fmt.Fprintf(p, "%s%s\n", strings.Repeat("  ", depth), fmt.Sprintf(format, args...))
}

func (p *page) value(depth int, label string, value any) {
	text, _ := json.Marshal(value) // The API's types can all be encoded.
	p.linef(depth, "%s %s", label, strings.NewReplacer(`"`, "", `\u003c`, "<", `\u003e`, ">", `,"`, ", ").Replace(string(text)))
}

func (p *page) conditions(depth int, conditions []metav1.Condition) {
	for _, c := range conditions {
		if usual := c.Reason == c.Type || c.Reason == "NoConflicts"; !usual || strings.Contains(c.Message, ", but ") {
			p.linef(depth, "%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message)
		}
	}
}

func render(t *gateway.Translation) string {
	p := &page{}
	p.linef(0, "form %q", t.Form)
	if t.Asked == nil {
		return p.String()
	}
	if t.Spec != nil {
		identity := t.Spec.DeepCopy()
		identity.HTTP.Site = nil
		p.value(0, "spec", identity)
	}
	for _, l := range t.Asked.HTTP.Listeners() {
		rules := l.Rules
		l.Rules = nil
		p.value(0, "listener", l)
		for _, rule := range rules {
			p.value(1, "rule", rule)
		}
	}
	for _, f := range t.Findings {
		p.linef(0, "%s %s at %s: %s", f.Level, f.Reason, f.Field, f.Message)
	}
	status := t.Status(serving)
	p.linef(0, "status")
	p.conditions(1, status.Conditions)
	for _, l := range status.Listeners {
		p.linef(1, "listener %s: %d kinds, %d routes", l.Name, len(l.SupportedKinds), l.AttachedRoutes)
		p.conditions(2, l.Conditions)
	}
	for _, set := range t.Sets {
		status := t.SetStatus(set, serving)
		p.linef(0, "%s", set.Ref())
		p.conditions(1, status.Conditions)
		for _, l := range status.Listeners {
			p.linef(1, "listener %s: %d routes", l.Name, l.AttachedRoutes)
			p.conditions(2, l.Conditions)
		}
	}
	for _, route := range t.Routes {
		for _, parent := range route.Parents {
			p.value(0, route.Route.Ref().String()+" on", parent.ParentRef)
			p.conditions(1, parent.Conditions)
		}
		for _, f := range route.Findings {
			p.linef(1, "%s %s: %s", f.Level, f.Reason, f.Message)
		}
	}
	for _, policy := range t.Policies {
		p.linef(0, "%s", gateway.RefTo(gateway.KindPolicy, policy.Policy))
		p.conditions(1, policy.Conditions())
	}
	return p.String()
}
