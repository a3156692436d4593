package takeover

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	properties = apiextensionsv1.JSONSchemaProps
)

// beyondSchemas gives an obstacle for all that the cluster uses of a newer
// release of Tailscale's operator, and for which the chart's CRDs have no place.
func (c *Cluster) beyondSchemas(ctx context.Context, chartCRDs []*unstructured.Unstructured) (obstacles []string, err error) {
	ours := map[string]definition{}
	for _, obj := range chartCRDs {
		var crd definition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &crd); err != nil {
			return nil, fmt.Errorf("reading the chart's %s: %w", describe(obj), err)
		}
		ours[crd.Name] = crd
	}
	// All CRDs of a cluster can be a hundred megabytes, so only the names are listed.
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD + "List"))
	if err := c.List(ctx, &all); err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	for _, listed := range all.Items {
		if schema.ParseGroupResource(listed.Name).Group != tsv1.GroupVersion.Group {
			continue
		}
		var theirs definition
		if _, err := c.read(ctx, client.ObjectKey{Name: listed.Name}, &theirs); err != nil {
			return nil, err
		}
		found, err := c.beyondSchema(ctx, ours[listed.Name], theirs)
		if err != nil {
			return nil, err
		}
		obstacles = append(obstacles, found...)
	}
	return obstacles, nil
}

// beyondSchema looks at one kind. ours is empty if Towline lacks it.
func (c *Cluster) beyondSchema(ctx context.Context, ours, theirs definition) (obstacles []string, err error) {
	served := slices.DeleteFunc(slices.Clone(theirs.Spec.Versions), func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !v.Served
	})
	if len(served) == 0 {
		return nil, nil
	}
	version := served[max(0, slices.IndexFunc(served, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return schemaOf(ours, v.Name) != nil
	}))].Name
	var objects unstructured.UnstructuredList
	objects.SetGroupVersionKind(schema.GroupVersionKind{Group: theirs.Spec.Group, Version: version, Kind: theirs.Spec.Names.ListKind})
	if err := c.List(ctx, &objects); err != nil {
		return nil, fmt.Errorf("listing %s: %w", theirs.Name, err)
	}
	for _, stored := range theirs.Status.StoredVersions {
		if ours.Name != "" && schemaOf(ours, stored) == nil {
			addf(&obstacles, "%s are stored as version %s, which Towline lacks, so its CRD cannot replace this one: "+
				"wait for a release of Towline that has it", theirs.Name, stored)
		}
	}
	for _, obj := range objects.Items {
		title := obj.GetKind() + " " + path.Join(obj.GetNamespace(), obj.GetName())
		if ours.Name == "" {
			addf(&obstacles, "%s is of a kind that Towline lacks, so nothing would act on it: "+
				"delete it, or wait for a release of Towline that has it", title)
			continue
		}
		for _, written := range versionsWritten(&obj) {
			if schemaOf(ours, written) == nil {
				addf(&obstacles, "%s is written as version %s, which Towline lacks: apply it as %s", title, written, tsv1.GroupVersion)
			}
		}
		if schemaOf(ours, version) == nil {
			continue
		}
		// The status is each operator's own to write.
		delete(obj.Object, "status")
		delete(obj.Object, "metadata")
		for _, field := range dropped("", obj.Object, schemaOf(ours, version), schemaOf(theirs, version)) {
			addf(&obstacles, "%s sets %s, which Towline's schema would drop: remove the field, or wait for a release of Towline that has it",
				title, field[1:])
		}
	}
	return obstacles, nil
}

// schemaOf gives nil for a version that a CRD lacks.
func schemaOf(crd definition, version string) *properties {
	for _, v := range crd.Spec.Versions {
		if v.Name == version && v.Schema != nil {
			return v.Schema.OpenAPIV3Schema
		}
	}
	return nil
}

// versionsWritten lists the versions in which the fields of an object's spec were last set.
func versionsWritten(obj metav1.Object) (versions []string) {
	for _, entry := range obj.GetManagedFields() {
		var fields struct {
			Spec json.RawMessage `json:"f:spec"`
		}
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec != nil {
			versions = append(versions, path.Base(entry.APIVersion))
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

// dropped lists the fields in a value that our schema lacks, but for those that are at the default of theirs.
func dropped(at string, value any, ours, theirs *properties) (fields []string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if ours.Items != nil {
				fields = append(fields, dropped(fmt.Sprintf("%s[%d]", at, i), item, ours.Items.Schema, itemsOf(theirs))...)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			switch known := fieldOf(ours, key); {
			case known != nil:
				fields = append(fields, dropped(at+"."+key, value[key], known, fieldOf(theirs, key))...)
			case !ptr.Deref(ours.XPreserveUnknownFields, false) && !isDefault(value[key], fieldOf(theirs, key)):
				fields = append(fields, at+"."+key)
			}
		}
	}
	return fields
}

func itemsOf(list *properties) *properties {
	if list == nil || list.Items == nil {
		return nil
	}
	return list.Items.Schema
}

func fieldOf(object *properties, key string) *properties {
	if object == nil {
		return nil
	}
	if field, named := object.Properties[key]; named {
		return &field
	}
	return ptr.Deref(object.AdditionalProperties, apiextensionsv1.JSONSchemaPropsOrBool{}).Schema
}

// isDefault reports whether the API server would fill in the value, so that no user need have asked for it.
func isDefault(value any, of *properties) bool {
	var standard any
	return of != nil && of.Default != nil && utiljson.Unmarshal(of.Default.Raw, &standard) == nil && reflect.DeepEqual(value, standard)
}
