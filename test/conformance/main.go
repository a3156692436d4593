// Command conformance runs the Gateway API's official conformance suite against Towline in the lab.
//
// It is a program and no test, so that `go test ./...` can never count it as passed without having
// run it. It starts a cluster for each control plane, and then itself again on a stock Tailscale
// client, from where the suite's every request crosses the tailnet.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/programs"
)

// roleVariable tells a further run of this program what it is.
const roleVariable = "TOWLINE_CONFORMANCE_ROLE"

const (
	roleSuite      = "suite"
	roleNameserver = "nameserver"
)

// The values of -planes and -mode.
const (
	planeTailscale = "tailscale"
	planeHeadscale = "headscale"
	modeDevice     = "device"
	modeGroup      = "group"
)

const suiteModule = "sigs.k8s.io/gateway-api/conformance"

var (
	// suiteSource has the suite's manifests.
	suiteSource = programs.Source("gateway-api-conformance-source", ".", suiteModule)
	// echo is the suite's backend.
	echo = programs.Local("echo-basic", suiteModule+"/echo-basic")
)

// options are the program's flags.
type options struct {
	Planes, Mode, Channel, Tests, Reports string
	Patience, Timeout                     time.Duration
}

func main() {
	var err error
	switch os.Getenv(roleVariable) {
	case roleSuite:
		err = runSuite(os.Args[1])
	case roleNameserver:
		err = serveNames()
	default:
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func parseOptions() (options, error) {
	var o options
	flags := flag.NewFlagSet("conformance", flag.ExitOnError)
	flags.StringVar(&o.Planes, "planes", planeTailscale+","+planeHeadscale, "the control planes to run against, side by side")
	flags.StringVar(&o.Mode, "mode", modeDevice,
		`"device" gives each Gateway a device of its own, and "group" a shared address on a ProxyGroup`)
	flags.StringVar(&o.Channel, "channel", string(gatewayapi.Experimental), `the channel of the CRDs; "standard" has no retries`)
	flags.StringVar(&o.Tests, "tests", "", "the tests to run, separated by commas; without it all are run, and reports are written")
	flags.StringVar(&o.Reports, "reports", "docs/development/conformance", "the directory for reports")
	flags.DurationVar(&o.Patience, "patience", time.Minute, "how long one condition may take")
	flags.DurationVar(&o.Timeout, "timeout", 20*time.Minute, "how long the suite may take")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return o, err
	}
	if o.Mode != modeDevice && o.Mode != modeGroup {
		return o, fmt.Errorf("-mode is %q: write %s or %s", o.Mode, modeDevice, modeGroup)
	}
	if slices.ContainsFunc(strings.Split(o.Planes, ","), func(p string) bool { return p != planeTailscale && p != planeHeadscale }) {
		return o, fmt.Errorf("-planes is %q: list %s, %s or both", o.Planes, planeTailscale, planeHeadscale)
	}
	_, err := selectTests(o.Tests)
	return o, err
}

func run() error {
	o, err := parseOptions()
	if err != nil {
		return err
	}
	lab.Enter(echo, suiteSource, gatewayapi.Source)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	l, err := lab.Start(lab.Options{})
	if err != nil {
		return err
	}
	planes := strings.Split(o.Planes, ",")
	failures := make([]error, len(planes))
	var running sync.WaitGroup
	for i, plane := range planes {
		running.Go(func() {
			if err := runPlane(ctx, l, plane, o); err != nil {
				failures[i] = fmt.Errorf("%s: %w", plane, err)
			}
		})
	}
	running.Wait()
	return errors.Join(append(failures, l.Close())...)
}
