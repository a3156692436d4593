package guards

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/test/must"
)

const (
	reads  = "get list watch"
	writes = "get list watch update patch"
)

var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "escalate", "bind", "impersonate"}

// target is a resource and one of its objects, or without a name all of them.
type target struct{ Group, Resource, Subresource, Name string }

func secret(name string) target    { return target{Resource: "secrets", Name: name} }
func configMap(name string) target { return target{Resource: "configmaps", Name: name} }

func exposure(name string) target {
	return target{Group: "towline.dev", Resource: "exposures", Name: name}
}

func lease(name string) target {
	return target{Group: "coordination.k8s.io", Resource: "leases", Name: name}
}

// reading gives an account the right to read the operator's Lease and every Exposure, those that are asked about by name included.
func reading(others map[target]string) map[target]string {
	others[exposure("")], others[exposure("ts-web")], others[lease(names.Lease)] = reads, reads, "get"
	return others
}

// rights has all that each account may do.
var rights = map[string]map[target]string{
	"ts-web": {exposure("ts-web"): reads, secret("ts-web-0"): writes, configMap("ts-web-0-report"): writes, secret("tls-web"): "get",
		lease(names.Lease): "get"},
	"edge": reading(map[target]string{
		secret("edge-0"): writes, secret("edge-0-config"): reads, configMap("edge-0-report"): writes,
		secret("shop.example.ts.net"): "get update patch", secret("tls-shop"): "get",
	}),
	"idle": reading(map[target]string{}),
	"peerrelay-near": {secret("peerrelay-near-0"): writes, secret("peerrelay-near-0-config"): reads,
		configMap("peerrelay-near-0-report"): writes},
	"tapes":          {secret("tapes-0"): "get update patch", {Resource: "events"}: "get create patch"},
	names.EgressPool: reading(map[target]string{secret("towline-egress-config"): reads, {Resource: "services"}: reads}),
	names.Pool: reading(map[target]string{
		secret("towline-pool-config"): reads, secret("ts-seated-0"): writes, configMap("ts-seated-0-report"): writes,
	}),
}

// forbidden has what no account may touch.
var forbidden = []target{
	secret(""), secret("operator-oauth"), secret(names.IDSecret), secret("towline-ca"), secret("tapes-auth-0"), secret("edge-1"),
	configMap(""), configMap(names.Ledger("edge")), configMap(names.Ledger("ts-web")), configMap("dnsrecords"),
	{Group: "towline.dev", Resource: "exposures", Subresource: "status"},
	{Resource: "pods"}, {Resource: "pods", Subresource: "exec"}, {Resource: "pods", Subresource: "status"}, {Resource: "services"},
	{Resource: "serviceaccounts"}, {Resource: "serviceaccounts", Subresource: "token"},
	{Group: "discovery.k8s.io", Resource: "endpointslices"},
	{Group: "apps", Resource: "statefulsets"}, {Group: rbacv1.GroupName, Resource: "roles"},
	{Group: rbacv1.GroupName, Resource: "rolebindings"}, lease(""),
}

func roles() map[string][]*rbacv1.Role {
	install := render.Install{Namespace: namespace}
	fleet := func(name, parentType string) render.Fleet {
		f := render.Fleet{Install: install, Name: name, Parent: render.Parent{Type: parentType, Name: name, UID: "uid"}}
		switch parentType {
		case names.ParentProxyGroup:
			f.GroupType = tsv1.ProxyGroupTypeIngress
		case names.ParentRecorder:
			f.Recorder = &render.Recorder{}
		}
		return f
	}
	pool, egress, first := render.Pool(), render.EgressPool(), []int{0}
	pool.Install, egress.Install = install, install
	return map[string][]*rbacv1.Role{
		"ts-web": {fleet("ts-web", names.ParentIngress).Role(first),
			render.CertificateRole(namespace, "ts-web", 0, nil, []string{"tls-web"})},
		"edge": {fleet("edge", names.ParentProxyGroup).Role(first),
			render.CertificateRole(namespace, "edge", 0, []string{"shop.example.ts.net"}, []string{"tls-shop"})},
		"idle":           {fleet("idle", names.ParentProxyGroup).Role(nil), render.CertificateRole(namespace, "idle", 0, nil, nil)},
		"peerrelay-near": {fleet("peerrelay-near", names.ParentPeerRelay).Role(first)},
		"tapes":          {fleet("tapes", names.ParentRecorder).Role(first)},
		names.EgressPool: {egress.PoolRole()},
		names.Pool:       {pool.PoolRole(), fleet("ts-seated", names.ParentService).Role(first)},
	}
}

func testAccounts(t *testing.T, api *apiserver.Server) {
	config := rest.CopyConfig(api.Config)
	config.QPS = -1
	c, err := client.New(config, client.Options{})
	must.Succeed(t, err)
	targets := slices.Clone(forbidden)
	for account, granted := range roles() {
		for _, role := range granted {
			binding := render.Binding(role, account)
			must.Succeed(t, c.Create(t.Context(), role))
			must.Succeed(t, c.Create(t.Context(), binding))
		}
		for at := range rights[account] {
			if !slices.Contains(targets, at) {
				targets = append(targets, at)
			}
		}
	}
	for account, want := range rights {
		// The authorizer learns of a Role a moment after it is stored.
		must.Succeed(t, lab.Wait(t.Context(), lab.Patience, func(ctx context.Context) error {
			got, err := allowed(ctx, c, account, targets)
			if diff := cmp.Diff(want, got); err == nil && diff != "" {
				return fmt.Errorf("the rights of %s, -want +got:\n%s", account, diff)
			}
			return err
		}))
	}
}

// allowed asks the API server about every verb on every target.
func allowed(ctx context.Context, c client.Client, account string, targets []target) (map[target]string, error) {
	found := map[target]string{}
	for _, at := range targets {
		for _, verb := range verbs {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:   "system:serviceaccount:" + namespace + ":" + account,
				Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: verb, Group: at.Group, Resource: at.Resource, Subresource: at.Subresource, Name: at.Name,
				},
			}}
			if err := c.Create(ctx, review); err != nil {
				return nil, err
			}
			if review.Status.Allowed {
				found[at] = strings.TrimSpace(found[at] + " " + verb)
			}
		}
	}
	return found, nil
}
