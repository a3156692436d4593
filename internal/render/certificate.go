package render

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

const (
	// AnnotationExposure names the Exposure that a certificate Secret is for.
	AnnotationExposure = "towline.dev/exposure"
	// PartCopy marks the copy of a user's TLS Secret.
	PartCopy = "certificate-copy"
	// PartKept marks a certificate whose object is gone.
	PartKept = "kept-certificate"
	// AnnotationKeptName is the name that such a certificate is for.
	AnnotationKeptName = "towline.dev/certificate-name"
	// annotationKeptUntil shows people when it expires.
	annotationKeptUntil = "towline.dev/expires"
)

// parentTypes has the value of names.LabelParentType for each kind of source but a Service.
var parentTypes = map[towlinev1.SourceKind]string{
	towlinev1.SourceIngress:    names.ParentIngress,
	towlinev1.SourceGateway:    names.ParentGateway,
	towlinev1.SourceConnector:  names.ParentConnector,
	towlinev1.SourceProxyGroup: names.ParentProxyGroup,
	towlinev1.SourceOperator:   names.ParentOperator,

	towlinev1.SourceTailnetEgress: names.ParentTailnetEgress,
}

// ParentOf gives the Parent that an Exposure's source is to its children.
func ParentOf(source towlinev1.Source) Parent {
	return Parent{Type: cmp.Or(parentTypes[source.Kind], names.ParentService), Namespace: source.Namespace, Name: source.Name, UID: source.UID}
}

// IssuedCertificate is the empty Secret that a group's issuer fills for fqdn.
func IssuedCertificate(e *towlinev1.Exposure, fqdn string) *corev1.Secret {
	return certificate(e, fqdn, map[string]string{
		names.LabelProxyGroup: e.Spec.Fleet,
		names.LabelDomain:     names.Shorten(fqdn),
		names.LabelSecretType: names.SecretTypeCerts,
	})
}

// DefaultCertificate is the empty Secret for a name that no user's Secret covers,
// where the control plane issues no certificates.
func DefaultCertificate(e *towlinev1.Exposure) *corev1.Secret {
	// No user's Secret can have this name.
	return CopiedCertificate(e, towlinev1.SecretRef{Namespace: e.Spec.Source.Namespace, Name: "/default"})
}

// CopiedCertificate is the empty Secret into which a user's Secret is copied.
func CopiedCertificate(e *towlinev1.Exposure, ref towlinev1.SecretRef) *corev1.Secret {
	return certificate(e, "tls-"+names.Hash(20, e.Name, ref.Namespace, ref.Name), map[string]string{
		names.LabelSecretType: names.SecretTypeCerts,
		names.LabelPart:       PartCopy,
	})
}

// SigningKeys is the empty Secret for the keys with which a site signs. It is labelled
// as a copy, so that the site's fleet can read it, and nothing else can and none can write it.
func SigningKeys(e *towlinev1.Exposure) *corev1.Secret {
	secret := certificate(e, "signing."+names.Hash(20, e.Name, string(e.UID)),
		map[string]string{names.LabelSecretType: names.SecretTypeCerts, names.LabelPart: PartCopy})
	secret.Type, secret.Data = corev1.SecretTypeOpaque, nil
	return secret
}

// IsSigningKeys reports whether a Secret is an Exposure's SigningKeys.
func IsSigningKeys(e *towlinev1.Exposure, secret metav1.Object) bool {
	return secret.GetName() == SigningKeys(e).Name
}

// KeptCertificate is the empty Secret that keeps a site's certificate for the next object with its
// hostname, in its namespace and tailnet. No fleet may read it. It is nil for what is no site.
func KeptCertificate(e *towlinev1.Exposure) *corev1.Secret {
	var hostname string
	switch spec := e.Spec; {
	case spec.HTTP == nil:
		return nil
	case spec.Shared != nil:
		hostname = spec.Shared.Hostname
	case spec.Device != nil && len(spec.Device.Hostnames) > 0:
		hostname = spec.Device.Hostnames[0]
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:      "kept." + names.Hash(20, e.Spec.Tailnet, e.Spec.Source.Namespace, hostname),
			Namespace: e.Namespace,
			Labels:    map[string]string{names.LabelManaged: "true", names.LabelPart: PartKept},
		},
		Type: corev1.SecretTypeTLS,
	}
}

// FillKept puts the certificate for a name into a KeptCertificate.
func FillKept(secret *corev1.Secret, fqdn string, expiry time.Time, data map[string][]byte) {
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, AnnotationKeptName, fqdn)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationKeptUntil, expiry.UTC().Format(time.RFC3339))
	secret.Data = data
}

// IsKeptCertificate reports whether a Secret is a KeptCertificate. A proxy can label its own Secrets, but not name them.
func IsKeptCertificate(secret metav1.Object) bool {
	return secret.GetLabels()[names.LabelPart] == PartKept && strings.HasPrefix(secret.GetName(), "kept.")
}

func certificate(e *towlinev1.Exposure, name string, own labels.Set) *corev1.Secret {
	own[names.LabelFleet] = e.Spec.Fleet
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Namespace:   e.Namespace,
			Labels:      labels.Merge(ParentOf(e.Spec.Source).Labels(), own),
			Annotations: map[string]string{AnnotationExposure: e.Name},
		},
		Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}},
	}
}
