package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/test/must"
)

func TestTheQuotaOfServices(t *testing.T) {
	for _, tt := range []struct {
		services, quota int
		want            string
	}{{7, 10, ""}, {8, 10, "ServiceQuotaNear"}, {10, 10, "ServiceQuotaNear"}, {11, 10, "ServiceQuotaReached"}, {11, 50, ""}, {11, 0, ""}} {
		var manifests strings.Builder
		for i := range tt.services {
			fmt.Fprintf(&manifests, `---
{apiVersion: v1, kind: Service, metadata: {name: db%d, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-group: edge}},
  spec: {ports: [{port: 80}]}}
`, i)
		}
		o := options
		o.ServiceQuota = tt.quota
		checker, got := check.New(o), ""
		must.Succeed(t, checker.Add("all.yaml", strings.NewReader(manifests.String())))
		for _, finding := range checker.Finish().Findings {
			if strings.Contains(finding.Message, fmt.Sprintf("need %d Tailscale Services", tt.services)) {
				got += finding.Reason
			}
		}
		if got != tt.want {
			t.Errorf("%d of %d: got %q, want %q", tt.services, tt.quota, got, tt.want)
		}
	}
}
