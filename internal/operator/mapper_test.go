package operator

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAKindIsLookedUpUntilItIsFound(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Route"}
	served := meta.NewDefaultRESTMapper(nil)
	m := &quickMapper{RESTMapper: served}
	if _, err := m.RESTMapping(kind.GroupKind(), kind.Version); !meta.IsNoMatchError(err) {
		t.Errorf("before the CRD: got %v", err)
	}
	served.Add(kind, meta.RESTScopeNamespace)
	for _, when := range []string{"with the CRD", "from memory"} {
		if mapping, err := m.RESTMapping(kind.GroupKind(), kind.Version); err != nil || mapping.Resource.Resource != "routes" {
			t.Errorf("%s: got %+v, %v", when, mapping, err)
		}
		m.RESTMapper = nil
	}
}
