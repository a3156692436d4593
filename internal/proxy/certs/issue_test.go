package certs

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	pebble "github.com/towline-k8s/towline/lab/authority"
)

var shared, own = tlsSecret(fqdn), inState(stateName, fqdn)

func TestIssuesOnceGrantedAndNeverAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		at  place
		set func(*world)
	}{
		"shared": {shared, func(w *world) { w.share(thisPod) }},
		"device": {own, func(w *world) { w.Set(siteName, Site{FQDN: fqdn, Device: true}) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			_, accountKey, _ := wire.NewKey()
			w.put(stateName, map[string][]byte{wire.KeyACMEAccount: accountKey})
			w.ungranted.Store(true)
			w.start(false)
			tc.set(w)
			w.awaitProblem(reason.CertificateNameNotGranted, towlinev1.Waiting)
			w.expectOrders(0)

			w.ungranted.Store(false)
			w.TailnetChanged()
			state, cert := w.awaitServing(), w.awaitNew(tc.at, nil)
			if !state.Expiry.Equal(cert.NotAfter) || cert.VerifyHostname(fqdn) != nil {
				t.Errorf("state %+v for a certificate for %v", state, cert.DNSNames)
			}
			if !bytes.Equal(w.secret(stateName).Data[wire.KeyACMEAccount], accountKey) {
				t.Error("the account key changed")
			}

			w.start(false)
			tc.set(w)
			w.awaitServing()
			w.settle()
			w.expectOrders(1)
		})
	}
}

func TestJudgesTheStoredCertificate(t *testing.T) {
	for name, tc := range map[string]struct {
		pair   keyPair
		orders int
	}{
		"good":            {selfSigned("E5", fqdn, 65*time.Hour, 35*time.Hour), 0},
		"past two thirds": {selfSigned("E5", fqdn, 68*time.Hour, 32*time.Hour), 1},
		"expired":         {selfSigned("E5", fqdn, 2*time.Hour, -time.Hour), 1},
		"staging":         {selfSigned("(STAGING) Pseudo Plum E5", fqdn, time.Hour, 99*time.Hour), 1},
		"another name":    {good("other.lab.ts.net"), 1},
		"garbage":         {keyPair{[]byte("x"), []byte("y")}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start(false)
			w.putPair(fqdn, tc.pair)
			// The operator has yet to see the content.
			w.Set(siteName, Site{FQDN: fqdn, Certificates: []towlinev1.Certificate{{Secret: fqdn, Issuer: thisPod}}})
			if tc.orders > 0 {
				w.eventually("write", func() bool { return !bytes.Equal(w.secret(fqdn).Data[shared.chainKey], tc.pair.chain) })
			}
			w.awaitServing()
			w.settle()
			accepted := 0
			for _, order := range w.ca.Orders(fqdn) {
				if order.Status == http.StatusCreated {
					accepted++
				}
			}
			if accepted != tc.orders {
				t.Errorf("got %d orders, want %d", accepted, tc.orders)
			}
		})
	}
}

func TestRenewsWhenAdvised(t *testing.T) {
	w := newWorld(t)
	w.opts.Scale = 0.001
	w.ca.SetPollInterval(time.Second)
	w.start(false)
	w.share(thisPod)
	first := w.awaitNew(shared, nil)
	w.ca.RenewNow(fqdn)
	second := w.awaitNew(shared, first)
	if w.expectOrders(2)[1].Replaces == "" {
		t.Error("the renewal did not name the certificate that it replaces")
	}

	// Another Pod has another account.
	w.Close()
	w.put(stateName, nil)
	w.ca.RenewNow(fqdn)
	w.start(false)
	w.share(thisPod)
	w.awaitNew(shared, second)
}

