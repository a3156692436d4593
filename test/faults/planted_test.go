package faults_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// bug is a mistake that is put into one build of the product, to show that the suite would notice.
type bug struct {
	name  string
	patch programs.Patch
	// caughtBy is the check that must fail.
	caughtBy check
	// provokedBy picks the seeds that can show it, which saves running the others.
	provokedBy func(plan.Round) bool
}

// seedsForBug is how many of those seeds may pass, as timing decides what a fault meets.
const seedsForBug = 5

var bugs = []bug{{
	name: "leaks-keys",
	patch: programs.Patch{
		File: "internal/fleet/device/keys.go",
		Old:  "if err := f.clearKeys(ctx, replica); err != nil {", New: "if err := ctx.Err(); err != nil {",
	},
	caughtBy: checkState,
	provokedBy: func(r plan.Round) bool {
		f := r.Steps[0].Fault
		return r.Phase == plan.Create && !slices.ContainsFunc(r.Want, plan.Object.Shared) &&
			f != nil && f.Sort == plan.Sort{Harm: plan.KillOperatorAfter, Server: plan.ControlPlane} && f.Nth == 1
	},
}, {
	name: "replaces-live-device",
	patch: programs.Patch{
		File: "internal/fleet/device/keys.go",
		Old:  "holdsIdentity := ", New: "holdsIdentity := false && ",
	},
	caughtBy: checkIdentity,
	provokedBy: func(r plan.Round) bool {
		return r.Phase == plan.Change && slices.ContainsFunc(r.Steps, func(s plan.Step) bool {
			return s.Fault != nil && s.Fault.Harm == plan.DeleteState && !slices.ContainsFunc(r.Steps, func(other plan.Step) bool {
				return other.Edit != nil && other.Edit.To.Name == s.Fault.Target.Name
			})
		})
	},
}, {
	name: "deletes-foreign-service",
	patch: programs.Patch{
		File: "internal/tailnet/tailscale/services.go",
		Old:  "case last:", New: "case last, next == nil:",
	},
	caughtBy: checkForeign,
	provokedBy: func(r plan.Round) bool {
		return slices.ContainsFunc(r.Want, func(o plan.Object) bool { return o.Kind == plan.Rival })
	},
}}

func (b bug) program() programs.Program {
	return programs.Patched("towline-"+b.name, "./cmd/towline", b.patch)
}

// TestPlantedBugs checks that the patches still apply, and with -planted that the suite catches each.
func TestPlantedBugs(t *testing.T) {
	for _, b := range bugs {
		if _, _, err := b.patch.Apply(); err != nil {
			t.Fatal(err)
		}
	}
	if !*planted {
		return
	}
	l := lab.New(t, lab.Options{})
	var hunts sync.WaitGroup
	for _, b := range bugs {
		hunts.Go(func() { t.Run(b.name, func(t *testing.T) { b.hunt(t, l) }) })
	}
	hunts.Wait()
}

func (b bug) hunt(t *testing.T, l *lab.Lab) {
	w, err := startWorld(t.Context(), l, b.program())
	if err != nil {
		t.Fatal(err)
	}
	defer w.close()
	for seed, tried := uint64(1), 0; tried < seedsForBug; seed++ {
		p := plan.For(seed)
		if !slices.ContainsFunc(p.Rounds, b.provokedBy) {
			continue
		}
		tried++
		result := w.run(t.Context(), p)
		if err := result.violations[b.caughtBy]; err != nil {
			t.Logf("seed %d caught it with the check %q: %v", seed, b.caughtBy, err)
			return
		}
		if len(result.violations) > 0 {
			t.Fatalf("the check %q passed, but %s", b.caughtBy, result)
		}
	}
	t.Errorf("%d seeds did not catch it", seedsForBug)
}
