package gate

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

func TestAGateThatStaysClosedSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, newPod("10.0.0.1"))
		f.addService(0, 9002, "")
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "out-0-report"}}
		f.must(wire.Report{PodUID: "first", Device: wire.Device{Running: true}}.WriteTo(cm))
		f.must(f.reconciler.Client.Create(t.Context(), cm))
		check := func(letter byte) *towlinev1.Problem {
			f.reconciler.Transport = transportFunc(func(*http.Request) (*http.Response, error) {
				if letter == 'd' {
					return nil, &net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}}
				}
				return answer(letter)
			})
			_, err := f.reconciler.Reconcile(t.Context(), ctrl.Request{NamespacedName: f.key})
			f.must(err)
			return state.Replica{Pod: f.pod()}.Problem()
		}
		if problem := check('d'); problem != nil {
			t.Errorf("the usual wait shows as %+v", problem)
		}
		time.Sleep(patience)
		for letter, want := range map[byte]string{
			'd': "cannot resolve svc0.ts.svc.cluster.local", 'e': "NetworkPolicies", 'o': "only other Pods", 'u': "not healthy",
		} {
			if problem := check(letter); problem == nil || problem.Reason != reason.EgressGateClosed || !strings.Contains(problem.Message, want) {
				t.Errorf("got %+v, want %q", problem, want)
			}
			before := f.pod().ResourceVersion
			if _ = check(letter); f.pod().ResourceVersion != before {
				t.Errorf("%q was written again", want)
			}
		}
		if problem := check('k'); problem != nil || !isOpen(f.pod()) {
			t.Errorf("the gate stays closed, with %+v", problem)
		}
	})
}
