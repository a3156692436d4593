package controllers_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/proxy/certs"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/internal/stage"
	"github.com/towline-k8s/towline/test/must"
)

var ingresses = flag.Int("ingresses", authority.LetsEncrypt.Accounts.Burst+2, "how many standalone Ingresses get certificates from one address")

// certified is a scene with an authority that has Let's Encrypt's limits. Real
// certificate managers run beside the stand-ins, with the rights of their fleets.
type certified struct {
	scene
	ca *authority.Server
	// hold keeps managers from ordering while it is locked.
	hold *sync.RWMutex
}

func newCertified(t *testing.T, name string) (certified, string) {
	s, namespace := newScene(t, name)
	ca := must.Get(authority.Start(authority.Options{}))
	t.Cleanup(func() { must.Succeed(t, ca.Close()) })
	s.Apply(manifests.AppService("web"), readyEndpoint("web"))
	return certified{s, ca, &sync.RWMutex{}}, namespace
}

// site is the certificate manager of an Ingress's first replica.
type site struct {
	*certs.Manager
	exposure *towlinev1.Exposure
	pod      string
}

// manage starts the manager for an Ingress, with a name other than its own if one is given.
func (c certified) manage(ingress string, claimed ...string) site {
	c.T.Helper()
	e := c.Exposure(towlinev1.SourceIngress, ingress, func(e *towlinev1.Exposure) bool {
		return e.Status.FQDN != "" && (e.Spec.Device != nil || len(e.Status.Certificates) > 0 && e.Status.Certificates[0].Issuer != "")
	})
	pod, secret := names.Replica(e.Spec.Fleet, 0), &corev1.Secret{}
	if e.Spec.Device != nil {
		c.Get(secret, ours(pod))
	} else {
		c.Get(secret, ours(names.ConfigSecret(pod)))
	}
	config, _, err := wire.ReadConfig(secret)
	must.Succeed(c.T, err)
	config.Settings.ACMEDirectory = c.ca.DirectoryURL()

	api := rest.CopyConfig(theWorld.api.Config)
	api.Impersonate.UserName, api.QPS = "system:serviceaccount:"+lab.Namespace+":"+e.Spec.Fleet, -1
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.ca.ListenerPEM())
	m := certs.New(certs.Options{
		Secrets: kubernetes.NewForConfigOrDie(api).CoreV1().Secrets(lab.Namespace), Pod: pod, StateSecret: pod,
		SetDNS:     func(_ context.Context, name, value string) error { c.ca.SetTXT(name, value); return nil },
		Granted:    func(string) bool { c.hold.RLock(); defer c.hold.RUnlock(); return true },
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	})
	c.T.Cleanup(m.Close)
	m.Configure(config.Settings)
	m.Set(e.Name, certs.Site{FQDN: append(claimed, e.Status.FQDN)[0], Device: e.Spec.Device != nil, Certificates: e.Status.Certificates})
	return site{m, e, pod}
}

// awaitCertificate waits until the site has one and has stored it, and has its stand-in say so.
func (c certified) awaitCertificate(s site) {
	c.T.Helper()
	c.Eventually(func(context.Context) error {
		if state := s.State(s.exposure.Name); state.Expiry.IsZero() {
			return fmt.Errorf("%s has no certificate: %s", s.exposure.Status.FQDN, stage.Describe(state.Problem))
		}
		return nil
	})
	s.Close()
	theWorld.proxies.set(s.pod, quirk{certificateExpiry: s.State(s.exposure.Name).Expiry})
}

func (c certified) removeSite(s site) {
	c.T.Helper()
	c.Remove(&networkingv1.Ingress{}, s.exposure.Spec.Source.Name)
	theWorld.proxies.set(s.pod, quirk{})
}

func TestStandaloneIngressesBehindOneAddress(t *testing.T) {
	c, prefix := newCertified(t, "crowd")
	sites := make([]site, *ingresses)
	for i := range sites {
		c.Apply(manifests.Ingress(fmt.Sprint(prefix, "-", i), manifests.ToService("web")))
	}
	// They all ask at once, as the devices of one Pod of the pool do.
	func() {
		c.hold.Lock()
		defer c.hold.Unlock()
		for i := range sites {
			sites[i] = c.manage(fmt.Sprint(prefix, "-", i))
		}
	}()
	began := time.Now()
	for _, s := range sites {
		c.awaitCertificate(s)
	}
	orders := c.ca.Orders(authority.AnyName)
	t.Logf("%d certificates after %s, with %d requests turned away", len(sites), time.Since(began).Round(time.Second), len(c.ca.Limited()))
	accounts := map[string]int{}
	for _, order := range orders {
		if order.Status == http.StatusCreated {
			accounts[order.Account]++
		}
	}
	if len(accounts) != 1 || accounts[orders[0].Account] != len(sites) {
		t.Errorf("the orders by account are %v, want one for each Ingress from one account", accounts)
	}
	state := &corev1.Secret{}
	if c.Get(state, ours(sites[0].pod)); state.Data[wire.KeyACMEAccount] != nil || state.Annotations[wire.AnnotationACMERequest] != "" {
		t.Error("a state Secret holds an account's key, or a request")
	}
	if len(sites) >= install.NewNamesWarning {
		c.Eventually(func(ctx context.Context) error {
			var events corev1.EventList
			err := c.Client.List(ctx, &events)
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == string(reason.CertificateLimitNear) }) {
				return fmt.Errorf("no Ingress warns of the weekly limit (%w)", err)
			}
			return nil
		})
	}
	for _, s := range sites {
		c.beginRemoval(&networkingv1.Ingress{}, s.exposure.Spec.Source.Name)
	}
	c.awaitNoTrace(prefix)
}

