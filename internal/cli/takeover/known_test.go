package takeover

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/towline-k8s/towline/test/must"
)

func TestValuesThatTailscalesChartIgnoredAreDroppedWithANote(t *testing.T) {
	const sound = `{global: {a: b}, x-mine: 1, operatorConfig: {podLabels: {any: key}, image: {pullPolicy: Never}}}`
	old := Merge(parse(t, sound), parse(t, `{replicaCount: 2, operatorConfig: {hostnmae: a, image: {pulPolicy: Never}}}`))
	if _, err := renderWith(t, old); err == nil {
		t.Fatal("the chart takes the old values as they are")
	}
	known, unknown, err := knownValues(old)
	must.Succeed(t, err)
	if diff := cmp.Diff(parse(t, sound), known); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if want := []string{"operatorConfig.hostnmae", "operatorConfig.image.pulPolicy", "replicaCount"}; !slices.Equal(unknown, want) {
		t.Errorf("the unknown values are %q, want %q", unknown, want)
	}
	s := sampleSituation(t, known)
	s.unknownValues = unknown
	if plan, _ := s.plan(); !strings.Contains(plan.String(), "the value replicaCount is dropped") {
		t.Errorf("the plan has no note:\n%s", plan)
	}
}
