package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// authoritiesKey is where a ConfigMap or Secret keeps the authorities for backends or clients.
const authoritiesKey = "ca.crt"

const reasonOtherName = "CertificateForOtherName"

// DataOf gives the content of a Secret or ConfigMap.
func DataOf(obj metav1.Object) map[string][]byte {
	data := map[string][]byte{}
	var text map[string]string
	switch obj := obj.(type) {
	case *corev1.Secret:
		maps.Copy(data, obj.Data)
		text = obj.StringData
	case *corev1.ConfigMap:
		maps.Copy(data, obj.BinaryData)
		text = obj.Data
	}
	for key, value := range text {
		data[key] = []byte(value)
	}
	return data
}

// ParseCertificate reads a TLS Secret, for Cluster.Certificate.
func ParseCertificate(data map[string][]byte) (*x509.Certificate, error) {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("needs a matching PEM certificate and key in tls.crt and tls.key (%w)", err)
	}
	return pair.Leaf, nil
}

// ParseAuthorities reads a bundle, for Cluster.Authorities. It keeps only the
// certificates, since an Exposure must hold no key.
func ParseAuthorities(data map[string][]byte) (string, error) {
	var bundle strings.Builder
	for block, rest := pem.Decode(data[authoritiesKey]); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("has a broken certificate in %s (%w)", authoritiesKey, err)
		}
		bundle.Write(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
	}
	if bundle.Len() == 0 {
		return "", errors.New("needs PEM certificates in the key " + authoritiesKey)
	}
	return bundle.String(), nil
}

// readTLS finds a listener's certificates. With none named, it has the tailnet name's own.
func (t *translator) readTLS(l *listener) {
	if !l.out.Protocol.TerminatesTLS() {
		return
	}
	t.validateClients(l)
	config := ptr.Deref(l.TLS, gatewayv1.ListenerTLSConfig{})
	for _, key := range slices.Sorted(maps.Keys(config.Options)) {
		if key != names.OptionCertificate || config.Options[key] != names.CertificateTailnet || len(config.CertificateRefs) > 0 {
			l.refused.warnf(reasonUnsupported, l.field+".tls.options",
				"TLS option %q is not supported here: the only one is %s: %s, in place of certificateRefs",
				key, names.OptionCertificate, names.CertificateTailnet)
		}
	}
	for i, ref := range config.CertificateRefs {
		t.readCertificate(l, ref, fmt.Sprintf("%s.tls.certificateRefs[%d]", l.field, i))
	}
	l.uncertified = len(config.CertificateRefs) > 0 && len(l.out.Certificates) == 0
}

// keyPair follows a reference to a TLS Secret, and notes its faults in f. The leaf may be nil.
func (t *translator) keyPair(
	from Ref, ref gatewayv1.SecretObjectReference, reason, field string, f *faults,
) (secret Ref, leaf *x509.Certificate, usable bool) {
	secret = Ref{KindSecret, namespaceOr(ref.Namespace, from.Namespace), string(ref.Name)}
	if !isCore(ref.Group, ref.Kind, KindSecret) {
		f.warnf(reason, field, "certificate %q is not a Secret: remove its group and kind, and name a TLS Secret", ref.Name)
		return secret, nil, false
	}
	if !t.permitted(from, secret) {
		f.refuseUngranted(field, from, secret)
		return secret, nil, false
	}
	leaf, err := t.cluster.Certificate(secret.Key())
	if usable = err == nil || t.cluster.HoldsCopy(secret.Key()); !usable {
		f.warnf(reason, field, "%s %v", secret, err)
	} else if err != nil {
		f.warnf(reason, field, "%s %v. Its last good content is served meanwhile", secret, err)
	}
	return secret, leaf, usable
}

func (t *translator) readCertificate(l *listener, ref gatewayv1.SecretObjectReference, field string) {
	secret, leaf, usable := t.keyPair(l.owner, ref, string(gatewayv1.ListenerReasonInvalidCertificateRef), field, &l.unresolved)
	if !usable {
		return
	}
	if leaf != nil && l.out.Host != anyHost && !slices.ContainsFunc(leaf.DNSNames, func(name string) bool {
		return overlap(strings.ToLower(name), l.out.Host)
	}) {
		// The Gateway API counts such a reference as resolved.
		l.notes.warnf(reasonOtherName, field, "%s is for %.300s, so clients will refuse it for %s: issue it again with that name",
			secret, fmt.Sprintf("%q", leaf.DNSNames), l.out.Host)
	}
	l.out.Certificates = append(l.out.Certificates, towlinev1.SecretRef(secret.Key()))
}
