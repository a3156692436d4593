// Command bench measures Towline and upstream side by side in the lab. docs/development/benchmarks.md
// describes the rows and the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/upstream"
	"github.com/towline-k8s/towline/test/bench/report"
)

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if !opts.reportOnly {
		lab.Enter(upstream.Programs()...)
		err = measure(opts)
	}
	if err = errors.Join(err, present(opts)); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func measure(opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	r := &runner{opts: opts, worlds: map[worldSpec]*world{}}
	defer r.closeWorlds(func(worldSpec) bool { return true })
	for _, row := range opts.rows {
		if ctx.Err() == nil {
			err = errors.Join(err, r.runRow(ctx, row))
		}
	}
	return errors.Join(err, context.Cause(ctx))
}

// present prints all the results that are saved, from this run or earlier ones.
func present(opts options) error {
	results, err := report.Load(opts.out, rowNames())
	if err != nil {
		return err
	}
	if len(results) == 0 {
		return fmt.Errorf("%s holds no results", opts.out)
	}
	verdicts := results.Judge(targets)
	fmt.Print(report.Tables(results, verdicts, theirs.name))
	chart := report.Chart(verdicts, theirs.name)
	if chart == "" {
		return nil
	}
	log.Print("drawing ", opts.chart)
	return os.WriteFile(opts.chart, []byte(chart), 0o644)
}
