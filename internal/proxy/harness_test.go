package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/envknob"
	"tailscale.com/net/netns"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/fence"
	"github.com/towline-k8s/towline/internal/proxy/serve"
	"github.com/towline-k8s/towline/internal/wait"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/leaks"
)

const (
	testScale   = wait.Scale(0.05)
	testTimeout = 90 * time.Second
	proxyTag    = "tag:k8s"
)

var (
	api      *apiserver.Server
	worldIDs atomic.Int32
)

func TestMain(m *testing.M) {
	// A fuzzing worker needs no API server, and is killed if it takes the time to start one.
	if flag.Parse(); flag.Lookup("test.fuzzworker").Value.String() == "true" {
		os.Exit(m.Run())
	}
	if os.Getenv("PROXY_TEST_LOG") == "" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	ctrllog.SetLogger(logr.Discard())
	netns.SetEnabled(false)
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	envknob.Setenv("TS_PANIC_IF_HIT_MAIN_CONTROL", "true")
	scheme := runtime.NewScheme()
	err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), towlinev1.AddToScheme(scheme))
	if err == nil {
		api, err = apiserver.Start(context.Background(), apiserver.Options{
			Scheme: scheme,
			CRDs:   []string{"../../charts/towline/generated/crds/towline.dev_exposures.yaml"},
		})
	}
	if err == nil {
		code := m.Run()
		if err = api.Close(); err == nil && code == 0 {
			// Pebble, the certificate authority, has no way to stop its validator.
			err = leaks.Find(goleak.IgnoreTopFunction("github.com/letsencrypt/pebble/v2/va.VAImpl.processTasks"))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// world is a namespace, a tailnet and a certificate authority. The test plays the operator.
type world struct {
	t         testing.TB
	namespace string
	control   *control.Server
	authority *authority.Server
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld is newWorld for a benchmark, or a test that changes the environment.
func newSerialWorld(t testing.TB) *world {
	w := &world{t: t, namespace: fmt.Sprintf("world-%d", worldIDs.Add(1))}
	var err error
	w.authority, err = authority.Start(authority.Options{})
	w.check(err)
	w.control, err = control.Start(control.Options{SetTXT: w.authority.SetTXT, ServiceQuota: 10_000})
	w.check(err)
	t.Cleanup(func() { w.check(errors.Join(w.control.Close(), w.authority.Close())) })
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}})
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// eventually waits until a condition gives no error.
func (w *world) eventually(what string, condition func() error) {
	w.t.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(25 * time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("waiting until %s: %v", what, err)
		}
	}
}

func expect(ok bool, got ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("got %+v", got)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) create(object client.Object) {
	w.t.Helper()
	w.check(api.Client.Create(w.t.Context(), object))
}

func (w *world) read(object client.Object) {
	w.t.Helper()
	w.check(api.Client.Get(w.t.Context(), client.ObjectKeyFromObject(object), object))
}

func (w *world) remove(object client.Object) {
	w.t.Helper()
	w.check(api.Client.Delete(w.t.Context(), object))
}

func (w *world) edit(object client.Object, change func()) {
	w.t.Helper()
	w.check(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		w.read(object)
		change()
		return api.Client.Update(w.t.Context(), object)
	}))
}

func (w *world) secret(name string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: w.meta(name)}
	w.read(secret)
	return secret
}

func (w *world) key(tags ...string) string {
	key, err := w.control.CreateKey(control.KeySpec{Tags: tags, Preauthorized: true})
	w.check(err)
	return key.Secret
}

func (w *world) expose(name string, spec towlinev1.ExposureSpec) *towlinev1.Exposure {
	spec.Source = towlinev1.Source{Kind: towlinev1.SourceService, Namespace: "shop", Name: name}
	e := &towlinev1.Exposure{ObjectMeta: w.meta(name), Spec: spec}
	e.Labels, e.Finalizers = map[string]string{names.LabelFleet: spec.Fleet}, []string{names.FinalizerExposure}
	w.create(e)
	return e
}

