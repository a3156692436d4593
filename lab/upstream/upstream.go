// Package upstream installs Tailscale's own Kubernetes operator in a lab cluster, as a peer for the
// takeover tests and the benchmarks. Its programs and its chart come from the module that
// lab/programs/upstream pins; none of it is kept in the checkout or linked into Towline.
//
//	func TestMain(m *testing.M) { lab.Main(m, upstream.Programs()...) }
//
//	err := upstream.Install(ctx, cluster)
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
)

// Release is the name of the Helm release, as in upstream's instructions.
const Release = "tailscale-operator"

const module = "lab/programs/upstream"

var (
	operator      = command("k8s-operator")
	containerboot = command("containerboot")
	apiProxy      = command("k8s-proxy")
	nameserver    = command("k8s-nameserver")
	source        = programs.Source("upstream-source", module, "tailscale.com")
)

func command(name string) programs.Program {
	return programs.Pinned(name, module, "tailscale.com/cmd/"+name)
}

// Programs must be given to lab.Main or lab.Enter by whatever calls Install or Chart.
func Programs() []programs.Program {
	return []programs.Program{operator, containerboot, apiProxy, nameserver, source}
}

// labValues choose nftables, because the lab does not install iptables.
const labValues = "proxyConfig: {firewallMode: nftables}"

// ownerRights are what upstream's chart lacks where the API server enforces the
// permissions of owner references, as the lab's does. It takes the account and its namespace.
const ownerRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lab-upstream-owners}
rules:
  - {apiGroups: [tailscale.com], resources: [dnsconfigs/finalizers, proxygroups/finalizers, recorders/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [services/finalizers], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-upstream-owners}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-upstream-owners}
subjects: [{kind: ServiceAccount, name: %s, namespace: %s}]`

// Install runs `helm upgrade --install` on upstream's chart, with the cluster's tailnet and
// credential, and waits until its operator runs. Each of values is the YAML of a values file. The
// namespace gets the privileged Pod Security level, which upstream's proxies need.
// Real nodes cannot run its nameserver or its kube-apiserver groups.
func Install(ctx context.Context, cluster *lab.Cluster, values ...string) error {
	return InstallAs(ctx, cluster, "", values...)
}

// InstallAs is Install with the names that fullnameOverride gives in later versions of the chart, unless name is empty.
func InstallAs(ctx context.Context, cluster *lab.Cluster, name string, values ...string) error {
	if err := addImages(ctx, cluster); err != nil {
		return err
	}
	if err := cluster.Apply(ctx, fmt.Sprintf(ownerRights, cmp.Or(name, "operator"), cluster.Namespace)); err != nil {
		return err
	}
	chart, err := Chart()
	if err == nil && name != "" {
		chart, err = renamed(chart, name)
	}
	if err != nil {
		return err
	}
	release := lab.Release{Name: Release, Chart: chart, PodSecurity: "privileged", Values: append([]string{labValues}, values...)}
	if err := cluster.InstallRelease(ctx, release); err != nil {
		return fmt.Errorf("install upstream: %w", err)
	}
	if name == "" {
		return cluster.AwaitOperator(ctx)
	}
	_, err = cluster.Kubectl(ctx, "rollout", "status", "--namespace="+cluster.Namespace, "--timeout=2m", "deployment/"+name)
	return err
}

// addImages lays the programs out as upstream's images do. Those run as root.
func addImages(ctx context.Context, cluster *lab.Cluster) error {
	var errs []error
	path := func(program programs.Program) string {
		found, err := program.Path(ctx)
		errs = append(errs, err)
		return found
	}
	// The images carry these, so that values and Pod templates stay those of a real installation.
	env := []string{"TS_DEBUG_ACME_DIRECTORY_URL=" + cluster.ACMEDirectory(), "TS_DISABLE_PORTMAPPER=true"}
	images := map[string]node.Image{
		"tailscale/k8s-operator":   {Program: path(operator), Env: env},
		"tailscale/k8s-proxy":      {Program: path(apiProxy), Env: env},
		"tailscale/k8s-nameserver": {Program: path(nameserver)},
		"tailscale/tailscale": {Program: path(containerboot), Env: env, Files: map[string]string{
			"/usr/local/bin/tailscaled": path(programs.Tailscaled),
			"/usr/local/bin/tailscale":  path(programs.Tailscale),
		}},
	}
	if cluster.Agent == nil {
		// Each real node unpacks every image, and no test there needs these.
		delete(images, "tailscale/k8s-proxy")
		delete(images, "tailscale/k8s-nameserver")
		// The proxies' init container runs these, which a modelled Pod finds on the machine.
		for _, tool := range []string{"sh", "sysctl"} {
			found, err := exec.LookPath(tool)
			images["tailscale/tailscale"].Files["/bin/"+tool], errs = found, append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for name, image := range images {
		if err := cluster.AddImage(ctx, name, image, "stable"); err != nil {
			return err
		}
	}
	return nil
}
