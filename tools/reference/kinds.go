package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
)

type schema = apiextensionsv1.JSONSchemaProps

// writeKinds takes texts and rules from the CRDs. The Go types give the order
// of the fields, and show where Kubernetes' own types begin.
func writeKinds(p *page) error {
	scheme := runtime.NewScheme()
	if err := tsv1.AddToScheme(scheme); err != nil {
		return err
	}
	files, err := filepath.Glob("charts/towline/generated/crds/" + tsv1.GroupVersion.Group + "_*.yaml")
	if err != nil {
		return err
	}
	p.paragraph("# Kinds")
	p.paragraph("All are in `%s`. `kubectl explain` describes the fields of Kubernetes' own types, "+
		"and those of the internal [Exposure](../development/architecture.md#exposure).", tsv1.GroupVersion)
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &crd)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", file, err)
		}
		writeKind(p, crd.Spec, scheme.KnownTypes(tsv1.GroupVersion)[crd.Spec.Names.Kind])
	}
	return nil
}

func writeKind(p *page, crd apiextensionsv1.CustomResourceDefinitionSpec, goType reflect.Type) {
	root := crd.Versions[0].Schema.OpenAPIV3Schema
	facts := "Scope: " + string(crd.Scope) + "."
	if len(crd.Names.ShortNames) > 0 {
		facts += " Short name: " + code(crd.Names.ShortNames...) + "."
	}
	p.paragraph("## %s", crd.Names.Kind)
	p.paragraph("%s %s", prose(root.Description), facts)
	var rows []row
	for _, part := range []string{"Spec", "Status"} {
		if field, ok := goType.FieldByName(part); ok {
			name := strings.ToLower(part)
			rows = append(rows, fieldRows(name, field.Type, root.Properties[name])...)
		}
	}
	p.table(row{"Field", "Type", "Meaning"}, rows)
}

// fieldRows describes the fields below path, as deep as the types are ours.
func fieldRows(path string, goType reflect.Type, parent schema) (rows []row) {
	switch {
	case goType.Kind() == reflect.Pointer:
		return fieldRows(path, goType.Elem(), parent)
	case goType.Kind() == reflect.Slice:
		return fieldRows(path+"[]", goType.Elem(), *parent.Items.Schema)
	case goType.Kind() != reflect.Struct || isKubernetes(goType):
		return nil
	}
	for _, field := range reflect.VisibleFields(goType) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if s, ok := parent.Properties[name]; ok {
			text := meaning(name, s, slices.Contains(parent.Required, name))
			rows = append(rows, row{code(path + "." + name), typeName(field.Type, s), text})
			rows = append(rows, fieldRows(path+"."+name, field.Type, s)...)
		}
	}
	return rows
}

func isKubernetes(goType reflect.Type) bool { return strings.HasPrefix(goType.PkgPath(), "k8s.io/") }

func typeName(goType reflect.Type, s schema) string {
	switch {
	case goType.Kind() == reflect.Pointer:
		return typeName(goType.Elem(), s)
	case goType.Kind() == reflect.Slice:
		return "list of " + typeName(goType.Elem(), *s.Items.Schema)
	case goType.Kind() == reflect.Map:
		return "map"
	case goType.Kind() == reflect.Struct && isKubernetes(goType):
		return goType.Name()
	case len(s.Enum) > 0:
		var values []string
		for _, value := range s.Enum {
			values = append(values, strings.Trim(string(value.Raw), `"`))
		}
		return code(values...)
	}
	return s.Type
}

// meaning is a field's description, with what the schema enforces.
func meaning(name string, s schema, required bool) string {
	text := prose(s.Description)
	if rest, ok := strings.CutPrefix(text, name); ok && strings.IndexFunc(rest, unicode.IsLetter) != 0 {
		text = code(name) + rest
	}
	if required {
		text += " Required."
	}
	if s.Default != nil {
		text += " Default: " + code(string(s.Default.Raw)) + "."
	}
	if s.Minimum != nil {
		text += fmt.Sprintf(" At least %g.", *s.Minimum)
	}
	if s.Maximum != nil {
		text += fmt.Sprintf(" At most %g.", *s.Maximum)
	}
	return text
}
