package upstream

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/wire"
)

// FuzzState checks that a Secret which another Pod wrote confirms nothing, whatever it holds.
func FuzzState(f *testing.F) {
	f.Add([]byte(`{"AdvertiseServices":["svc:web"],"Config":{"NodeID":"n1"}}`))
	f.Add([]byte(`{"services":{"shop-db":{"ports":[{"protocol":"TCP","matchPort":10000,"targetPort":5432}]}}}`))
	f.Add([]byte(`["100.64.0.1"]`))
	f.Fuzz(func(t *testing.T, value []byte) {
		secret := &corev1.Secret{Data: map[string][]byte{
			wire.KeyPodUID: []byte("writer"), wire.KeyDeviceFQDN: []byte("web.example.ts.net."), wire.KeyCurrentProfile: []byte("profile-a"),
			"profile-a": value, wire.KeyDeviceIPs: value, keyEgress: value,
		}}
		for uid, current := range map[types.UID]bool{"writer": true, "successor": false} {
			state := ReadState(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}}, secret)
			shared := state.Serves(towlinev1.ExposureSpec{Shared: &towlinev1.Shared{Hostname: "web"}})
			if state.Serves(towlinev1.ExposureSpec{Device: &towlinev1.Device{}}) != current || shared && !current {
				t.Errorf("for Pod %s the state is %+v", uid, state)
			}
		}
	})
}
