package stored

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/test/must"
)

func TestIssuerKeys(t *testing.T) {
	keys, err := sso.ReadKeys(Read[corev1.Secret](t, "4/issuer-keys"))
	must.Succeed(t, err)
	same(t, "the client's secret", keys.ClientSecret("uid-wiki"), "e3fc9623b2642453522c50f02b8f78f2a9fcb91f439a930b201b0aded435cb68")
	same(t, "the key's ID", keys.Current(time.Now()).ID(), "5a1f3272c6eb6852")
	same(t, "the key's start", keys.Signing[0].From, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
}
