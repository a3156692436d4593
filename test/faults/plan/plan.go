// Package plan draws what the fault suite does for a seed: which objects it
// makes, how it edits them, and which faults come in between. It does no I/O.
package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Phase is what the edits of a round do.
type Phase string

// The phases, in their order.
const (
	Create Phase = "create"
	Change Phase = "change"
	Remove Phase = "remove"
)

// Plan is all that happens for one seed. It begins and ends with no objects.
type Plan struct {
	Seed   uint64
	Rounds []Round
	// Doomed, if set, is a further namespace that the plan needs, and deletes.
	Doomed string
}

// Round is steps that wait for nothing, and the objects that they leave.
type Round struct {
	Phase Phase
	Steps []Step
	Want  []Object
}

// Step is a pause, and then either an edit or a fault.
type Step struct {
	Pause time.Duration
	Edit  *Edit
	Fault *Fault
}

// Edit creates, changes or deletes an object.
type Edit struct{ From, To Object }

func (s Step) String() string {
	if s.Fault != nil {
		return "FAULT " + s.Fault.String()
	}
	return s.Edit.To.String()
}

func (p Plan) String() string {
	var text strings.Builder
	for _, round := range p.Rounds {
		fmt.Fprintf(&text, "%s:\n", round.Phase)
		for _, step := range round.Steps {
			fmt.Fprintf(&text, "  +%-5s %s\n", step.Pause, step)
		}
	}
	return text.String()
}

// drawing is a plan in the making.
type drawing struct {
	*rand.Rand
	// objects is the state after the edits drawn so far.
	objects []Object
	// groups are those that an Ingress or a Service may be put on.
	groups []string
	// recipes are those that the plan may use.
	recipes []recipe
}

// For draws the plan of a seed. The seeds take the kinds of fault in turn, and
// add one more at random to each round. No plan has a kind that is left out.
func For(seed uint64, leftOut ...Sort) Plan {
	d := &drawing{Rand: rand.New(rand.NewPCG(seed, 0)), groups: []string{IngressGroup}}
	d.recipes = slices.DeleteFunc(slices.Clone(recipes), func(r recipe) bool { return slices.Contains(leftOut, r.Sort) })
	inTurn := d.recipes[(seed+uint64(len(d.recipes))-1)%uint64(len(d.recipes))]
	p := Plan{Seed: seed}
	prefix := fmt.Sprintf("s%d-", seed)
	if inTurn.Harm == DeleteNamespace {
		p.Doomed = prefix + "doomed"
	}
	d.cast(prefix, p.Doomed)
	itsPhase := pick(d, inTurn.phases())
	if inTurn.target != nil && itsPhase == Remove {
		itsPhase = Change // Only there is it certain to have a target.
	}
	for _, phase := range []Phase{Create, Change, Remove} {
		targets := slices.Clone(d.objects)
		round := Round{Phase: phase, Steps: d.edits(phase, inTurn)}
		if phase == Create {
			targets = d.objects
		}
		if phase == itsPhase {
			d.addFault(&round, inTurn, targets)
		}
		d.addFault(&round, d.quickRecipe(phase, targets), targets)
		round.Want = slices.Clone(d.objects)
		p.Rounds = append(p.Rounds, round)
	}
	return p
}

func pick[T any](d *drawing, from []T) T { return from[d.IntN(len(from))] }

// pause is short or none, so that most steps meet the operator in the middle of an earlier one.
func (d *drawing) pause() time.Duration {
	return pick(d, []time.Duration{0, 0, 20, 50, 100, 250, 600}) * time.Millisecond
}

func (r recipe) phases() []Phase {
	if r.in == nil {
		return []Phase{Create, Change, Remove}
	}
	return r.in
}

func (d *drawing) quickRecipe(phase Phase, targets []Object) recipe {
	return pick(d, slices.DeleteFunc(slices.Clone(d.recipes), func(r recipe) bool {
		return r.slow || !slices.Contains(r.phases(), phase) || r.target != nil && !slices.ContainsFunc(targets, r.target)
	}))
}

func (d *drawing) addFault(round *Round, r recipe, targets []Object) {
	f := Fault{Sort: r.Sort}
	at := d.IntN(len(round.Steps))
	if r.target != nil {
		f.Target = pick(d, slices.DeleteFunc(slices.Clone(targets), func(o Object) bool { return !r.target(o) }))
		if round.Phase == Remove {
			at = 0 // Later there may be nothing left to harm.
		}
	}
	if r.calls > 0 {
		f.Nth, at = 1+d.IntN(r.calls), 0
	}
	if r.lasts > 0 {
		f.For = (r.lasts + time.Duration(d.Int64N(int64(r.lasts/2)))).Truncate(100 * time.Millisecond)
	}
	if r.Harm == DeleteNamespace {
		guest := &d.objects[len(d.objects)-1]
		*guest = guest.at(Absent, "")
	}
	round.Steps = slices.Insert(round.Steps, at, Step{Pause: d.pause(), Fault: &f})
}
