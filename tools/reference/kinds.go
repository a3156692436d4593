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

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

type schema = apiextensionsv1.JSONSchemaProps

// writeKinds takes texts and rules from the CRDs. It gives the fields only of the kinds that are Towline's
// own and that users write. Their Go types give the order, and show where Kubernetes' own types begin.
func writeKinds(p *page) error {
	scheme := runtime.NewScheme()
	if err := towlinev1.AddToScheme(scheme); err != nil {
		return err
	}
	files, err := filepath.Glob("charts/towline/generated/crds/*.yaml")
	if err != nil {
		return err
	}
	var upstreams []row
	var own page
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &crd)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", file, err)
		}
		switch goType, isOwn := scheme.KnownTypes(towlinev1.GroupVersion)[crd.Spec.Names.Kind]; {
		case !isOwn:
			upstreams = append(upstreams, row{code(crd.Spec.Names.Kind), "It " + summary(crd.Spec)})
		case goType != reflect.TypeFor[towlinev1.Exposure]():
			writeKind(&own, crd.Spec, goType)
		}
	}
	p.paragraph("# Kinds")
	p.paragraph("These kinds of `tailscale.com/v1alpha1` have the schemas of Tailscale's operator. For their fields, run " +
		"`kubectl explain proxygroup.spec` and the like, or read [the CRDs](../../charts/towline/generated/crds).")
	p.list(upstreams)
	p.blocks = append(p.blocks, own.blocks...)
	return nil
}

// summary is a kind's description, scope and short names.
func summary(crd apiextensionsv1.CustomResourceDefinitionSpec) string {
	text := strings.TrimPrefix(prose(crd.Versions[0].Schema.OpenAPIV3Schema.Description), crd.Names.Kind+" ")
	text += " Scope: " + string(crd.Scope) + "."
	if len(crd.Names.ShortNames) > 0 {
		text += " Short name: " + code(crd.Names.ShortNames...) + "."
	}
	return text
}

func writeKind(p *page, crd apiextensionsv1.CustomResourceDefinitionSpec, goType reflect.Type) {
	p.paragraph("## %s", crd.Names.Kind)
	p.paragraph("This kind of `%s` %s", towlinev1.GroupVersion, summary(crd))
	var rows []row
	for _, part := range []string{"Spec", "Status"} {
		if field, ok := goType.FieldByName(part); ok {
			name := strings.ToLower(part)
			rows = append(rows, fieldRows(name, field.Type, crd.Versions[0].Schema.OpenAPIV3Schema.Properties[name])...)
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
