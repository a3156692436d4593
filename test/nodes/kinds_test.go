package nodes_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/internal/manifests"
)

// webApp is a backend that itself loses no request in a drain.
const webApp = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: lab-app
          args: [-name, web]
          readinessProbe: {periodSeconds: 2, timeoutSeconds: 10, httpGet: {path: /readyz, port: 8080}}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`

const gateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: portal, annotations: {tailscale.com/hostname: portal, tailscale.com/proxy-group: in}}
spec: {gatewayClassName: tailscale, listeners: [{name: https, protocol: HTTPS, port: 443}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: portal}
spec: {parentRefs: [{name: portal}], rules: [{backendRefs: [{name: web, port: 80}]}]}`

const (
	everyKindValues = `{operatorConfig: {replicas: 2}, proxyConfig: {pool: {replicas: 1}}, apiServerProxyConfig: {mode: "true"}}`
	// ownPod keeps an object out of the pool.
	ownPod = "tailscale.com/proxy-class: own-pod"
)

func custom(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

// egressToLaptop is a Service for port 8080 of the laptop.
func egressToLaptop(name string, annotations ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: ExternalName, externalName: placeholder, ports: [{name: http, port: 8080}]}}`,
		name, strings.Join(append(annotations, "tailscale.com/tailnet-fqdn: "+fqdn("laptop")), ", "))
}

// applyCommonKinds makes the app, two groups and a standalone proxy, all of which Tailscale's operator serves too.
func (w world) applyCommonKinds() {
	w.Apply(webApp, manifests.AppService("web"), manifests.ProxyClass("own-pod", ""),
		manifests.Group("in", "ingress", 2), manifests.Group("out", "egress", 2),
		manifests.Ingress("group-site", manifests.ToService("web"), manifests.On("in")),
		manifests.TailnetService("group-service", manifests.ToApp("web"), manifests.On("in")),
		manifests.TailnetService("alone", manifests.ToApp("web"), ownPod),
		egressToLaptop("group-egress", manifests.On("out")))
}

// commonPaths are those of applyCommonKinds. Egress starts from the given node.
func (w world) commonPaths(node string) []path {
	return []path{
		{"Ingress on a group", true, w.toApp("https://" + fqdn("group-site"))},
		{"Service on a group", true, w.toApp("http://" + fqdn("group-service"))},
		{"egress on a group", true, w.throughGroup(node, "group-egress")},
		{"standalone Service", false, w.toApp("http://" + fqdn("alone"))},
	}
}

func (w world) pooledPath() path {
	return path{"Service in the pool", false, w.toApp("http://" + fqdn("pooled"))}
}

func (w world) installEveryKind() {
	ctx := w.T.Context()
	recorder, err := programs.Recorder.Path(ctx)
	check(w.T, err)
	repository, tag, _ := strings.Cut(render.RecorderImage, ":")
	check(w.T, w.cluster.AddImage(ctx, repository, node.Image{Program: recorder, Files: map[string]string{"/tsrecorder": recorder}}, tag))
	// test/e2e has the current release.
	check(w.T, gatewayapi.InstallFrom(ctx, w.cluster, gatewayapi.Previous, gatewayapi.Standard, "gatewayclasses", "gateways", "httproutes"))
	check(w.T, w.cluster.Install(ctx, everyKindValues))
	w.note("the operator runs")

	w.applyCommonKinds()
	w.Apply(gateway, manifests.TailnetService("pooled", manifests.ToApp("web")),
		manifests.Ingress("site", manifests.ToService("web"), `tailscale.com/experimental-forward-cluster-traffic-via-ingress: "true"`),
		egressToLaptop("alone-egress"),
		custom("Connector", "router", "subnetRouter: {advertiseRoutes: ["+w.appAddress()+"/32]}"),
		custom("DNSConfig", "dns", "nameserver: {replicas: 2}"),
		custom("Recorder", "tape", "enableUI: true"),
		custom("PeerRelay", "relay", "replicas: 1"))

	// The lab has no cloud to give the relay a load balancer.
	relay := &corev1.Service{}
	w.Get(relay, ours("peerrelay-relay-0"))
	address := fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, w.cluster.Network.Nodes[0].Addresses[0])
	check(w.T, w.Client.Status().Patch(ctx, relay, client.RawPatch(types.MergePatchType, address)))
	w.awaitEveryKind()
	w.AwaitCondition(&tsv1.Recorder{}, "tape", tsv1.ConditionRecorderReady, true)
	// Its recordings are in its Pod, which therefore rightly stops a drain.
	w.Remove(&tsv1.Recorder{}, "tape")
	w.AwaitGone(&corev1.Pod{}, ours("tape-0"))
	w.note("every kind serves")
}

func (w world) appAddress() string {
	web := &corev1.Service{}
	w.Get(web, "web")
	return web.Spec.ClusterIP
}

// awaitEveryKind waits until all that installEveryKind leaves serves, and says so.
func (w world) awaitEveryKind() {
	w.T.Helper()
	w.awaitPods()
	w.awaitGroups()
	w.AwaitCondition(&tsv1.Connector{}, "router", tsv1.ConditionConnectorReady, true)
	w.AwaitCondition(&tsv1.DNSConfig{}, "dns", tsv1.ConditionNameserverReady, true)
	w.AwaitCondition(&tsv1.PeerRelay{}, "relay", tsv1.ConditionPeerRelayReady, true)
	w.awaitPaths(append(w.commonPaths("node-1"), w.pooledPath(),
		path{name: "Gateway on a group", request: w.toApp("https://" + fqdn("portal"))},
		path{name: "standalone Ingress", request: w.toApp("https://" + fqdn("site"))},
		path{name: "Connector", request: w.toApp("http://" + w.appAddress())},
		path{name: "API server proxy", request: w.get(w.laptop.DialContext, "https://"+fqdn("tailscale-operator")+"/version", "gitVersion")},
		path{name: "egress on a group, from a Pod", request: w.fromPod("http://group-egress:8080", laptopGreeting)},
		path{name: "standalone egress", request: w.fromPod("http://alone-egress:8080", laptopGreeting)},
	))
}

// awaitGroups waits until both replicas of each group serve.
func (w world) awaitGroups() {
	w.T.Helper()
	w.AwaitCondition(&tsv1.ProxyGroup{}, "in", tsv1.ConditionProxyGroupReady, true)
	w.AwaitCondition(&tsv1.ProxyGroup{}, "out", tsv1.ConditionProxyGroupReady, true)
	w.AwaitCondition(&corev1.Service{}, "group-service", tsv1.ConditionIngressSvcConfigured, true, "2/2")
}

// checkContainers shows that what serves runs in containerd.
func (w world) checkContainers() {
	for _, pod := range w.awaitPods() {
		for _, status := range pod.Status.ContainerStatuses {
			if !strings.HasPrefix(status.ContainerID, "containerd://") {
				w.T.Errorf("%s runs as %s", pod.Name, status.ContainerID)
			}
		}
	}
}
