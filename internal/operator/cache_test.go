package operator

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestWhatIsCachedOfMetadata(t *testing.T) {
	labels := map[string]string{"team": "shop"}
	for name, c := range map[string]struct {
		transform toolscache.TransformFunc
		labels    map[string]string
	}{
		"a Namespace keeps its labels": {trim, labels},
		"a user's Secret does not":     {trimUserSecret, nil},
	} {
		got, err := c.transform(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Name: "shop", UID: "1", ResourceVersion: "2", Labels: labels,
			Annotations:   map[string]string{"kubectl.kubernetes.io/last-applied-configuration": "{}"},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
		}})
		want := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "1", ResourceVersion: "2", Labels: c.labels}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v and error %v, want %v", name, got, err, want)
		}
	}
}
