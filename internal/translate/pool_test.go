package translate_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestWhatJoinsThePool(t *testing.T) {
	type spec = towlinev1.ExposureSpec
	forward := spec{Forward: &towlinev1.Forward{}}
	on, withClass := translate.Defaults{Pool: true}, translate.Defaults{Pool: true, ProxyClass: "usual"}
	for title, c := range map[string]struct {
		spec     spec
		defaults translate.Defaults
		// named is the class in the object's label, if it has one.
		named *string
		want  bool
	}{
		"a Service":                    {forward, on, nil, true},
		"a site":                       {spec{HTTP: &towlinev1.HTTP{}}, on, nil, true},
		"a site on the internet":       {spec{HTTP: &towlinev1.HTTP{Funnel: true}}, on, nil, false},
		"the default class":            {forward, withClass, nil, true},
		"no class, and no default":     {forward, on, new(""), true},
		"no pool":                      {forward, translate.Defaults{}, nil, false},
		"a class of its own":           {forward, on, new("mine"), false},
		"the default class by name":    {forward, withClass, new("usual"), false},
		"no class, despite a default":  {forward, withClass, new(""), false},
		"another tailnet":              {spec{Forward: forward.Forward, Tailnet: "other"}, on, nil, false},
		"a site on the Pod's address":  {spec{HTTP: &towlinev1.HTTP{OnPodIP: true}}, on, nil, false},
		"the API server":               {spec{HTTP: &towlinev1.HTTP{APIServer: towlinev1.APIServerPassThrough}}, on, nil, false},
		"egress, which needs the port": {spec{Egress: &towlinev1.Egress{}}, on, nil, false},
		"a Connector":                  {spec{Router: &towlinev1.Router{}}, on, nil, false},
	} {
		obj := &metav1.ObjectMeta{}
		c.spec.Device = &towlinev1.Device{Hostnames: []string{"web"}, ProxyClass: c.defaults.ProxyClass}
		if c.named != nil {
			obj.Labels, c.spec.Device.ProxyClass = map[string]string{names.AnnotationProxyClass: *c.named}, *c.named
		}
		if translate.Pool(&c.spec, obj, c.defaults); c.spec.Device.Pool != c.want {
			t.Errorf("%s: pool is %t, want %t", title, c.spec.Device.Pool, c.want)
		}
	}
}
