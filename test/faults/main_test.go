// Package faults_test runs the product in the lab under seeded edits and
// faults, and checks that it keeps its promises. docs/development/faults.md has the method.
//
// Package plan draws a seed's steps. A run carries them out in a world, with
// the edits, faults and checks in the files of those names.
package faults_test

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/faults/plan"
)

var (
	seedList = flag.String("seeds", "1-4", "the seeds to run, such as 7, 1-200 or 3,10-12")
	worlds   = flag.Int("worlds", 2, "how many clusters run seeds side by side")
	budget   = flag.Duration("budget", 0, "start no seed after this long; 0 runs them all")
	patience = flag.Duration("patience", 3*time.Minute, "how long a round may take to settle; the default allows for a busy machine")
	planted  = flag.Bool("planted", false, "run the suite against builds with a bug put in, which it must catch")

	controlName = flag.String("control", tailscaleName, "tailscale, or headscale: the real one if HEADSCALE_BIN is set")
	datapath    = flag.String("datapath", wire.DatapathUserspace, "userspace or kernel: the path of every proxy outside the pool")
)

const tailscaleName, headscaleName = "tailscale", "headscale"

// leftOut gives the kinds of fault that cannot apply to the control plane.
func leftOut() []plan.Sort {
	if *controlName == headscaleName {
		return notOnHeadscale
	}
	return nil
}

func TestMain(m *testing.M) {
	flag.Parse()
	if _, err := plan.ParseSeeds(*seedList); err != nil {
		fmt.Fprintln(os.Stderr, "-seeds:", err)
		os.Exit(2)
	}
	if *worlds < 1 {
		fmt.Fprintln(os.Stderr, "-worlds: give 1 or more")
		os.Exit(2)
	}
	if *controlName != tailscaleName && *controlName != headscaleName {
		fmt.Fprintln(os.Stderr, "-control: give tailscale or headscale")
		os.Exit(2)
	}
	if *datapath != wire.DatapathUserspace && *datapath != wire.DatapathKernel {
		fmt.Fprintln(os.Stderr, "-datapath: give userspace or kernel")
		os.Exit(2)
	}
	var builds []programs.Program
	if *planted {
		for _, bug := range bugs {
			builds = append(builds, bug.program())
		}
	}
	lab.Main(m, builds...)
}

func TestSeeds(t *testing.T) {
	seeds, _ := plan.ParseSeeds(*seedList) // TestMain has checked them.
	l, total := lab.New(t, lab.Options{}), newSummary()
	queue := make(chan uint64, len(seeds))
	for _, seed := range seeds {
		queue <- seed
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(*worlds, len(seeds)) {
		workers.Go(func() { work(t, l, queue, total) })
	}
	workers.Wait()
	t.Logf("\n%s", total)
	if err := total.checkCoverage(); err != nil {
		t.Error(err)
	}
}

// work runs seeds in one world, which it replaces when a seed has failed there.
func work(t *testing.T, l *lab.Lab, queue <-chan uint64, total *summary) {
	var w *world
	for seed := range queue {
		if *budget > 0 && time.Since(total.began) > *budget {
			break
		}
		if w == nil {
			var err error
			if w, err = startWorld(t.Context(), l, programs.Towline); err != nil {
				t.Errorf("starting a world for seed %d: %v", seed, err)
				return
			}
		}
		result := w.run(t.Context(), plan.For(seed, leftOut()...))
		if total.add(result); len(result.violations) == 0 {
			t.Logf("seed %d passed in %s", seed, result.took)
			continue
		}
		w.cluster.Dump()
		t.Errorf("%s\nThe logs are in %s. To run it again:\n\n    make soak SEEDS=%d CONTROL=%s DATAPATH=%s\n",
			result, w.cluster.LogDir(), seed, *controlName, *datapath)
		finish(t, w)
		w = nil
	}
	if w != nil {
		finish(t, w)
	}
}

func finish(t *testing.T, w *world) {
	if err := w.checkLogs(); err != nil {
		t.Errorf("searching the logs for secrets: %v", err)
	}
	w.close()
}
