package stored

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/test/must"
)

func TestFixturesAreFrozen(t *testing.T) {
	var got []string
	for _, name := range Names(t, "*") {
		text, err := files.ReadFile("testdata/" + name + ".yaml")
		must.Succeed(t, err)
		got = append(got, fmt.Sprintf("%x  %s.yaml", sha256.Sum256(text), name))
	}
	sums, err := files.ReadFile("testdata/SHA256SUMS")
	must.Succeed(t, err)
	want := strings.Split(strings.TrimSpace(string(sums)), "\n")
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("restore a changed fixture, or append a new one's line to testdata/SHA256SUMS; -listed +found:\n%s", diff)
	}
}

// checkEveryFieldIsSet fails for each field of our own types that is zero in all the values.
func checkEveryFieldIsSet[T any](t *testing.T, values ...T) {
	t.Helper()
	set := map[string]bool{}
	noteFields(reflect.ValueOf(values), set)
	for field, isSet := range set {
		if !isSet {
			t.Errorf("no fixture sets %s: add one, as docs/development/stored-state.md says", field)
		}
	}
}

func noteFields(v reflect.Value, set map[string]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		noteFields(v.Elem(), set)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			noteFields(item, set)
		}
	case reflect.Struct:
		if !strings.Contains(v.Type().PkgPath(), "towline") {
			return
		}
		for field, value := range v.Fields() {
			name := v.Type().String() + "." + field.Name
			set[name] = set[name] || !value.IsZero()
			noteFields(value, set)
		}
	}
}
