package proxy

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

func TestAPlainSiteStartsWithACertificateForItsBackends(t *testing.T) {
	w := newWorld(t)
	server := httptest.NewTLSServer(nil)
	server.Close()
	pair, ref := server.TLS.Certificates[0], &towlinev1.SecretRef{Namespace: "shop", Name: "client"}
	key := must.Get(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))
	copied := &corev1.Secret{ObjectMeta: w.meta("tls-client"), Type: corev1.SecretTypeTLS, Data: map[string][]byte{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}}
	w.create(copied)
	backend := towlinev1.Backend{Service: "web", TLS: &towlinev1.BackendTLS{ServerName: "web", Certificate: ref}}
	e, _ := w.share("plain", towlinev1.ExposureSpec{Fleet: "edge", HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(towlinev1.Listener{
		Protocol: towlinev1.ListenHTTP, Port: 80, Rules: []towlinev1.Rule{{Targets: []towlinev1.Target{{Weight: 1, Backend: backend}}}},
	})}})
	e.Status.Certificates = []towlinev1.Certificate{{Secret: copied.Name, CopyOf: ref, Hash: wire.CertificateHash(copied)}}
	w.check(api.Client.Status().Update(t.Context(), e))
	w.newPod("edge", 0, false).start().awaitServing(e)
}