func TestRenewsAShortLivedCertificateBeforeItExpires(t *testing.T) {
	w := newWorld(t)
	w.opts.Scale = 0.001
	w.ca.SetLifetime(fqdn, 4*time.Second)
	w.start(false)
	w.share(thisPod)
	first := w.awaitNew(shared, nil)
	w.awaitNew(shared, first)
	due := first.NotAfter.Add(-first.NotAfter.Sub(first.NotBefore) / 3)
	if at := w.ca.Orders(fqdn)[1].Time; at.Before(due) || at.After(first.NotAfter) {
		t.Errorf("renewed at %v, want between %v and %v", at, due, first.NotAfter)
	}
}

func TestReplacesAnEmptiedSecret(t *testing.T) {
	w := newWorld(t)
	w.start(false)
	w.share(thisPod)
	first := w.awaitNew(shared, nil)
	w.share(thisPod)
	w.put(fqdn, nil)
	w.share(thisPod)
	w.awaitNew(shared, first)
}

func TestObeysRetryAfter(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			w := newWorld(t)
			w.opts.Scale = 0.001
			w.ca.Refuse(pebble.Refusal{Name: fqdn, Status: status, RetryAfter: 2 * time.Second, Times: 1})
			w.start(false)
			w.share(thisPod)
			state := w.awaitProblem(reason.CertificateRateLimited, towlinev1.Failure)
			if !strings.Contains(state.Problem.Message, timestamp(state.NextOrder)) {
				t.Errorf("%q does not name the next order, %v", state.Problem.Message, state.NextOrder)
			}
			if state := w.awaitServing(); !state.NextOrder.IsZero() {
				t.Errorf("NextOrder is still %v", state.NextOrder)
			}
			orders := w.expectOrders(2)
			if gap := orders[1].Time.Sub(orders[0].Time); gap < 2*time.Second {
				t.Errorf("ordered again after %v", gap)
			}
		})
	}
}

func TestADevicesRetryAfterOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	w.ca.Refuse(pebble.Refusal{Name: fqdn, Status: http.StatusTooManyRequests, RetryAfter: time.Hour, Times: 1})
	for range 2 {
		w.start(false)
		w.Set(siteName, Site{FQDN: fqdn, Device: true})
		if state := w.awaitProblem(reason.CertificateRateLimited, towlinev1.Failure); time.Until(state.NextOrder) < 59*time.Minute {
			t.Errorf("NextOrder is %v", state.NextOrder)
		}
	}
	w.expectOrders(1)
}

func TestObeysNotBeforeUntilTheAuthorityChanges(t *testing.T) {
	w := newWorld(t)
	w.start(true)
	listed := w.listed(fqdn, thisPod)
	listed.NotBefore = &metav1.Time{Time: time.Now().Add(time.Hour).Truncate(time.Second)}
	w.Set(siteName, Site{FQDN: fqdn, Certificates: []towlinev1.Certificate{listed}})
	if state := w.awaitProblem(reason.CertificateOrderFailed, towlinev1.Failure); !state.NextOrder.Equal(listed.NotBefore.Time) {
		t.Errorf("NextOrder is %v, want %v", state.NextOrder, listed.NotBefore)
	}
	w.expectOrders(0)
	w.stage(false)
	w.awaitServing()
}

func TestKeepsServingWhileARenewalFails(t *testing.T) {
	w := newWorld(t)
	w.opts.Scale = 0.001
	var tries atomic.Int32
	w.opts.SetDNS = func(context.Context, string, string) error {
		return errors.New("refusal " + strconv.Itoa(int(tries.Add(1))))
	}
	w.putPair(fqdn, selfSigned("", fqdn, 9*time.Hour, time.Hour))
	w.start(false)
	w.share(thisPod)
	state := w.await("third failure", func(s State) bool { return s.Problem != nil && tries.Load() >= 3 })
	if state.Problem.Severity != towlinev1.Notice || state.Expiry.IsZero() {
		t.Errorf("got %+v, %+v while a valid certificate is served", state, state.Problem)
	}
}

