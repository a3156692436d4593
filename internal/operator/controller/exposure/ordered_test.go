package exposure

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
	"github.com/towline-k8s/towline/test/stored"
)

const lifetime = 90 * 24 * time.Hour

// issuedSecret is a shared address's Secret, which was made and filled age ago.
func issuedSecret(t *testing.T, fqdn string, age time.Duration) *corev1.Secret {
	key, keyPEM, err := wire.NewKey()
	must.Succeed(t, err)
	template := &x509.Certificate{DNSNames: []string{fqdn}, NotBefore: time.Now().Add(-age), NotAfter: time.Now().Add(lifetime - age)}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	e := sharedExposure()
	e.Namespace, e.Spec.Fleet = "tailscale", "edge"
	secret := render.IssuedCertificate(e, fqdn)
	secret.CreationTimestamp = metav1.NewTime(template.NotBefore)
	secret.Data[corev1.TLSCertKey] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	secret.Data[corev1.TLSPrivateKeyKey] = keyPEM
	return secret
}

func TestTheLastNewNamesOfAWeekAreWarned(t *testing.T) {
	renewed, staged := issuedSecret(t, "renewed.example.ts.net", 99*time.Hour), issuedSecret(t, "staged.example.ts.net", 99*time.Hour)
	renewed.CreationTimestamp = metav1.NewTime(time.Now().Add(-lifetime))
	staged.Annotations[wire.AnnotationStaging] = wire.CertificateHash(staged)
	secrets := []client.Object{renewed, staged,
		issuedSecret(t, "old.example.ts.net", 8*24*time.Hour), issuedSecret(t, "a.other.ts.net", 99*time.Hour)}
	name := func(n int) string { return fmt.Sprintf("app%d.example.ts.net", n) }
	for n := 1; n <= 41; n++ {
		secrets = append(secrets, issuedSecret(t, name(n), time.Duration(50-n)*time.Hour))
	}
	r, in := fakeCluster(t, nil, secrets...), input{exposure: sharedExposure()}
	in.exposure.CreationTimestamp, in.previous.CertificateExpiry = metav1.Now(), new(metav1.Now())
	if problem := must.Get(r.nearWeeklyLimit(t.Context(), in, name(41))); problem != nil {
		t.Errorf("another authority has the problem %v", problem)
	}
	r.fleets.ACMEDirectory = install.LetsEncrypt
	for n, warned := range map[int]bool{1: false, 39: false, 40: true, 41: true} {
		problem := must.Get(r.nearWeeklyLimit(t.Context(), in, name(n)))
		if (problem != nil) != warned || warned && (problem.Blocks() || !strings.Contains(problem.Message, fmt.Sprint(n, " new names"))) {
			t.Errorf("name %d has the problem %+v", n, problem)
		}
	}
}

func TestAKeptCertificateGoesWhenItExpires(t *testing.T) {
	for left, stays := range map[time.Duration]bool{time.Hour: true, -time.Second: false} {
		secret := stored.Read[corev1.Secret](t, "3/certificate-kept")
		secret.Data = issuedSecret(t, webName, lifetime-left).Data
		c, key := fakeCluster(t, nil, secret).client, client.ObjectKeyFromObject(secret)
		result := must.Get(expiry{c}.Reconcile(t.Context(), reconcile.Request{NamespacedName: key}))
		err := c.Get(t.Context(), key, secret)
		if (err == nil) != stays || (result.RequeueAfter > 0) != stays || result.RequeueAfter > time.Hour {
			t.Errorf("with %s left: %v, and the next look is in %s", left, err, result.RequeueAfter)
		}
	}
}

func TestAStoredKeptCertificateIsFound(t *testing.T) {
	secret := stored.Read[corev1.Secret](t, "3/certificate-kept")
	r, e := fakeCluster(t, nil, secret), stored.Read[towlinev1.Exposure](t, "1/exposure-routes")
	held, found := orderedIn(must.Get(r.kept(t.Context(), e)))
	if !found || held.fqdn != "shop.example.ts.net" {
		t.Errorf("got %q, %t", held.fqdn, found)
	}
}
