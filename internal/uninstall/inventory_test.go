package uninstall

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/wire"
)

func TestFormerOperatorsDeviceIsFoundInItsSecret(t *testing.T) {
	for _, c := range []struct {
		secret, device string
		want           bool
	}{{"own", "id", true}, {"operator", "id", true}, {"own", "other", false}, {"backup", "id", false}} {
		state := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.secret}, Data: map[string][]byte{wire.KeyDeviceID: []byte(c.device)}}
		in := &inventory{id: "id", secrets: []corev1.Secret{state}, operator: operatorIn(t, "ts", "env: [{name: OPERATOR_SECRET, value: own}]")}
		if err := in.readSettings(t.Context()); err != nil || in.made(&state) != c.want {
			t.Errorf("%+v: got the opposite (%v)", c, err)
		}
	}
}
