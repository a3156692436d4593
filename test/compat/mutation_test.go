package compat

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the mutations")
	mutations = flag.Int("mutations", 80, "mutations for each kind")
)

// edgeValues holds, for each schema type, values near the schemas' bounds and patterns.
//
// Integers stop at MaxInt32. Neither set of schemas bounds its int32 fields, so the
// API server stores larger values that no operator can decode.
var edgeValues = map[string][]any{
	"boolean": {true, false},
	"integer": {int64(-1), int64(0), int64(1), int64(2), int64(65536), int64(math.MaxInt32), 1.5},
	"object":  {map[string]any{}, map[string]any{"unknown": "field"}},
	"array":   {[]any{}},
	"string": {
		"", "a", "ab", "A", "a-", "-a", "a.b", "a b", "tag:a", "tag:1", "10.0.0.0/8", "10.0.0.1", "fd00::/8",
		"egress", "noauth", "Always", "None", "subnet-0a", "eipalloc-0a", "100m",
		strings.Repeat("a", 62), strings.Repeat("a", 63), strings.Repeat("a", 64),
	},
}

// testMutations edits the accepted examples at random, guided by upstream's
// schema, and tries each result as a new object or as an update.
func testMutations(t *testing.T, j *judge, kind string, schema *apiextensionsv1.JSONSchemaProps, examples []example) {
	var specs []any
	var stored []string
	for _, e := range examples {
		if e.Refused == "" && e.From == nil {
			specs, stored = append(specs, e.Spec), append(stored, j.store(t, kind, e.Spec))
		}
	}
	if len(specs) == 0 {
		t.Fatal("no accepted example to start from")
	}

	m := mutator{rand.New(rand.NewPCG(*seed, 0))}
	accepted := 0
	for range *mutations {
		i := m.IntN(len(specs))
		spec := runtime.DeepCopyJSONValue(specs[i])
		for range 1 + m.IntN(2) {
			spec = m.mutate(spec, schema)
		}
		if got := j.agreed(t, kind, pick(m, []string{"", stored[i]}), spec); got.Accepted {
			j.decode(t, kind, got.Spec)
			accepted++
		}
	}
	t.Logf("%d of %d mutations were accepted", accepted, *mutations)
	if accepted == 0 || accepted == *mutations {
		t.Error("the mutations tried only one side of the schema")
	}
}

type mutator struct{ *rand.Rand }

func pick[T any](m mutator, from []T) T { return from[m.IntN(len(from))] }

// mutate walks down a random path of the schema, making what is missing on the
// way, and replaces the value at which it stops.
func (m mutator) mutate(value any, schema *apiextensionsv1.JSONSchemaProps) any {
	switch {
	case m.IntN(12) == 0:
		return nil
	case m.IntN(12) == 0 || schema.Type == "":
		return m.edgeValue(pick(m, slices.Sorted(maps.Keys(edgeValues))))
	case len(schema.Properties) > 0:
		key := pick(m, slices.Sorted(maps.Keys(schema.Properties)))
		return m.mutateField(value, key, new(schema.Properties[key]))
	case schema.AdditionalProperties != nil:
		return m.mutateField(value, "key", schema.AdditionalProperties.Schema)
	case schema.Items != nil:
		items, _ := value.([]any)
		if len(items) == 0 {
			items = []any{nil}
		}
		i := m.IntN(len(items))
		items[i] = m.mutate(items[i], schema.Items.Schema)
		return items
	}
	return m.edgeValue(schema.Type)
}

func (m mutator) mutateField(value any, key string, schema *apiextensionsv1.JSONSchemaProps) any {
	fields, isObject := value.(map[string]any)
	if !isObject {
		fields = map[string]any{}
	}
	fields[key] = m.mutate(fields[key], schema)
	return fields
}

func (m mutator) edgeValue(schemaType string) any {
	return runtime.DeepCopyJSONValue(pick(m, edgeValues[schemaType]))
}
