package plan_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/towline-k8s/towline/test/faults/plan"
)

func TestSeedDecidesPlan(t *testing.T) {
	for seed := range uint64(100) {
		if a, b := plan.For(seed), plan.For(seed); !reflect.DeepEqual(a, b) {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, a, b)
		}
	}
}

func TestNoPlanHasAFaultThatIsLeftOut(t *testing.T) {
	leftOut := plan.Sorts()[:5]
	for seed := range uint64(100) {
		for _, round := range plan.For(seed, leftOut...).Rounds {
			if slices.ContainsFunc(round.Steps, func(s plan.Step) bool { return s.Fault != nil && slices.Contains(leftOut, s.Fault.Sort) }) {
				t.Errorf("seed %d has the steps %s", seed, round.Steps)
			}
		}
	}
}

func TestFirstSeedsHaveEverything(t *testing.T) {
	type form struct {
		kind  plan.Kind
		place plan.Place
	}
	sorts, forms := map[plan.Sort]bool{}, map[form]bool{}
	for seed := range uint64(len(plan.Sorts())) {
		for _, round := range plan.For(seed + 1).Rounds {
			for _, step := range round.Steps {
				if step.Fault != nil {
					sorts[step.Fault.Sort] = true
				} else {
					forms[form{step.Edit.To.Kind, step.Edit.To.Place}] = true
				}
			}
		}
	}
	for _, sort := range plan.Sorts() {
		if !sorts[sort] {
			t.Errorf("no plan has the fault %q", sort)
		}
	}
	for kind, places := range map[plan.Kind][]plan.Place{
		plan.Ingress:   {plan.Alone, plan.Pooled, plan.Grouped, plan.Hidden},
		plan.Service:   {plan.Alone, plan.Pooled, plan.Grouped, plan.Hidden},
		plan.Egress:    {plan.Alone, plan.Grouped},
		plan.Connector: {plan.Alone},
		plan.Group:     {plan.Alone},
		plan.Rival:     {plan.Grouped},
	} {
		for _, place := range places {
			if !forms[form{kind, place}] {
				t.Errorf("no plan has a %s %s", kind, place)
			}
		}
	}
}

func TestStepsLeadToWhatIsWanted(t *testing.T) {
	for seed := range uint64(1000) {
		p, present := plan.For(seed), map[string]plan.Object{}
		for _, round := range p.Rounds {
			for _, step := range round.Steps {
				follow(present, step, p.Doomed)
			}
			for _, want := range round.Want {
				if got, exists := present[want.Name]; exists != (want.Place != plan.Absent) || exists && got != want {
					t.Fatalf("seed %d wants %q after the round %q, and its steps give %q:\n%s", seed, want, round.Phase, got, p)
				}
			}
		}
		if len(present) > 0 {
			t.Fatalf("seed %d leaves %v", seed, present)
		}
	}
}

func follow(present map[string]plan.Object, step plan.Step, doomed string) {
	if step.Edit != nil {
		present[step.Edit.To.Name] = step.Edit.To
	}
	for name, o := range present {
		if o.Place == plan.Absent || step.Fault != nil && step.Fault.Harm == plan.DeleteNamespace && o.Namespace == doomed {
			delete(present, name)
		}
	}
}

func TestParseSeeds(t *testing.T) {
	for text, want := range map[string][]uint64{
		"7": {7}, "1-3": {1, 2, 3}, "3, 10 - 11": {3, 10, 11},
		"": nil, "3-1": nil, "1-": nil, "-1": nil, "1..3": nil, "1-4000000000": nil,
	} {
		if got, err := plan.ParseSeeds(text); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}
