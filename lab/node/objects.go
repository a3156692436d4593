package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
)

// podObjects implements podspec.Objects with the API server.
type podObjects struct {
	client corev1client.CoreV1Interface
	pod    *corev1.Pod

	mu     sync.Mutex
	tokens map[tokenKey]token
}

type tokenKey struct {
	audience string
	lifetime time.Duration
}

type token struct {
	value   string
	renewAt time.Time
}

func (o *podObjects) Secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return o.client.Secrets(o.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
}

func (o *podObjects) ConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return o.client.ConfigMaps(o.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// Token keeps a token for four fifths of its life, as a kubelet does.
func (o *podObjects) Token(ctx context.Context, audience string, lifetime time.Duration) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := tokenKey{audience, lifetime}
	if kept := o.tokens[key]; time.Now().Before(kept.renewAt) {
		return kept.value, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: ptr.To(int64(lifetime.Seconds())),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: o.pod.Name, UID: o.pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	account := o.pod.Spec.ServiceAccountName
	granted, err := o.client.ServiceAccounts(o.pod.Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("requesting a token for ServiceAccount %s: %w", account, err)
	}
	life := time.Until(granted.Status.ExpirationTimestamp.Time)
	o.tokens[key] = token{value: granted.Status.Token, renewAt: time.Now().Add(life / 5 * 4)}
	return granted.Status.Token, nil
}
