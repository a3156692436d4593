package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const invitation = `
The lab is up. In another terminal, try:

    export PATH=%[1]s:$PATH
    towline status -A
    towline doctor ingress/hello
    helm list -A
    kubectl get proxygroups,ingresses,pods -A
    alice tailscale status
    alice curl -sS %[2]s/headers
    internet curl -sS %[3]s/headers
    bob curl -sS %[4]s/headers

To let Bob in, add him to group:admins in %[1]s/policy.hujson.
The logs are beside it. Press Ctrl-C to stop and remove everything.
`

// invite writes commands that reach into the sandbox from outside, and prints some to try.
func (d *demo) invite(ctx context.Context) error {
	tools := []programs.Program{programs.Kubectl, programs.Helm, programs.Towline}
	administrator, err := d.cluster.Workstation(ctx, tools...)
	if err != nil {
		return err
	}
	launchers := map[string][]string{
		"alice":    d.alice.Command(ctx, "env").Args,
		"bob":      d.bob.Command(ctx, "env").Args,
		"internet": d.visitor,
	}
	for _, tool := range tools {
		// On a machine of the tailnet, doctor can try the caller's hop too.
		launchers[tool.Name] = d.alice.Command(ctx, "env", slices.Concat(administrator, []string{tool.Name})...).Args
	}
	for name, command := range launchers {
		if _, err := sandbox.WriteLauncher(name, command...); err != nil {
			return err
		}
	}
	fmt.Printf(invitation, sandbox.RunDir(), appURL, publicURL, adminURL)
	return nil
}

// visitorEnviron makes a command in the hub the caller behind proxyURL, which trusts the lab's authorities.
func (d *demo) visitorEnviron(proxyURL string) ([]string, error) {
	trust := filepath.Join(sandbox.StateDir, "visitor-trust.pem")
	return []string{"https_proxy=" + proxyURL, "no_proxy=", "NO_PROXY=", "SSL_CERT_FILE=" + trust, "CURL_CA_BUNDLE=" + trust},
		os.WriteFile(trust, d.lab.Trust(), 0o644)
}
