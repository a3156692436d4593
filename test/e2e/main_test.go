// Package e2e_test runs the product in the lab, as users meet it: installed
// from the chart, behind a real API server, reached by a stock Tailscale client.
//
// Tests run side by side. Most take a scene in the shared world, and so must
// use names, tags and faults of their own. One that breaks a whole cluster or
// tailnet, or counts everything in it, makes a world for itself. Parts of a test
// that run at once use scene.sideBySide.
//
// A test whose name ends in _Slow runs in `make test-slow`, and not in CI.
//
// The machine is saturated, so a test waits only for states that last. One that
// would pass by is held, with a fault or a Pod that cannot start, until it is seen.
package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/upstream"
	"github.com/towline-k8s/towline/test/must"
)

// theLab holds every world of this run.
var theLab *lab.Lab

var waitScale = flag.Float64("wait-scale", 0.1, "multiplies the product's long waits; 1 gives the figures of a real install")

type suite struct{ m *testing.M }

func TestMain(m *testing.M) {
	needed := append(upstream.Programs(), programs.Recorder, gatewayapi.Source, earlierRelease)
	// These may need conda-forge, and cannot be fetched from inside the lab.
	flag.Parse()
	for test, program := range map[string]programs.Program{
		"TestRealClientsReachRealApps_Slow": programs.Rclone,
		"TestSingleSignOn_Slow":             programs.OAuth2Proxy,
		"TestSingleSignOnOnHeadscale_Slow":  programs.OAuth2Proxy,
		"TestOAuth2ProxyAuthenticates_Slow": programs.OAuth2Proxy,
	} {
		if chosen, given := flagMatches("test.run", test); chosen || !given {
			if skipped, _ := flagMatches("test.skip", test); !skipped {
				needed = append(needed, program)
			}
		}
	}
	lab.Main(suite{m}, needed...)
}

// flagMatches reports whether the pattern of -run or -skip matches a top-level test, and whether there is one.
func flagMatches(name, test string) (matches, given bool) {
	pattern, _, _ := strings.Cut(flag.Lookup(name).Value.String(), "/")
	matches, _ = regexp.MatchString(pattern, test) // The testing package reports a faulty one.
	return matches && pattern != "", pattern != ""
}

func (s suite) Run() int {
	// The tests mostly wait, so more of them than cores can run. -parallel overrides this.
	err := flag.Set("test.parallel", "5")
	if flag.Parse(); err == nil {
		theLab, err = lab.Start(lab.Options{WaitScale: *waitScale})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code := s.m.Run()
	if err := findRemainingLeaks(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	if err := theLab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "closing the lab:", err)
		return 1
	}
	return code
}

var check = must.Succeed
