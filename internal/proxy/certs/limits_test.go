package certs

import (
	"context"
	"crypto/x509"
	"encoding/base64"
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
	"github.com/towline-k8s/towline/test/must"
)

func TestAnOutageIsTriedEveryFewMinutesWithOneOrder(t *testing.T) {
	w := newWorld(t)
	// Five minutes are 30 ms. The tries would take hours if each waited ten times as long as the last.
	w.opts.Scale = 0.0001
	publish := w.opts.SetDNS
	var tries atomic.Int32
	w.opts.SetDNS = func(ctx context.Context, name, value string) error {
		if tries.Add(1) <= 24 {
			return errors.New("set-dns: 500")
		}
		return publish(ctx, name, value)
	}
	w.start(false)
	w.share(thisPod)
	w.awaitServing()
	w.expectOrders(1)
}

func TestFailedValidationsAreTriedEveryQuarterHour(t *testing.T) {
	w := newWorld(t)
	w.opts.Scale = 0.0001
	publish := w.opts.SetDNS
	w.opts.SetDNS = func(ctx context.Context, name, _ string) error { return publish(ctx, name, "wrong") }
	w.start(false)
	w.share(thisPod)
	// Scaled, that is faster than the authority allows. Its answer then holds.
	state := w.awaitProblem(reason.CertificateRateLimited, towlinev1.Failure)
	if !strings.Contains(state.Problem.Message, "failed authorizations") {
		t.Errorf("the message is %q", state.Problem.Message)
	}
	w.expectOrders(pebble.LetsEncrypt.FailedValidations.Burst + 1)
}

func TestAnIssuedCertificateOutlastsAFailedDownload(t *testing.T) {
	for name, refusal := range map[string]pebble.Refusal{
		"load is shed":   {Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Times: 1},
		"a server error": {Status: http.StatusInternalServerError, RetryAfter: 2 * time.Second, Times: 1},
		"no server":      {Status: http.StatusBadGateway, Times: 4},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.opts.Scale = 0.001
			refusal.Name, refusal.Download = pebble.AnyName, true
			w.ca.Refuse(refusal)
			w.start(false)
			w.share(thisPod)
			w.awaitServing()
			w.expectOrders(1)
		})
	}
}

func TestABatchShowsNoRateLimit(t *testing.T) {
	const sites = 2 * parallelOrders
	w := newWorld(t)
	w.start(false)
	name := func(i int) string { return "app" + strconv.Itoa(i) + ".lab.ts.net" }
	for i := range sites {
		w.put(name(i), nil)
	}
	for i := range sites {
		w.Set(name(i), Site{FQDN: name(i), Certificates: []towlinev1.Certificate{w.listed(name(i), thisPod)}})
	}
	for i := range sites {
		w.eventually(name(i), func() bool {
			for j := range sites {
				if p := w.State(name(j)).Problem; p != nil && p.Reason != reason.CertificatePending {
					t.Fatalf("%s shows %+v", name(j), p)
				}
			}
			return wire.CertificateHash(w.secret(name(i))) != ""
		})
	}
}

func TestARetryEndsEveryWait(t *testing.T) {
	for name, site := range map[string]func(*world, State) Site{
		"device": func(*world, State) Site { return Site{FQDN: fqdn, Device: true} },
		"shared": func(w *world, state State) Site {
			listed := w.listed(fqdn, thisPod)
			listed.NotBefore = &metav1.Time{Time: state.NextOrder}
			return Site{FQDN: fqdn, Certificates: []towlinev1.Certificate{listed}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.ca.Refuse(pebble.Refusal{Name: fqdn, Status: http.StatusTooManyRequests, RetryAfter: time.Hour, Times: 1})
			var state State
			set := func(retry string) {
				spec := site(w, state)
				spec.Retry = retry
				w.Set(siteName, spec)
			}
			// A value that a new Pod finds is no request.
			for range 2 {
				w.start(false)
				set("1")
				state = w.await("wait", func(s State) bool { return !s.NextOrder.IsZero() })
			}
			w.expectOrders(1)
			set("2")
			w.awaitServing()
		})
	}
}

func TestAccountsAreChosenInOrder(t *testing.T) {
	w := newWorld(t)
	install, _, _ := wire.NewKey()
	_, own, _ := wire.NewKey()
	_, groups, _ := wire.NewKey()
	public := base64.StdEncoding.EncodeToString(must.Get(x509.MarshalPKIXPublicKey(install.Public())))
	keys := map[string][]byte{wire.KeyACMEAccount: own, wire.KeySharedACMEAccount: groups}
	begin := func(settings wire.Settings) {
		w.put(stateName, keys)
		w.start(false)
		settings.ACMEDirectory = w.ca.DirectoryURL()
		w.Configure(settings)
		w.Set(siteName, Site{FQDN: fqdn, Device: true})
	}
	accountWith := func(settings wire.Settings) string {
		begin(settings)
		w.awaitServing()
		w.Close()
		orders := w.ca.Orders(fqdn)
		return orders[len(orders)-1].Account
	}

	// A key that was never registered, as after a refusal of new accounts, gives way to the install's.
	begin(wire.Settings{InstallACMEAccount: public})
	w.eventually("request to the operator", func() bool {
		request, _ := wire.ReadACMERequest(w.secret(stateName))
		return request.Payload != nil && request.Payload.TermsOfServiceAgreed
	})
	w.Close()

	first := accountWith(wire.Settings{})
	if got := accountWith(wire.Settings{InstallACMEAccount: public}); got != first {
		t.Errorf("the device left its account %s for %s", first, got)
	}
	shared := accountWith(wire.Settings{SharedACMEAccount: "hash"})
	delete(keys, wire.KeyACMEAccount)
	if other := accountWith(wire.Settings{SharedACMEAccount: "hash"}); shared == first || other != shared {
		t.Errorf("replicas that share a key use %s and %s; the first had %s", shared, other, first)
	}
}
