package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/cluster"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/internal/manifests"
)

const uninstallValues = "{operatorID: this-cluster, apiServerProxyConfig: {mode: true}}"

const uninstallGateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: portal, annotations: {tailscale.com/hostname: portal}}
spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: portal}
spec: {parentRefs: [{name: portal}], rules: [{backendRefs: [{name: web, port: 80}]}]}`

// uninstallScene has something of each sort that an uninstall must handle.
type uninstallScene struct {
	*scene
	// far is a further tailnet, with a group and a Service.
	far *scene
	// serves waits until traffic flows on every path.
	serves func()
}

func TestUninstall_Slow(t *testing.T) {
	t.Parallel()
	var pristine []string
	w := newWorld(t, worldOptions{Values: []string{uninstallValues}, Prepare: func(w *world) error {
		err := gatewayapi.Install(t.Context(), w.cluster, gatewayapi.Standard, "gatewayclasses", "gateways", "httproutes")
		w.scene(t, w.cluster.Namespace).eventually(func(ctx context.Context) (err error) {
			pristine, err = w.everything(ctx)
			return err
		})
		return err
	}})
	s := newUninstallScene(w.scene(t, "shop"))
	s.checkHelmUninstallAndReinstall()
	s.checkRemoval()
	s.awaitOnly(pristine, "secret/shop")
	s.checkDeadCredentials()
	s.awaitOnly(pristine, "secret/shop")
}

func TestUninstallAfterItsNamespaceIsDeleted_Slow(t *testing.T) {
	t.Parallel()
	s := newWorld(t, worldOptions{Values: []string{"operatorID: this-cluster"}}).scene(t, "shop")
	front, site := group("front", "ingress", 2), ingress("shop", toService("web"), on("front"))
	s.apply(front, site, backend("web", `tailscale.com/expose: "true"`), serviceFor("gone", "web", `tailscale.com/expose: "true"`))
	s.servingFleet(towlinev1.SourceService, "gone")
	s.servingFleet(towlinev1.SourceIngress, "shop")
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")

	s.kubectl("delete", "--wait=false", "namespace", s.cluster.Namespace)
	s.eventually(func(ctx context.Context) error {
		left, err := s.cluster.Kubectl(ctx, "get", "-n", s.cluster.Namespace, "pods,secrets,configmaps,deployments", "--output=name")
		if left != "" {
			return fmt.Errorf("the namespace still has %s", left)
		}
		return err
	})
	s.kubectl("delete", "--wait=false", "service/gone")
	s.uninstallFails("", []string{"device front-0 (", "device front-1 (", "--client-secret-file", "nothing was changed"}, "--yes")
	s.uninstall("", []string{"removed device front-0", "Service shop/web is kept", "Towline is removed"},
		append(s.credentialFlags(), "--yes", "--details", "--trust-names", "--operator-id=this-cluster",
			"--login-server="+s.cluster.LoginServer(s.tailnet))...)
	if devices, services := s.deviceIDs(), s.tailnet.Services(); len(devices) != 1 || len(services) > 0 {
		t.Errorf("the tailnet keeps %v and %+v, want only the laptop", devices, services)
	}
	s.awaitGone(&corev1.Service{}, "gone")
	s.awaitGone(&corev1.Namespace{}, s.cluster.Namespace)
	s.uninstall("", []string{"has no install"}, "--yes")

	check(t, s.cluster.Install(t.Context()))
	s.apply(front)
	s.awaitApp("http://"+s.fqdn("shop-web"), "web")
	s.awaitApp(s.url("shop", "/"), "web")
}

func newUninstallScene(home *scene) uninstallScene {
	s := uninstallScene{scene: home, far: home.furtherTailnet()}
	_, err := s.tailnet.PutService(control.ServiceSpec{
		Name: "svc:joint", Ports: []string{"tcp:443"}, Tags: []string{"tag:k8s"},
		Annotations: map[string]string{ownerAnnotation: `{"ownerRefs":[{"operatorID":"other-cluster"}]}`},
	})
	check(s.t, err)
	peer := s.egressPeer(lab.ClientOptions{Hostname: "database"})
	s.far.storeTailnetSecret(manifests.OAuthFields(s.far.tailnet.AddCredential(control.Credential{})))
	s.apply(s.far.tailnetResource(), group("far", "ingress", 1, "tailnet: "+s.ns),
		appService("distant", `tailscale.com/expose: "true"`, on("far")),
		group("front", "ingress", 1), backend("web", `tailscale.com/expose: "true"`, `towline.dev/keep-device: "true"`),
		ingress("shop", toService("web"), on("front")), ingress("joint", toService("web"), on("front")),
		egressTo("db", peer.IPv4.String(), bothProtocols), uninstallGateway,
		proxyClass("nowhere", "statefulSet: {pod: {nodeSelector: {disk: none}}}"), group("stuck", "ingress", 1, "proxyClass: nowhere"),
		"{apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, metadata: {name: dns}, spec: {nameserver: {}}}",
		"{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroupPolicy, metadata: {name: groups}, spec: {ingress: [front, far]}}")
	pod, admin := s.clientPod("client"), kubeUser{scene: home, hostname: "tailscale-operator"}
	s.serves = func() {
		s.awaitApp(s.url("shop", "/"), "web")
		s.awaitApp("http://"+s.fqdn("shop-web"), "web")
		s.awaitApp("http://"+s.fqdn("portal"), "web")
		pod.reaches("db.shop.svc.cluster.local.:7000", "database")
		admin.is(control.DefaultUser, nil)
	}
	s.serves()
	s.sharedAddress("joint", ownedBy("other-cluster", "this-cluster"))
	s.far.sharedAddress("shop-distant", ownedBy("this-cluster"))
	s.awaitCondition(&tsv1.ProxyGroup{}, "stuck", tsv1.ConditionProxyGroupReady, false, "fits no node")
	return s
}

func (s uninstallScene) checkHelmUninstallAndReinstall() {
	s.t.Log("helm uninstall")
	operator, stillOpen := s.leader(""), s.openWebSocket("shop")
	if out := s.helm("uninstall", "towline"); !containsAll(out,
		[]string{"proxies-keep-serving-until-towline-uninstall", "exposures.towline.dev"}) {
		s.t.Errorf("helm uninstall says:\n%s", out)
	}
	s.awaitGone(&corev1.Pod{}, s.ours(operator))
	s.serves()
	// A proxy that starts afresh needs all of its rights, and the API server's proxy those of the chart.
	s.kubectl("-n", s.cluster.Namespace, "delete", "pod", "operator-api-proxy-0")
	s.serves()

	s.t.Log("reinstall")
	pods, devices := s.proxyPods(), s.deviceIDs()
	check(s.t, s.cluster.Install(s.t.Context(), "apiServerProxyConfig: {mode: true}"))
	s.awaitPolls(3)
	s.exposure(towlinev1.SourceIngress, "shop", onEveryReplica)
	s.serves()
	stillOpen()
	s.checkUntouched(pods)
	s.sharedAddress("shop", ownedBy("this-cluster"))
	if now := s.deviceIDs(); !maps.Equal(now, devices) {
		s.t.Errorf("the devices went from %v to %v", devices, now)
	}
}

func (s uninstallScene) checkRemoval() {
	// This comes only now, as it refuses its callers while there is no operator.
	s.apply(manifests.TailnetEgress("hosts", "to: [{name: "+s.fqdn("database")+"}], ports: [{port: 7000}]"))
	s.awaitCondition(&towlinev1.TailnetEgress{}, "hosts", towlinev1.ConditionReady, true, "2 of 2")
	s.t.Log("the plan, refused")
	mark, err := s.cluster.Mark()
	check(s.t, err)
	s.uninstallFails("no\n", []string{
		"StatefulSet front", "device shop-web (ID", "auth key", "  Tailscale Service svc:shop\n",
		"our owner entry in Tailscale Service svc:joint",
		"Remove from Tailnet shop", "ProxyGroup front", "Ingress shop/joint", "nothing was changed",
	}, "--details")
	s.uninstallFails("no\n", []string{"--details names each of these"})
	s.uninstallFails("", []string{"no install of Towline"}, "--yes", "--namespace=shop")
	writes, err := s.cluster.WritesSince(mark)
	check(s.t, err)
	for _, write := range writes {
		if write.User == cluster.AdminUser {
			s.t.Errorf("a refused uninstall wrote: %s", write)
		}
	}

	s.t.Log("interrupted, and run again without the operator's release or credential")
	s.interruptUninstall("Stopping the proxies")
	s.helm("uninstall", "towline")
	s.uninstallFails("", []string{"no Secret in the cluster holds its credential", "--client-secret-file", "nothing was changed"}, "--yes")
	s.uninstallFails("", []string{"the credential is for tailnet " + s.far.tailnet.Domain()},
		append(s.far.credentialFlags(), "--yes", "--login-server="+s.cluster.LoginServer(s.far.tailnet))...)
	s.kubectl("delete", "--wait=false", "ingress/joint")
	s.uninstall("y\n", []string{
		"Ingress shop/shop is kept", "Gateway shop/portal is kept", "HTTPRoute shop/portal is kept",
		"Ingress shop/joint was already being deleted", "Service shop/db is kept, but its externalName", "Secret tailscale/shop is kept",
	}, append(s.credentialFlags(), "--details")...)
	s.uninstall("", []string{"has no install"}, "--yes")

	unused := slices.DeleteFunc(s.tailnet.Keys(), func(key control.AuthKey) bool { return key.State != control.KeyUnused })
	if services := s.tailnet.Services(); len(services) != 1 || len(unused) > 0 {
		s.t.Errorf("the tailnet keeps %+v and %d unused keys, want only the joint Service", services, len(unused))
	}
	s.sharedAddress("joint", ownedBy("other-cluster"))
	if names := slices.Sorted(maps.Keys(s.deviceIDs())); len(names) != 2 {
		s.t.Errorf("the devices are %q, want the laptop and the database", names)
	}
	if devices, services := s.far.tailnet.Devices(), s.far.tailnet.Services(); len(devices)+len(services) > 0 {
		s.t.Errorf("the further tailnet keeps %+v and %+v", devices, services)
	}
	s.awaitGone(&networkingv1.Ingress{}, "joint")
	s.awaitGone(&corev1.Service{}, "hosts-proxy")
	s.checkReleased()
}

func (s uninstallScene) checkDeadCredentials() {
	s.t.Log("dead credentials, with a pool")
	// The uninstall took any default class with it, and one for the kernel path would rule out the pool.
	const pooled = `proxyConfig: {pool: {replicas: 1}, defaultProxyClass: ""}`
	s.kubectl("delete", "service/db", "service/distant")
	check(s.t, s.cluster.Install(s.t.Context(), pooled, "apiServerProxyConfig: {allowImpersonation: true}"))
	s.apply(group("front", "ingress", 1))
	s.awaitApp(s.url("shop", "/"), "web")
	s.exposure(towlinev1.SourceService, "web", onEveryReplica)
	// What outlives an uninstall must not outlive its value.
	check(s.t, s.cluster.Install(s.t.Context(), pooled))
	s.awaitGone(&rbacv1.ClusterRoleBinding{}, "tailscale-auth-proxy")

	s.tailnet.RevokeCredential(s.cluster.Credential.ClientID)
	s.uninstallFails("", []string{"nothing was changed", "--abandon-tailnet"}, "--yes")
	s.awaitApp(s.url("shop", "/"), "web")
	ids := s.deviceIDs()
	out := s.uninstall("", nil, "--yes", "--abandon-tailnet")
	_, left, _ := strings.Cut(out, "Left in the tailnet")
	if !containsAll(left,
		[]string{"device front-0 (ID " + ids["front-0"] + ")", "device shop-web (ID " + ids["shop-web"] + ")", "Tailscale Service svc:shop"}) {
		s.t.Errorf("the devices are %v, and it says:\n%s", ids, out)
	}
	s.checkReleased()
}

func (s uninstallScene) checkReleased() {
	s.t.Helper()
	site, service, secret := &networkingv1.Ingress{}, &corev1.Service{}, &corev1.Secret{}
	s.get(site, "shop")
	s.get(service, "web")
	s.get(secret, s.ours("shop"))
	finalizers := len(site.Finalizers) + len(service.Finalizers) + len(secret.Finalizers)
	if finalizers+len(site.Status.LoadBalancer.Ingress)+len(service.Status.Conditions) > 0 {
		s.t.Errorf("not released: %+v, %+v and %v", site, service, secret.Finalizers)
	}
	marks := s.kubectl("get", "gateway/portal", "httproute/portal", "--output=jsonpath={..finalizers}{..addresses[*]}{..parents[*]}")
	if marks != "" {
		s.t.Errorf("the Gateway and its route keep %s", marks)
	}
}

// everything names the objects of the operator's namespace and of the cluster's scope, of every kind that an install could leave.
// It fails while discovery still lists a kind that has gone.
func (w *world) everything(ctx context.Context) ([]string, error) {
	listable, err := w.cluster.Kubectl(ctx, "api-resources", "--verbs=list", "--output=name")
	if err != nil {
		return nil, err
	}
	var kinds []string
	for _, kind := range strings.Fields(listable) {
		// The cluster's own parts keep adding to these.
		if name, _, _ := strings.Cut(kind,
			"."); !slices.Contains([]string{"events", "namespaces", "ipaddresses", "componentstatuses", "apiservices"}, name) {
			kinds = append(kinds, kind)
		}
	}
	objects, err := w.cluster.Kubectl(ctx, "get", "-n", w.cluster.Namespace, strings.Join(kinds, ","), "--output=name")
	return strings.Fields(objects), err
}

// awaitOnly waits until the cluster has nothing but what it had, and the extra objects.
func (s *scene) awaitOnly(had []string, extra ...string) {
	s.t.Helper()
	allowed := slices.Concat(had, extra, []string{"serviceaccount/default", "configmap/kube-root-ca.crt"})
	s.eventually(func(ctx context.Context) error {
		all, err := s.everything(ctx)
		if left := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(allowed, name) }); len(left) > 0 {
			return fmt.Errorf("left in the cluster: %q", left)
		}
		return err
	})
}

func (s *scene) credentialFlags() []string {
	credential, file := s.tailnet.AddCredential(control.Credential{}), filepath.Join(s.t.TempDir(), "secret")
	check(s.t, os.WriteFile(file, []byte(credential.Secret+"\r\n"), 0o600))
	return []string{"--client-id=" + credential.ClientID, "--client-secret-file=" + file}
}

// uninstall runs the command, which must succeed and print each text.
func (s *scene) uninstall(answer string, texts []string, flags ...string) string {
	s.t.Helper()
	out, err := s.cluster.Run(s.t.Context(), programs.Towline, answer, append([]string{"uninstall"}, flags...)...)
	if s.t.Log(out); err != nil || !containsAll(out, texts) {
		s.t.Fatalf("want success with %q, got %v", texts, err)
	}
	return out
}

func (s *scene) uninstallFails(answer string, texts []string, flags ...string) {
	s.t.Helper()
	out, err := s.cluster.Run(s.t.Context(), programs.Towline, answer, append([]string{"uninstall"}, flags...)...)
	if err == nil || !containsAll(out+err.Error(), texts) {
		s.t.Fatalf("want failure with %q, got %v and:\n%s", texts, err, out)
	}
}

// interruptUninstall presses Ctrl-C when a line appears.
func (s *scene) interruptUninstall(line string) {
	s.t.Helper()
	cmd := s.typed(s.t.Context(), "uninstall", "--yes")
	out, err := cmd.StdoutPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasSuffix(lines.Text(), line) {
			check(s.t, cmd.Process.Signal(os.Interrupt))
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		s.t.Fatalf("the interrupted command ended with %v", err)
	}
}
