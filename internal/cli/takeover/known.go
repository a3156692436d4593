package takeover

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/charts"
)

// valuesSchema is as much of the chart's JSON schema as says which keys it knows.
type valuesSchema struct {
	Ref                  string `json:"$ref"`
	Properties           map[string]valuesSchema
	PatternProperties    map[string]valuesSchema
	AdditionalProperties json.RawMessage
	Definitions          map[string]valuesSchema
}

// knownValues leaves out, and names, the values that our chart would refuse as unknown. Tailscale's chart lets any pass.
func knownValues(values Values) (known Values, unknown []string, err error) {
	var root valuesSchema
	text, err := charts.Files.ReadFile(path.Join(charts.Dir, "values.schema.json"))
	if err == nil {
		err = json.Unmarshal(text, &root)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the built-in chart: %w", err)
	}
	var prune func(values Values, schema valuesSchema, prefix string)
	prune = func(values Values, schema valuesSchema, prefix string) {
		if name, found := strings.CutPrefix(schema.Ref, "#/definitions/"); found {
			schema = root.Definitions[name]
		}
		for key, value := range values {
			if !schema.allows(key) {
				delete(values, key)
				unknown = append(unknown, prefix+key)
			} else if inner, isMap := value.(Values); isMap {
				prune(inner, schema.Properties[key], prefix+key+".")
			}
		}
	}
	known = Merge(nil, values)
	prune(known, root, "")
	slices.Sort(unknown)
	return known, unknown, nil
}

func (s valuesSchema) allows(key string) bool {
	for pattern := range s.PatternProperties {
		if regexp.MustCompile(pattern).MatchString(key) {
			return true
		}
	}
	_, listed := s.Properties[key]
	return listed || string(s.AdditionalProperties) != "false"
}