func TestAProxyGetsNoCertificateForAnothersName(t *testing.T) {
	c, name := newCertified(t, "usurp")
	c.Apply(manifests.Ingress(name+"-a", manifests.ToService("web")), manifests.Ingress(name+"-b", manifests.ToService("web")))
	first := c.manage(name + "-a")
	c.awaitCertificate(first)

	second := c.manage(name+"-b", first.exposure.Status.FQDN)
	c.Eventually(func(context.Context) error {
		if p := second.State(second.exposure.Name).Problem; p == nil || !strings.Contains(p.Message, "does not call the proxy's device") {
			return fmt.Errorf("the problem is %s", stage.Describe(p))
		}
		return nil
	})
	if orders := c.ca.Orders(authority.AnyName); len(orders) != 1 {
		t.Errorf("the orders are %+v", orders)
	}
}

func TestRecreatingAnIngressOrdersNothing(t *testing.T) {
	c, name := newCertified(t, "again")
	host := name + "-site"
	c.Apply(manifests.Group(name, "ingress", 1))
	var last site
	for _, place := range [][]string{nil, nil, {manifests.On(name)}, {manifests.On(name)}, nil} {
		c.Apply(manifests.Ingress(host, manifests.ToService("web"), place...))
		last = c.manage(host)
		c.awaitCertificate(last)
		if orders := c.ca.Orders(authority.AnyName); len(orders) != 1 {
			t.Fatalf("with annotations %q, the orders are %+v", place, orders)
		}
		c.AwaitGone(&corev1.Secret{}, ours(render.KeptCertificate(last.exposure).Name))
		c.removeSite(last)
	}
	c.awaitNoTrace(host)

	// Another namespace gets a certificate of its own.
	other := certified{c.inNamespace(name + "-other"), c.ca, c.hold}
	other.Apply(manifests.AppService("web"), readyEndpoint("web"), manifests.Ingress(host, manifests.ToService("web")))
	rival := other.manage(host)
	other.awaitCertificate(rival)
	if orders := c.ca.Orders(last.exposure.Status.FQDN); len(orders) != 2 {
		t.Errorf("after another namespace took the name, the orders are %+v", orders)
	}

	// What is of no more use is removed.
	kept := ours(render.KeptCertificate(last.exposure).Name)
	c.Patch(&corev1.Secret{}, kept, `{"data": {"tls.crt": ""}}`)
	c.AwaitGone(&corev1.Secret{}, kept)
}

func TestGroupsShareAnAccountIfAsked(t *testing.T) {
	c, name := newCertified(t, "account")
	accountOf := func(group, shares string) string {
		c.Apply(manifests.Group(group, "ingress", 1))
		c.SetAnnotation(&tsv1.ProxyGroup{}, group, names.AnnotationShareACMEAccount, shares)
		config := &corev1.Secret{}
		c.AwaitObject(config, ours(names.ConfigSecret(group+"-0")), func() bool {
			stored, found, _ := wire.ReadConfig(config)
			return found && (stored.Settings.SharedACMEAccount != "") == (shares == "true")
		})
		host := group + "-" + shares
		c.Apply(manifests.Ingress(host, manifests.ToService("web"), manifests.On(group)))
		s := c.manage(host)
		c.awaitCertificate(s)
		return c.ca.Orders(s.exposure.Status.FQDN)[0].Account
	}
	own := accountOf(name+"-a", "false")
	if first, second := accountOf(name+"-b", "true"), accountOf(name+"-c", "true"); first != second || first == own {
		t.Errorf("groups that share have the accounts %s and %s, and another has %s", first, second, own)
	}
	accounts, state := &corev1.Secret{}, &corev1.Secret{}
	c.Get(accounts, ours(upstream.ACMEAccounts))
	c.Get(state, ours(name+"-b-0"))
	if key := accounts.Data["_default.acme-account.key.pem"]; len(key) == 0 || !slices.Equal(key, state.Data[wire.KeySharedACMEAccount]) {
		t.Errorf("Secret %s lacks the key that is in use", accounts.Name)
	}
}
