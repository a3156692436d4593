package reach

import (
	"context"
	"log/slog"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	// downRounds in a row without a success make an address down.
	downRounds = 4
	// lossyRounds in which one attempt in lossyShare fails make it lossy, as a cluster IP is with a bad Pod behind it.
	lossyRounds = 5
	lossyShare  = 10
	// cleanRounds in a row end the count of lossy ones, and twice as many the verdict.
	cleanRounds = 3
)

type verdict int

const (
	fine verdict = iota
	lossy
	down
)

// address is what is known of one Target. Its fields belong to the watch's mu.
type address struct {
	watch  *watch
	target Target
	prober Prober

	// reached is the time of the last success, and recovered that of the last to end an outage.
	reached, recovered time.Time
	// successes and failures count the current round's attempts. cause is the last failure's.
	successes, failures int
	cause               wire.Cause
	// doubted says that the round has had a failure, counted or not.
	doubted bool

	verdict verdict
	// shown is the cause as of the verdict. Each change of it is a write, so it follows only a lasting one.
	shown wire.Cause
	// stop ends the inquiry. It is nil while there is none.
	stop context.CancelFunc
}

func (a *address) noteReached(prober Prober) {
	w, now := a.watch, time.Now()
	w.mu.Lock()
	news := a.verdict == down || !w.lastOutage.IsZero() && !w.works(a)
	if a.verdict == down {
		a.recovered, a.failures = now, 0
		a.setVerdict(fine)
	}
	a.prober, a.reached = prober, now
	a.successes++
	w.mu.Unlock()
	if news {
		w.monitor.changed(w.exposure)
	}
}

// noteFailed starts an inquiry. Without a cause, the failure is not counted.
func (a *address) noteFailed(at Attempt, cause wire.Cause) {
	a.watch.mu.Lock()
	defer a.watch.mu.Unlock()
	if at.began.Before(a.recovered) || a.watch.addresses[a.target] != a {
		return
	}
	if a.prober = at.prober; a.stop == nil {
		var ctx context.Context
		ctx, a.stop = context.WithCancel(context.Background())
		a.successes, a.failures = 0, 0
		go a.inquire(ctx)
	}
	if a.doubted = true; cause != "" {
		a.cause = cause
		a.failures++
	}
}

// inquire judges the address after each round, until it has been fine for a while.
func (a *address) inquire(ctx context.Context) {
	w := a.watch
	rounds := time.NewTicker(w.monitor.period)
	defer rounds.Stop()
	for record := (streaks{}); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-rounds.C:
		}
		began := time.Now().Add(-w.monitor.period)
		if a.needsProbe(record) {
			a.probe(ctx)
		}
		if a.closeRound(&record) {
			w.callWitnesses(ctx, began)
			a.declareDown(began)
		}
	}
}

// streaks count rounds.
type streaks struct {
	failed, mixed, clean int
	// sameCause counts the failed rounds in a row that ended with cause.
	sameCause int
	cause     wire.Cause
}

// needsProbe is false once callers have shown what a probe could. A probe may pass where they fail: a UDP
// one when ICMP is rate-limited, and an HTTP one at a server that answers it without its application.
func (a *address) needsProbe(record streaks) bool {
	a.watch.mu.Lock()
	defer a.watch.mu.Unlock()
	if a.failures == 0 {
		return a.successes == 0 && (a.doubted || record.failed > 0)
	}
	return a.successes == 0 && a.target.Network != "udp" && a.cause != wire.CauseNoAnswer
}

func (a *address) probe(ctx context.Context) {
	a.watch.mu.Lock()
	at := Attempt{a, a.prober, time.Now()}
	a.watch.mu.Unlock()
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if cause := at.prober.Probe(limited, a.target); cause == "" {
		at.Reached()
	} else if ctx.Err() == nil {
		at.Failed(cause)
	}
}

// closeRound reports whether the address is to be declared down, or down for a new cause.
func (a *address) closeRound(record *streaks) bool {
	a.watch.mu.Lock()
	defer a.watch.mu.Unlock()
	successes, failures := a.successes, a.failures
	a.successes, a.failures, a.doubted = 0, 0, false
	if successes == 0 && failures > 0 {
		if record.cause != a.cause {
			record.cause, record.sameCause = a.cause, 0
		}
		record.failed, record.sameCause, record.clean = record.failed+1, record.sameCause+1, 0
		if record.failed < downRounds {
			return false
		}
		record.mixed = 0
		return a.verdict != down || a.shown != a.cause && record.sameCause >= downRounds
	}

	record.failed, record.sameCause = 0, 0
	if failures*lossyShare >= successes+failures && failures > 0 {
		record.mixed, record.clean = record.mixed+1, 0
	} else {
		record.clean++
	}
	before := a.verdict
	switch {
	case a.verdict == fine && record.clean >= cleanRounds, record.clean >= 2*cleanRounds:
		a.setVerdict(fine)
		a.stop()
		a.stop = nil
	case record.mixed >= lossyRounds:
		a.setVerdict(lossy)
	}
	if a.verdict != before {
		a.watch.monitor.changed(a.watch.exposure)
	}
	return false
}

// declareDown does nothing if the address has been reached since its last round.
func (a *address) declareDown(since time.Time) {
	w := a.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.successes == 0 {
		a.setVerdict(down)
		a.shown, w.lastOutage = a.cause, since
		w.monitor.changed(w.exposure)
	}
}

// setVerdict needs mu.
func (a *address) setVerdict(v verdict) {
	if v == a.verdict {
		return
	}
	a.verdict, a.shown = v, a.cause
	log := slog.With("exposure", a.watch.exposure, "protocol", a.target.Network, "port", a.target.Address.Port())
	if addr := a.target.Address.Addr(); addr.IsValid() {
		log = log.With("address", addr)
	}
	switch v {
	case fine:
		log.Info("backend works again")
	case lossy:
		log.Warn("backend fails for part of its traffic", "cause", a.cause)
	case down:
		log.Warn("backend fails", "cause", a.cause)
	}
}