// share exposes a job as a Tailscale Service. A site's certificate is issued by replica 0.
func (w *world) share(name string, spec towlinev1.ExposureSpec) (*towlinev1.Exposure, []netip.Addr) {
	spec.Shared = &towlinev1.Shared{Hostname: name}
	e := w.expose(name, spec)
	service, err := w.control.PutService(control.ServiceSpec{Name: "svc:" + name,
		Ports: []string{control.DoNotValidate}, Tags: []string{proxyTag}})
	w.check(err)
	e.Status.FQDN, e.Status.Addresses = service.DNSName, []string{service.Addrs[0].String(), service.Addrs[1].String()}
	if spec.HTTP != nil {
		w.create(&corev1.Secret{ObjectMeta: w.meta(service.DNSName), Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}}})
		e.Status.Certificates = []towlinev1.Certificate{{Secret: service.DNSName, Issuer: names.Replica(spec.Fleet, 0)}}
	}
	w.check(api.Client.Status().Update(w.t.Context(), e))
	return e, service.Addrs
}

// publishCertificate tells the other replicas of the certificate, once it is issued.
func (w *world) publishCertificate(e *towlinev1.Exposure) {
	listed := &e.Status.Certificates[0]
	w.eventually("the certificate is issued", func() error {
		listed.Hash = wire.CertificateHash(w.secret(listed.Secret))
		return expect(listed.Hash != "", "none")
	})
	w.check(api.Client.Status().Update(w.t.Context(), e))
}

func (w *world) awaitPrimary(name, deviceID string) {
	w.t.Helper()
	w.eventually("the Service has the expected host", func() error {
		service, err := w.control.Service("svc:" + name)
		return errors.Join(err, expect(service.Primary == deviceID, service))
	})
}

func trusting(pem []byte) *tls.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: pool}
}

// pod is one replica.
type pod struct {
	*world
	opts   Options
	config wire.Config
	stop   func()

	writes  atomic.Int32
	apiDown atomic.Bool
	// tokenVoid has the API server refuse the Pod, as it does one that is deleted.
	tokenVoid atomic.Bool
	// fenced is set when the proxy has ended for that reason.
	fenced atomic.Bool
}

// newPod makes what the operator makes for a replica, and does not start it.
func (w *world) newPod(fleet string, ordinal int, private bool) *pod {
	name := names.Replica(fleet, ordinal)
	p := &pod{world: w, opts: Options{
		Fleet: fleet, Private: private, Pod: name, Namespace: w.namespace,
		PodIPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")},
		Dir:    w.t.TempDir(), HealthAddrs: []string{w.freeAddr()}, DebugAddr: w.freeAddr(), Scale: testScale,
	}}
	p.opts.network = serve.Network{
		Permit: netip.Addr.IsLoopback,
		ACME:   &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(w.authority.ListenerPEM())}},
	}
	w.create(&corev1.Secret{ObjectMeta: w.meta(name)})
	w.create(&corev1.Secret{ObjectMeta: w.meta(names.ConfigSecret(name))})
	w.create(&corev1.ConfigMap{ObjectMeta: w.meta(names.Report(name))})
	p.configure(func(c *wire.Config) {
		c.Node = wire.Node{Hostname: name, ServerURL: w.control.URL(), AuthKey: w.key(proxyTag)}
		c.Settings.ACMEDirectory = w.authority.DirectoryURL()
	})
	return p
}

var addrsGiven atomic.Int32

