package tailscale_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func TestTheQuotaIsToldWhateverTheStatus(t *testing.T) {
	for _, tt := range []struct {
		services, status int
		message          string
		want             tailnet.Kind
	}{
		{10, 0, "", tailnet.QuotaReached},
		{0, 402, "no", tailnet.QuotaReached},
		{0, 403, "your plan allows a maximum of 10 services", tailnet.QuotaReached},
		{0, 409, "service limit reached", tailnet.QuotaReached},
		{0, 429, "too many services", tailnet.QuotaReached},
		{0, 500, "quota exceeded", tailnet.QuotaReached},
		{10, 403, "not available", tailnet.QuotaReached},
		{9, 403, "not available", tailnet.Forbidden},
		{10, 403, "calling actor does not have enough permissions", tailnet.Forbidden},
		{10, 400, "requested tags [tag:quota] are invalid or not permitted", tailnet.Invalid},
		{10, 400, "name exists but is not a service", tailnet.NameTaken},
		{10, 429, "rate limit for services exceeded", tailnet.Unavailable},
		{10, 500, "internal error", tailnet.Unavailable},
	} {
		s := startServer(t)
		for i := range tt.services {
			must.Get(s.PutService(control.ServiceSpec{Name: fmt.Sprint("svc:other-", i), Ports: []string{"tcp:22"}}))
		}
		s.Inject(control.Fault{Method: http.MethodPut, Status: tt.status, Message: tt.message})
		_, err := s.Connect(t).Claim(t.Context(), tailnet.Claim{Name: "web", Owner: "a", Tags: []string{"tag:k8s"}})
		if !tailnet.Is(err, tt.want) {
			t.Errorf("%+v: got %#v", tt, err)
		}
	}
}
