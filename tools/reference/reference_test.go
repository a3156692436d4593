package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

const sample = `package sample

const key, limit, prefix = "a/b", 3, "towline_sample_"

type Reason string

const (
	Typed  Reason = "Typed"
	Mapped Reason = "Mapped"
)

type Problem struct {
	Reason  Reason
	Message string
}

func warnf(reason, format string, args ...any) {}
func eventf(reason, messageFmt string, args ...any) {}
func gauge(name, help string)                  {}

func f(name string) {
	_ = &Problem{Reason: "Gone", Message: "the " + name + " is gone"}
	_ = Problem{"Gone", "it is gone"}
	_ = Problem{Typed, "it has a constant"}
	_ = Problem{Reason: Reason(name), Message: "its reason is not fixed"}
	warnf("TooMany", "%q has over %d in %.300s: change %[1]s, 100%%", key, limit, name)
	warnf("PassedOn", "%s", name)
	changed := "its first text"
	changed = name
	warnf("Changed", changed)

	reason := "Usual"
	if name == "" {
		reason = "Rare"
	}
	warnf(reason, "its reason varies")
	eventf("Recorded", "it is %s now", name)

	gauge("open", "Open ones.")
	gauge(prefix+name, name)
	full := "k8s_" + name + "_resources"
	gauge(full, "Resources.")
}
`

func TestReasonsAndMetricsAreFoundInTheSource(t *testing.T) {
	fset, s := token.NewFileSet(), newSource()
	file, err := parser.ParseFile(fset, "sample.go", sample, 0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := new(types.Config).Check("sample", fset, []*ast.File{file}, s.info); err != nil {
		t.Fatal(err)
	}
	s.add(reasonPackage, []*ast.File{file})

	reasons := map[string][]string{
		"Gone": {"it is gone", "the … is gone"}, "TooMany": {`"a/b" has over 3 in …: change a/b, 100%`}, "Recorded": {"it is … now"},
		"PassedOn": nil, "Changed": nil, "Usual": nil, "Rare": nil, "Typed": {"it has a constant"}, "Mapped": nil,
	}
	if diff := cmp.Diff(reasons, s.reasons()); diff != "" {
		t.Errorf("reasons (-want +got):\n%s", diff)
	}
	if err := s.checkProblems(s.declaredReasons()); err == nil || !strings.Contains(err.Error(), "Gone has no category") {
		t.Errorf("a Problem with an undeclared reason gives %v", err)
	}
	if err := s.checkProblems(append(s.declaredReasons(), "Gone")); err != nil {
		t.Error(err)
	}
	metrics := []metric{{"towline_sample_open", "Open ones."}, {"k8s_…_resources", "Resources."}}
	if diff := cmp.Diff(metrics, s.metricsIn(file), cmp.AllowUnexported(metric{})); diff != "" {
		t.Errorf("metrics (-want +got):\n%s", diff)
	}
}

func TestNoReasonIsForgotten(t *testing.T) {
	reasons := map[string][]string{"Fixed": {"Pod … is gone: wait", "it is gone: make it"}, "Composed": nil, "OfACondition": nil}
	rows, err := reasonRows(reasons, map[string]string{"Composed": "It varies"}, []string{"OfACondition"})
	if diff := cmp.Diff([]row{{"`Composed`", "It varies"}, {"`Fixed`", "It is gone"}}, rows); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	_, err = reasonRows(reasons, map[string]string{"Removed": "It varied"}, []string{"OfACondition"})
	for _, want := range []string{"Composed has no message", "Removed is no longer used"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestValuesBecomeATable(t *testing.T) {
	var file yaml.Node
	err := yaml.Unmarshal([]byte(`
# A section.
image:
  # Either <a> | <b>,
  # or `+"`<c>`"+`.
  #   example: left out
  tag: ""
# Shown whole.
context:
  drop: [ALL]
  user: 1
`), &file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := valueRows("", file.Content[0])
	if err != nil {
		t.Fatal(err)
	}
	var p page
	p.table(row{"Value", "Default", "Meaning"}, rows)
	want := "| Value | Default | Meaning |\n|---|---|---|\n" +
		"| `image` |  | A section. |\n" +
		"| `image.tag` | `\"\"` | Either \\<a> \\| \\<b>, or `<c>`. |\n" +
		"| `context` | `{\"drop\": [\"ALL\"], \"user\": 1}` | Shown whole. |\n"
	if diff := cmp.Diff(want, p.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