func TestKeepsACertificateThatCannotBeWritten(t *testing.T) {
	w := newWorld(t)
	w.opts.Scale = 0.001
	publish := w.opts.SetDNS
	w.opts.SetDNS = func(ctx context.Context, name, value string) error {
		w.writesDenied.Store(true)
		return publish(ctx, name, value)
	}
	w.start(false)
	w.share(thisPod)
	w.awaitProblem(reason.CertificateNotStored, towlinev1.Notice)
	w.writesDenied.Store(false)
	w.awaitNew(shared, nil)
	w.awaitServing()
	w.expectOrders(1)
}

func TestStagingSwitch(t *testing.T) {
	w := newWorld(t)
	w.start(true)
	w.share(thisPod)
	staged := w.awaitNew(shared, nil)

	// Only the Secret remembers where the certificate came from.
	w.start(true)
	w.share(thisPod)
	w.awaitServing()
	w.stage(false)
	w.awaitNew(shared, staged)

	w.stage(true)
	w.settle()
	w.expectOrders(2)
}

func TestOrderEndsWithTheDuty(t *testing.T) {
	for name, end := range map[string]func(*world){
		"removed":        func(w *world) { w.Remove(siteName) },
		"another issuer": func(w *world) { w.share("proxy-1") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var begun, cancelled atomic.Bool
			w.opts.SetDNS = func(ctx context.Context, _, _ string) error {
				begun.Store(true)
				<-ctx.Done()
				cancelled.Store(true)
				return ctx.Err()
			}
			w.start(false)
			w.share(thisPod)
			w.eventually("order", begun.Load)
			w.awaitProblem(reason.CertificatePending, towlinev1.Waiting)
			end(w)
			w.eventually("cancellation", cancelled.Load)
		})
	}
}

func TestIssuesForManySitesWithBoundedParallelism(t *testing.T) {
	const sites = parallelOrders + 4
	w := newWorld(t)
	publish, gate := w.opts.SetDNS, make(chan struct{})
	var begun atomic.Int32
	w.opts.SetDNS = func(ctx context.Context, name, value string) error {
		begun.Add(1)
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return publish(ctx, name, value)
	}
	w.start(false)
	name := func(i int) string { return "app" + strconv.Itoa(i) + ".lab.ts.net" }
	for i := range sites {
		w.put(name(i), nil)
		w.Set(name(i), Site{FQDN: name(i), Certificates: []towlinev1.Certificate{w.listed(name(i), thisPod)}})
	}
	w.eventually("parallel orders", func() bool { return begun.Load() == parallelOrders })

	// Loading does not queue behind them.
	w.putPair(fqdn, good(fqdn))
	w.share("")
	w.awaitServing()
	w.expectOrders(parallelOrders)

	close(gate)
	for i := range sites {
		w.eventually(name(i), func() bool { return wire.CertificateHash(w.secret(name(i))) != "" })
	}
	w.expectOrders(sites)
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Time{
		"90":                            now.Add(90 * time.Second),
		"Wed, 02 Jan 2030 04:00:00 GMT": now.Add(time.Hour),
		"Wed, 02 Jan 2030 02:00:00 GMT": {},
		"Thu, 02 Jan 2098 04:00:00 GMT": now.Add(maxRetryAfter),
		"2000000000":                    now.Add(maxRetryAfter),
		"0":                             {},
		"-5":                            {},
		"soon":                          {},
		"99999999999999999":             {},
	} {
		if got := retryAfter(header, now); !got.Equal(want) {
			t.Errorf("%q gives %v, want %v", header, got, want)
		}
	}
}

func TestBackoff(t *testing.T) {
	for cost, waits := range map[setback]map[int]time.Duration{
		outage:  {1: 1, 2: 2, 3: 5, 1000: 5},
		refusal: {1: 1, 2: 5, 3: 15, 100: 15, 101: 1440},
		waste:   {1: 1, 2: 10, 3: 100, 4: 1440, 5: 1440},
	} {
		for n, minutes := range waits {
			if got := cost.backoff(n); got != minutes*time.Minute {
				t.Errorf("failure %d of kind %d waits %v", n, cost, got)
			}
		}
	}
}
