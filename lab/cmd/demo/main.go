// Command demo shows Towline at work in the lab. In a terminal it stays up until Ctrl-C. Otherwise
// it ends after its last step, with status 0 only if every step worked.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/realnode"
)

func main() {
	modelled := flag.Bool("modelled", false, "run Pods on the lab's model of a node, as for a user other than root")
	flag.Parse()
	realNodes := !*modelled && realnode.Check() == nil
	if realNodes {
		lab.Enter(append(lab.RealNodePrograms(), programs.HTTPBin)...)
	} else {
		lab.Enter(programs.HTTPBin)
	}
	if err := run(realNodes); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo did not finish:", err)
		os.Exit(1)
	}
}

func run(realNodes bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	l, err := lab.Start(lab.Options{WaitScale: 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	d := &demo{lab: l, realNodes: realNodes}
	if err := d.perform(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if d.cluster != nil {
			d.cluster.Dump()
		}
		return err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Println("\nIt works. Run the demo in a terminal to keep it up and look around.")
		return nil
	}
	if err := d.invite(ctx); err != nil {
		return err
	}
	d.followPolicy(ctx)
	fmt.Println("\nCleaning up.")
	return nil
}

func (d *demo) perform(ctx context.Context) error {
	steps := d.steps()
	for i, step := range steps {
		fmt.Printf("[%d/%d] %s ... ", i+1, len(steps), step.title)
		start := time.Now()
		result, err := step.run(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%.1f s\n", time.Since(start).Seconds())
		for line := range strings.Lines(result) {
			fmt.Println("     ", strings.TrimRight(line, "\n"))
		}
	}
	return nil
}
