// Package controllers_test runs the whole operator in this process, with the
// chart's settings and rights, on a real API server and the model of Tailscale's
// control plane. Stand-ins write what Pods and proxies would, so no packet flows.
// Nothing schedules Pods, makes EndpointSlices or collects garbage.
//
// One operator serves every test, as its metrics and the names of its controllers
// are the process's. Tests run side by side, so each names its groups, hostnames
// and tags after its scene.
package controllers_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

var patience = flag.Duration("patience", 3*time.Minute, "how long a condition may take; the default allows for a busy machine")

// theWorld is what every scene is set in.
var theWorld *world

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// The tests mostly wait, so more of them than cores can run. -parallel overrides this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		return err
	}
	flag.Parse()
	confineProxies()
	resolveInProcess()
	theWorld = &world{}
	defer func() { err = errors.Join(err, theWorld.close()) }()
	if err := theWorld.start(context.Background()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return errors.Join(theWorld.findLeaks(context.Background()), findTrialKeys(theWorld.tailnet))
}
