package certs

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	pebble "github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/test/must"
)

const (
	fqdn      = "web.lab.ts.net"
	thisPod   = "proxy-0"
	stateName = "proxy-0"
	siteName  = "web"
	patience  = 2 * time.Minute
)

// world is a cluster, an authority and a control plane for Managers to run in.
type world struct {
	*Manager
	t       *testing.T
	cluster *fake.Clientset
	secrets typedcorev1.SecretInterface
	ca      *pebble.Server
	opts    Options

	ungranted, readsDenied, writesDenied atomic.Bool

	mu sync.Mutex
	// seen is each site's State as of its last Changed call.
	seen    map[string]State
	changed chan struct{}
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, cluster: fake.NewClientset(), ca: must.Get(pebble.Start(pebble.Options{})), changed: make(chan struct{}, 1)}
	w.secrets = w.cluster.CoreV1().Secrets("towline")
	for verb, denied := range map[string]*atomic.Bool{"get": &w.readsDenied, "patch": &w.writesDenied} {
		w.cluster.PrependReactor(verb, "secrets", func(clienttesting.Action) (bool, runtime.Object, error) {
			return denied.Load(), nil, apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("no grant"))
		})
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.ca.ListenerPEM())
	w.opts = Options{
		Secrets: w.secrets, Pod: thisPod, StateSecret: stateName,
		SetDNS:     func(_ context.Context, name, value string) error { w.ca.SetTXT(name, value); return nil },
		Granted:    func(string) bool { return !w.ungranted.Load() },
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}
	t.Cleanup(func() {
		w.Close()
		_ = w.ca.Close()
	})
	w.put(stateName, nil)
	w.put(fqdn, nil)
	return w
}

// start runs a new Manager in place of the last, as a new Pod would.
func (w *world) start(staging bool) {
	if w.Manager != nil {
		w.Close()
	}
	w.seen = map[string]State{}
	w.opts.Changed = func(name string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seen[name] = w.State(name)
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	w.Manager = New(w.opts)
	w.stage(staging)
}

func (w *world) stage(on bool) {
	w.Configure(wire.Settings{ACMEDirectory: w.ca.DirectoryURL(), ACMEStaging: on})
}

func (w *world) put(name string, data map[string][]byte) {
	_ = w.secrets.Delete(w.t.Context(), name, metav1.DeleteOptions{})
	must.Get(w.secrets.Create(w.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{}))
}

func (w *world) putPair(name string, pair keyPair) {
	w.put(name, map[string][]byte{corev1.TLSCertKey: pair.chain, corev1.TLSPrivateKeyKey: pair.key})
}

// secret reads a Secret without leaving a trace among the cluster's actions.
func (w *world) secret(name string) *corev1.Secret {
	secret, _ := must.Get(w.cluster.Tracker().Get(corev1.SchemeGroupVersion.WithResource("secrets"), "towline", name)).(*corev1.Secret)
	return secret
}

// listed names a Secret as the operator would now.
func (w *world) listed(secret, issuer string) towlinev1.Certificate {
	return towlinev1.Certificate{Secret: secret, Hash: wire.CertificateHash(w.secret(secret)), Issuer: issuer}
}

func (w *world) share(issuer string) {
	w.Set(siteName, Site{FQDN: fqdn, Certificates: []towlinev1.Certificate{w.listed(fqdn, issuer)}})
}

// await waits until a State that Changed announced satisfies ok.
func (w *world) await(what string, ok func(State) bool) State {
	w.t.Helper()
	for deadline := time.After(patience); ; {
		w.mu.Lock()
		state := w.seen[siteName]
		w.mu.Unlock()
		if ok(state) {
			return state
		}
		select {
		case <-w.changed:
		case <-deadline:
			w.t.Fatalf("no %s: the state is %+v, with problem %+v", what, state, state.Problem)
		}
	}
}

func (w *world) awaitProblem(reason towlinev1.Reason, severity towlinev1.Severity) State {
	w.t.Helper()
	return w.await(string(reason), func(s State) bool {
		return s.Problem != nil && s.Problem.Reason == reason && s.Problem.Severity == severity
	})
}

func (w *world) awaitServing() State {
	w.t.Helper()
	return w.await("certificate", func(s State) bool { return s.Problem == nil && !s.Expiry.IsZero() })
}

// eventually polls for what no State shows.
func (w *world) eventually(what string, ok func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("no %s: the problem is %+v", what, w.State(siteName).Problem)
		}
	}
}

// served gives the certificate that a client asking for name would get, or nil.
func (w *world) served(name string) *x509.Certificate {
	if cert, err := w.GetCertificate(siteName)(&tls.ClientHelloInfo{ServerName: name}); err == nil {
		return cert.Leaf
	}
	return nil
}

// awaitNew waits until a certificate other than old is both served and stored.
func (w *world) awaitNew(at place, old *x509.Certificate) *x509.Certificate {
	w.t.Helper()
	w.eventually("new certificate", func() bool {
		data := w.secret(at.secret).Data
		stored, err := keyPair{data[at.chainKey], data[at.keyKey]}.parse()
		return err == nil && !stored.Leaf.Equal(old) && stored.Leaf.Equal(w.served(fqdn))
	})
	return w.served(fqdn)
}

// settle waits for the issuer's work on the site so far, by doing that work
// with the background workers stopped.
func (w *world) settle() {
	w.Close()
	w.ctx = w.t.Context()
	w.load(w.sites[siteName])
	for range 2 { // one step to read the Secret, one to order
		w.issue(w.sites[siteName])
	}
}

func (w *world) expectOrders(want int) []pebble.Order {
	w.t.Helper()
	orders := w.ca.Orders(pebble.AnyName)
	if len(orders) != want {
		w.t.Fatalf("got orders %+v, want %d", orders, want)
	}
	return orders
}

// selfSigned makes a certificate that was issued age ago, and has left to go.
func selfSigned(issuer, name string, age, left time.Duration) keyPair {
	key, keyPEM, err := wire.NewKey()
	if err != nil {
		panic(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: issuer}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-age), NotAfter: time.Now().Add(left),
	}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return keyPair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM}
}

func good(name string) keyPair { return selfSigned("Elsewhere", name, time.Hour, 1000*time.Hour) }

func leaf(pair keyPair) *x509.Certificate { return must.Get(pair.parse()).Leaf }
