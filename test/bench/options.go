package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/towline-k8s/towline/lab/headscale"
)

// standardRounds is the least number of rounds on which a target is judged.
const standardRounds = 5

// sizes say how large the scenarios are.
type sizes struct {
	connections, edits, slowEdits, crowd, standalone, exposures, large, idle, stalled, pool int

	load, transfer, rest, giveBack time.Duration

	// chosen replaces the defaults of the rows with links.
	chosen axes
}

// standardSizes are those that the targets are stated for.
var standardSizes = sizes{
	connections: 64, edits: 100, slowEdits: 3, crowd: 1000, standalone: 50, exposures: 500, large: 5000, idle: 10000, stalled: 300,
	pool: 60, load: time.Minute, transfer: 10 * time.Second, rest: time.Minute, giveBack: 5 * time.Minute,
}

// tinySizes only prove that the rows work.
var tinySizes = sizes{
	connections: 4, edits: 3, slowEdits: 1, crowd: 3, standalone: 2, exposures: 2, large: 4, idle: 50, stalled: 4, pool: 2,
	load: 3 * time.Second, transfer: time.Second, rest: 3 * time.Second, giveBack: time.Second,
	chosen: axes{links: standardLinks[:1], controls: []congestionControl{cubic}},
}

type options struct {
	sizes
	rows []row
	// products are the names of the subjects to run. Empty means all.
	products                    []string
	rounds                      int
	timeout                     time.Duration
	out, chart                  string
	profile, resume, reportOnly bool
	trace, together             bool
}

func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{sizes: standardSizes, rounds: standardRounds, timeout: time.Hour}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(help)
	pattern := flags.String("run", ".*", "run the rows whose whole name matches this `regexp`: "+strings.Join(rowNames(), ", "))
	products := flags.String("products", "", "run only these, separated by commas: "+strings.Join(subjectNames(), ", "))
	flags.StringVar(&o.out, "out", filepath.Join("dist", "bench"), "the `directory` for results and profiles")
	flags.StringVar(&o.chart, "chart", "", "the `file` for the chart (default performance.svg in the directory for results)")
	flags.BoolVar(&o.profile, "profile", false, "save CPU and heap profiles of Towline's operator and proxies")
	flags.BoolVar(&o.resume, "resume", false, "keep the rounds that are saved, and run the rest")
	flags.BoolVar(&o.reportOnly, "report", false, "measure nothing, and report the saved results")
	flags.BoolFunc("tiny", "one round at tiny sizes, to prove that the rows work; later flags override it", func(string) error {
		o.sizes, o.rounds = tinySizes, 1
		return nil
	})
	flags.BoolVar(&o.trace, "trace", false, "link rows: print each second of each transfer; stalled: of the stall")
	flags.BoolVar(&o.together, "together", false, "link rows: run a cell's products at once, which is faster and less exact")
	o.addSizeFlags(flags)
	o.addAxisFlags(flags)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: choose rows with -run", flags.Arg(0))
	}
	o.chart = cmp.Or(o.chart, filepath.Join(o.out, "performance.svg"))
	err := o.choose(*pattern, *products)
	return o, err
}

func (o *options) addSizeFlags(flags *flag.FlagSet) {
	count := func(value *int, name, usage string) { positiveFlag(flags, value, strconv.Atoi, name, usage) }
	count(&o.rounds, "rounds", "the `number` of trials of each product in each row")
	count(&o.connections, "connections", "https: the `number` of connections")
	count(&o.edits, "edits", "route-edit: the `number` of edits in a trial")
	count(&o.slowEdits, "slow-edits", "route-edit-60s, and upstream in route-edit-crowded: the `number` of edits in a trial")
	count(&o.crowd, "crowd", "route-edit-crowded: the `number` of exposures on the group; wide-peers: of peers")
	count(&o.standalone, "standalone", "memory: the `number` of standalone Services; wide-namespaces: of namespaces")
	count(&o.exposures, "exposures", "scale rows: the `number` of exposures")
	count(&o.large, "large", "large rows: the `number` of exposures")
	count(&o.idle, "idle", "idle and wide-path: the `number` of connections")
	count(&o.stalled, "stalled", "stalled: the `number` of downloads")
	count(&o.pool, "pool", "headscale-pool-crash: the `number` of devices")
	duration := func(value *time.Duration, name, usage string) {
		positiveFlag(flags, value, time.ParseDuration, name, usage)
	}
	duration(&o.load, "load", "https: the `duration` of the load")
	duration(&o.transfer, "transfer", "tcp, wide-path and link rows: the `duration` of each transfer")
	duration(&o.rest, "rest", "at-rest: the `duration` of each count; memory: six times the pause before measuring")
	duration(&o.giveBack, "give-back", "idle: the longest `duration` that memory may take to be given back")
	duration(&o.timeout, "timeout", "the longest `duration` of one trial")
}

func positiveFlag[T int | time.Duration](flags *flag.FlagSet, value *T, parse func(string) (T, error), name, usage string) {
	flags.Func(name, fmt.Sprintf("%s (default %v)", usage, *value), func(text string) (err error) {
		if *value, err = parse(text); err == nil && *value <= 0 {
			err = errors.New("it must be positive")
		}
		return err
	})
}

// choose finds the rows that match the pattern and measure any of the products.
func (o *options) choose(pattern, products string) error {
	o.products = strings.FieldsFunc(products, func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range o.products {
		if !slices.Contains(subjectNames(), name) {
			return fmt.Errorf("-products: there is no %q; use %s", name, strings.Join(subjectNames(), ", "))
		}
	}
	wanted, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	for _, row := range rows {
		if wanted.MatchString(row.name) && len(o.subjectsOf(row)) > 0 && (!row.onHeadscale || os.Getenv(headscale.BinVariable) != "") {
			o.rows = append(o.rows, row)
		}
	}
	if len(o.rows) == 0 {
		return fmt.Errorf("no row matches -run and -products; the rows are %s, and those for Headscale need %s",
			strings.Join(rowNames(), ", "), headscale.BinVariable)
	}
	return nil
}

func (o options) subjectsOf(r row) []subject {
	return slices.DeleteFunc(slices.Clone(r.subjects), func(s subject) bool {
		return len(o.products) > 0 && !slices.Contains(o.products, s.name)
	})
}

// isStandard reports whether a row is run as the targets assume, once it has had so many rounds.
func (o options) isStandard(r row, rounds int) bool {
	return r.describe(o.sizes) == r.describe(standardSizes) && rounds >= standardRounds && !o.profile &&
		(r.grid == nil || !o.together)
}
