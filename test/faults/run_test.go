package faults_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// check names a promise of the product's.
type check string

const (
	// checkTraffic: no request to an untouched proxy fails.
	checkTraffic check = "traffic"
	// checkIdentity: no device or address is replaced without cause, and no device runs twice.
	checkIdentity check = "identity"
	// checkForeign: what belongs to others stays as it is.
	checkForeign check = "foreign"
	// checkRetries: no call is repeated faster than a limit.
	checkRetries check = "retries"
	// checkState: the cluster and the tailnet come to hold exactly what the objects ask for.
	checkState check = "state"
)

// run is one seed in one world.
type run struct {
	*world
	traffic    *traffic
	identities *identities

	// mu guards the result, as faults strike and end on other goroutines.
	mu sync.Mutex
	result
}

// run carries out a plan, up to the first round that breaks a promise.
func (w *world) run(ctx context.Context, p plan.Plan) result {
	began := time.Now()
	r := &run{world: w, result: result{plan: p, violations: map[check]error{}}}
	pace := w.startMeter()
	r.violated(checkState, r.play(ctx))
	r.busiest = pace.stop()
	r.violated(checkRetries, errors.Join(r.busiest.check(), w.checkOrders(began)))
	r.took = time.Since(began).Round(100 * time.Millisecond)
	return r.result
}

func (r *run) play(ctx context.Context) (err error) {
	if r.plan.Doomed != "" {
		if err := r.apply(ctx, backend(r.plan.Doomed)...); err != nil {
			return err
		}
	}
	if r.traffic, err = r.startTraffic(ctx); err != nil {
		return err
	}
	defer func() {
		requests, err := r.traffic.stop()
		r.requests = requests
		r.violated(checkTraffic, err)
	}()
	for _, round := range r.plan.Rounds {
		if r.identities, err = r.readIdentities(ctx); err != nil {
			return err
		}
		err = r.playRound(ctx, round)
		r.violated(checkIdentity, errors.Join(r.checkIdentitiesKept(ctx), r.checkNoneRanTwice()))
		r.violated(checkForeign, r.checkForeignUnchanged(ctx))
		if err != nil || len(r.violations) > 0 {
			return err
		}
	}
	return nil
}

// playRound takes the steps, and waits for the world to settle.
func (r *run) playRound(ctx context.Context, round plan.Round) error {
	var timed sync.WaitGroup
	var armed []func()
	err := r.takeSteps(ctx, round.Steps, func(f plan.Fault, end func()) {
		if f.For == 0 {
			armed = append(armed, end)
			return
		}
		timed.Go(func() { time.Sleep(f.For); end() })
	})
	if timed.Wait(); err == nil {
		err = r.settle(ctx, round)
	}
	for _, end := range armed {
		end()
	}
	if err != nil {
		return err
	}
	// An armed fault may have struck just as the world was found settled.
	return r.settle(ctx, round)
}

// takeSteps hands each fault that is left in force to inForce, with the function that ends it.
func (r *run) takeSteps(ctx context.Context, steps []plan.Step, inForce func(plan.Fault, func())) error {
	for _, step := range steps {
		time.Sleep(step.Pause)
		r.note("%s", step)
		if step.Edit != nil {
			r.identities.allowFor(*step.Edit)
			if err := r.edit(ctx, step.Edit.To); err != nil {
				return fmt.Errorf("%s: %w", step, err)
			}
			continue
		}
		f := *step.Fault
		switch end, err := r.inject(ctx, f); {
		case err != nil && !missed(err):
			return fmt.Errorf("%s: %w", step, err)
		case end == nil:
			r.count(f, err == nil)
		default:
			inForce(f, func() { r.count(f, end()) })
		}
	}
	return nil
}

func (r *run) settle(ctx context.Context, round plan.Round) error {
	var last string
	err := lab.Wait(ctx, *patience, func(ctx context.Context) error {
		err := r.checkSettled(ctx, round.Want)
		if err != nil && err.Error() != last {
			last = err.Error()
			r.note("  waiting: %.250s", last)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("after the round %q: %w", round.Phase, err)
	}
	r.note("settled")
	return nil
}

// note adds a line to the journal, with the time as the logs have it.
func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal = append(r.journal, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *run) count(f plan.Fault, struck bool) {
	r.note("over: %s; struck: %t", f.Sort, struck)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tried = append(r.tried, f.Sort); struck {
		r.struck = append(r.struck, f.Sort)
	}
}

// violated records err, if there is one.
func (r *run) violated(name check, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.violations[name] = errors.Join(r.violations[name], err)
	}
}
