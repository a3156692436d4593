package takeover

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/towline-k8s/towline/internal/check"
	"github.com/towline-k8s/towline/internal/translate"
)

// findings has `towline check` look at the cluster's objects. It keeps what is
// wrong with them, where the two operators differ, and which would be served.
func findings(scheme *runtime.Scheme, defaults translate.Defaults, objects []metav1.Object) (report check.Report, err error) {
	checker := check.New(check.Options{Defaults: defaults})
	for _, obj := range objects {
		manifest := obj.(client.Object).DeepCopyObject().(client.Object)
		gvk, err := apiutil.GVKForObject(manifest, scheme)
		if err != nil {
			return report, err
		}
		if obj.GetDeletionTimestamp() != nil {
			continue
		}
		manifest.GetObjectKind().SetGroupVersionKind(gvk)
		manifest.SetManagedFields(nil)
		text, err := json.Marshal(manifest)
		if err == nil {
			err = checker.Add("cluster", bytes.NewReader(text))
		}
		if err != nil {
			return report, fmt.Errorf("checking %s %s: %w", gvk.Kind, obj.GetName(), err)
		}
	}
	report = checker.Finish()
	report.Findings = slices.DeleteFunc(report.Findings, func(f check.Finding) bool {
		return f.Object == "" || f.Level == translate.Info && !f.Differs()
	})
	return report, nil
}
