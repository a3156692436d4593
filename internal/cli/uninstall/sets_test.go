package uninstall

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/test/must"
)

func TestOnlyOurStatusLeavesAListenerSet(t *testing.T) {
	for message, want := range map[string]int{gateway.SetSignature + "serves it": 0, "another controller serves it": 3} {
		set := &unstructured.Unstructured{}
		must.Succeed(t, yaml.Unmarshal([]byte(
			"{kind: ListenerSet, status: {conditions: [{message: "+message+"}, {type: Programmed}], listeners: [{name: web}]}}"), &set.Object))
		(&inventory{}).clearStatus(set)
		conditions, _, _ := unstructured.NestedSlice(set.Object, "status", "conditions")
		if listeners, _, _ := unstructured.NestedSlice(set.Object, "status", "listeners"); len(conditions)+len(listeners) != want {
			t.Errorf("with %q, the status is %v", message, set.Object["status"])
		}
	}
}