// freeAddr gives a port below those that the kernel hands out, any of which
// another listener could take before a proxy does, or while it restarts.
func (w *world) freeAddr() (address string) {
	const first, count = 20000, 10000
	w.eventually("a port is free", func() error {
		// The process ID keeps two runs on one machine apart.
		address = fmt.Sprint("127.0.0.1:", first+(os.Getpid()*500+int(addrsGiven.Add(1)))%count)
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return address
}

func (p *pod) configure(change func(*wire.Config)) {
	change(&p.config)
	secret, keys := &corev1.Secret{ObjectMeta: p.meta(names.ConfigSecret(p.opts.Pod))}, wire.GroupConfigKeys
	if p.opts.Private {
		secret.Name, keys = p.opts.Pod, wire.PrivateConfigKeys
	}
	p.edit(secret, func() { p.check(p.config.WriteTo(secret, keys)) })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// start runs the replica as a new Pod.
func (p *pod) start() *pod {
	p.opts.PodUID = types.UID(fmt.Sprintf("pod-%d", worldIDs.Add(1)))
	return p.startContainer()
}

// startContainer runs the replica in the Pod that it had.
func (p *pod) startContainer() *pod {
	config := rest.CopyConfig(api.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if p.apiDown.Load() {
				return nil, errors.New("the API server is away")
			}
			if p.tokenVoid.Load() {
				return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Request: r}, nil
			}
			if r.Method != http.MethodGet {
				p.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	opts := p.opts
	p.stop = background.Start(func(ctx context.Context) {
		if err := Run(ctx, config, opts); errors.Is(err, fence.ErrFenced) {
			p.fenced.Store(true)
		} else if err != nil {
			p.t.Error(err)
		}
	})
	p.t.Cleanup(p.stop)
	return p
}

func (p *pod) report() wire.Report {
	cm := &corev1.ConfigMap{ObjectMeta: p.meta(names.Report(p.opts.Pod))}
	p.read(cm)
	report, err := wire.ReadReport(cm)
	p.check(err)
	return report
}

func (p *pod) await(what string, condition func(wire.Report) bool) (report wire.Report) {
	p.t.Helper()
	p.eventually(p.opts.Pod+" reports that "+what, func() error {
		report = p.report()
		cm := &corev1.ConfigMap{}
		p.check(report.WriteTo(cm))
		return expect(report.PodUID == p.opts.PodUID && condition(report), cm.Data)
	})
	return report
}

func (p *pod) awaitRunning() wire.Device {
	p.t.Helper()
	return p.await("it runs", func(r wire.Report) bool { return r.Device.Running }).Device
}

func (p *pod) awaitDeviceProblem(reason towlinev1.Reason) wire.Device {
	p.t.Helper()
	return p.await(string(reason), func(r wire.Report) bool { return !r.Device.Running && reasonOf(r.Device.Problem) == reason }).Device
}

func (p *pod) awaitServing(e *towlinev1.Exposure) wire.Report {
	p.t.Helper()
	return p.await("it serves "+e.Name, func(r wire.Report) bool {
		entry := r.Exposures[e.Name]
		return entry.Serving && entry.Revision == wire.Revision(e) && entry.Problem == nil
	})
}

func (p *pod) awaitProblem(e *towlinev1.Exposure, reason towlinev1.Reason) wire.Entry {
	p.t.Helper()
	return p.await(string(reason), func(r wire.Report) bool { return reasonOf(r.Exposures[e.Name].Problem) == reason }).Exposures[e.Name]
}

func reasonOf(problem *towlinev1.Problem) towlinev1.Reason {
	if problem == nil {
		return ""
	}
	return problem.Reason
}

// probe fetches a path on the health port, and fails unless the answer has the status and text.
func (p *pod) probe(path string, status int, text string) error {
	answer, err := fetch(http.DefaultClient, "http://"+p.opts.HealthAddrs[0]+path)
	return errors.Join(err, expect(answer.status == status && strings.Contains(answer.body, text), answer))
}

func (p *pod) awaitReady() {
	p.t.Helper()
	p.eventually(p.opts.Pod+" is ready", func() error { return p.probe(wire.PathReady, http.StatusOK, "ok") })
}
