package check_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/test/must"
)

func TestWarnsNearTheWeeklyLimitOfCertificates(t *testing.T) {
	const staging = `{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: test}, spec: {useLetsEncryptStagingEnvironment: true}}`
	now := time.Now().UTC().Format(time.RFC3339)
	for name, tc := range map[string]struct {
		metadata, tls string
		headscale     *check.Headscale
		warned        bool
	}{
		"standalone":          {warned: true},
		"on a group":          {metadata: "annotations: {tailscale.com/proxy-group: edge}", warned: true},
		"running":             {metadata: "finalizers: [tailscale.com/finalizer]"},
		"running since today": {metadata: "finalizers: [tailscale.com/finalizer], creationTimestamp: '" + now + "'", warned: true},
		"staging":             {metadata: "annotations: {tailscale.com/proxy-class: test}"},
		"with a certificate":  {tls: "secretName: own"},
		"with the operator's": {headscale: &check.Headscale{}},
	} {
		const ingress = `
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: app%[1]d, %[2]s},
 spec: {ingressClassName: tailscale, tls: [{hosts: [app%[1]d], %[3]s}], defaultBackend: {service: {name: web, port: {number: 80}}}}}`
		text := staging + fmt.Sprintf(ingress, 40, tc.metadata, tc.tls)
		for i := 1; i < 40; i++ {
			text += fmt.Sprintf(ingress, i, "", "")
		}
		checker := check.New(check.Options{Namespace: "shop", Headscale: tc.headscale, Defaults: translate.Defaults{Tags: []string{"tag:k8s"}}})
		must.Succeed(t, checker.Add("a.yaml", strings.NewReader(text)))
		report := checker.Finish()
		warned := strings.Contains(report.String(), "39 other objects each need a new certificate")
		if warned != tc.warned || len(report.Served) != 40 {
			t.Errorf("%s: %d are served, with the findings %+v", name, len(report.Served), report.Findings)
		}
	}
}
