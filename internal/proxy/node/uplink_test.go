package node

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type fakeUplink struct {
	relay, others  atomic.Bool
	asked, redials atomic.Int32
}

func (f *fakeUplink) relayAnswers(context.Context) bool { return f.relay.Load() }
func (f *fakeUplink) othersAnswer(context.Context) bool { f.asked.Add(1); return f.others.Load() }
func (f *fakeUplink) redial()                           { f.redials.Add(1) }

func TestAnUplinkIsLostOnlyWhenNothingAnswersForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, told := new(fakeUplink), make(chan bool, 10)
		link.relay.Store(true)
		go judgeUplink(t.Context(), link, func(lost bool) { told <- lost })
		hold := func(relay, others bool, duration time.Duration, want ...bool) {
			t.Helper()
			link.relay.Store(relay)
			link.others.Store(others)
			time.Sleep(duration)
			synctest.Wait()
			var got []bool
			for len(told) > 0 {
				got = append(got, <-told)
			}
			if !slices.Equal(got, want) {
				t.Errorf("relay %t and others %t for %s: told %v, want %v", relay, others, duration, got, want)
			}
		}
		if hold(true, false, time.Hour); link.asked.Load() > 0 {
			t.Error("the control plane and peers were asked while the relay answered")
		}
		hold(false, false, 11*time.Second)
		hold(true, false, time.Minute)
		if hold(false, true, time.Hour); link.redials.Load() > 0 {
			t.Error("a connection was replaced while others answered")
		}
		hold(false, false, 27*time.Second, true)
		if hold(false, false, time.Hour); link.redials.Load() == 0 {
			t.Error("the silent connection was kept")
		}
		hold(true, false, 5*time.Second, false)
	})
}
