package render

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/sso"
)

// PartClientSecret marks the Secret of an OIDCClient.
const PartClientSecret = "oidc-client"

func issuerMeta(namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: sso.Name, Labels: map[string]string{names.LabelManaged: "true"}}
}

// IssuerKeys is the empty Secret for the keys of single sign-on. It has no owner, as the clients' secrets depend on it.
func IssuerKeys(namespace string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: issuerMeta(namespace)}
	secret.Labels[names.LabelFleet] = "" // Backup tools select by this label.
	return secret
}

// IssuerCodes is the empty ConfigMap in which the issuer's replicas record the codes that were redeemed.
func IssuerCodes(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: issuerMeta(namespace)}
}

// IssuerRole lets a proxy be the issuer.
func IssuerRole(namespace string) *rbacv1.Role {
	role := &rbacv1.Role{ObjectMeta: issuerMeta(namespace)}
	allow(role, "secrets", []string{sso.Name}, readVerbs)
	allow(role, "configmaps", []string{sso.Name}, []string{"get", "update"})
	return role
}

// ClientSecret is the Secret that an OIDCClient gives its app. authority may be empty.
//
// Its type names the client, and a type cannot change. So the API server refuses to put it in
// the place of any other Secret, and the operator needs no right to read one.
func ClientSecret(c *towlinev1.OIDCClient, issuer, secret, authority string) *corev1.Secret {
	owner := metav1.NewControllerRef(c, towlinev1.GroupVersion.WithKind("OIDCClient"))
	owner.BlockOwnerDeletion = nil // That would take a further right.
	data := map[string][]byte{"issuer": []byte(issuer), "client-id": []byte(c.ClientID()), "client-secret": []byte(secret)}
	if authority != "" {
		data["ca.crt"] = []byte(authority)
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.SecretName(), OwnerReferences: []metav1.OwnerReference{*owner},
			Labels: map[string]string{names.LabelPart: PartClientSecret}},
		Type: corev1.SecretType("oidcclient.towline.dev/" + c.Name),
		Data: data,
	}
}
