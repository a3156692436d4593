package translate_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

var update = flag.Bool("update", false, "rewrite testdata/*.out.yaml")

// TestGolden translates the first object of each testdata/*.in.yaml. The other
// objects join those of newCluster. A Service gets one ready endpoint unless
// the file has EndpointSlices for it.
func TestGolden(t *testing.T) {
	inputs, err := filepath.Glob("testdata/*.in.yaml")
	if err != nil || len(inputs) == 0 {
		t.Fatalf("no inputs: %v", err)
	}
	for _, input := range inputs {
		stem := strings.TrimSuffix(input, ".in.yaml")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			result := translateFile(t, input)
			checkInvariants(t, result)
			got := render(t, result)
			if *update {
				if err := os.WriteFile(stem+".out.yaml", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(stem + ".out.yaml")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("result differs (-want +got); if that is intended, run with -update:\n%s", diff)
			}
		})
	}
}

func translateFile(t *testing.T, path string) translate.Result {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c := newCluster()
	given := map[string][]discoveryv1.EndpointSlice{}
	var subjects []func() translate.Result
	for doc := range strings.SplitSeq(string(data), "\n---\n") {
		var meta metav1.TypeMeta
		if err := yaml.Unmarshal([]byte(doc), &meta); err != nil {
			t.Fatal(err)
		}
		switch meta.Kind {
		case "Ingress":
			ing := decode[networkingv1.Ingress](t, doc)
			ing.Namespace = namespace
			subjects = append(subjects, func() translate.Result { return translate.Ingress(ing, c, defaults) })
		case "Service":
			svc := decode[corev1.Service](t, doc)
			svc.Namespace = namespace
			c.addReady(svc)
			subjects = append(subjects, func() translate.Result { return translate.Service(svc, c, defaults) })
		case "Connector":
			cn := decode[tsv1.Connector](t, doc)
			subjects = append(subjects, func() translate.Result { return translate.Connector(cn, defaults) })
		case "EndpointSlice":
			slice := decode[discoveryv1.EndpointSlice](t, doc)
			service := slice.Labels[discoveryv1.LabelServiceName]
			given[service] = append(given[service], *slice)
		default:
			t.Fatalf("unexpected kind %q", meta.Kind)
		}
	}
	for service, slices := range given {
		c.slices[service] = slices
	}
	return subjects[0]()
}

func decode[T any](t *testing.T, doc string) *T {
	t.Helper()
	obj := new(T)
	if err := yaml.UnmarshalStrict([]byte(doc), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func render(t *testing.T, result translate.Result) string {
	type finding struct {
		About   string `json:"about"`
		Message string `json:"message"`
	}
	view := struct {
		Form     translate.Form          `json:"form"`
		Spec     *towlinev1.ExposureSpec `json:"spec,omitempty"`
		Findings []finding               `json:"findings,omitempty"`
	}{Form: result.Form, Spec: result.Spec}
	for _, f := range result.Findings {
		view.Findings = append(view.Findings, finding{f.Level.String() + " " + f.Reason + " " + f.Field, f.Message})
	}
	out, err := yaml.Marshal(view)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}
