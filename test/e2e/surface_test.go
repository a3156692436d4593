package e2e_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/compat"
)

// TestSurface brings out each condition, event, finalizer and metric that
// users of Tailscale's operator know. It has a world of its own, as it counts
// objects and runs the one nameserver.
func TestSurface(t *testing.T) {
	t.Parallel()
	surface, err := compat.ReadSurface()
	check(t, err)
	s := newWorld(t, worldOptions{}).scene(t, "gallery")
	check(t, s.tailnet.DefineTags("tag:no-https"))
	s.tailnet.SetHTTPS("tag:no-https", false)
	for _, name := range []string{"svc:foreign-1", "svc:foreign-2", "svc:foreign-3"} {
		_, err := s.tailnet.PutService(control.ServiceSpec{Name: name, Ports: []string{"tcp:443"}})
		check(t, err)
	}
	seen := s.watchSigns()
	gallery, err := os.ReadFile("../compat/testdata/gallery.yaml")
	check(t, err)
	s.apply(appPods("app", 1))
	for document := range strings.SplitSeq(strings.NewReplacer("CLIENT_ID", s.cluster.Credential.ClientID, "CLIENT_SECRET", s.cluster.Credential.Secret,
		"LOGIN_URL", s.cluster.LoginServer(s.tailnet), "LAPTOP_IP", s.laptop.IPv4.String()).Replace(string(gallery)), "\n---\n") {
		s.create(document)
	}

	// The rest shows only when something changes.
	s.awaitSigns(seen, "condition DNSConfig NameserverReady False NameserverCreationFailed", "condition PeerRelay PeerRelayReady False EndpointsPending")
	s.remove(&corev1.ServiceAccount{}, s.ours("nameserver"))
	s.playLoadBalancer("peerrelay-relay-0", `{"ip": "203.0.113.1"}`)
	s.awaitSigns(seen, "condition Service TailscaleEgressSvcReady True ReadyToRouteTraffic")
	s.patch(&tsv1.ProxyGroup{}, "out", `{"spec": {"replicas": 2}}`)
	s.awaitSigns(seen, "condition Service TailscaleEgressSvcReady True PartiallyReadyToRouteTraffic", "condition Pod tailscale.com/egress-services True",
		"condition ProxyGroup ProxyGroupAvailable True ProxyGroupCreating")
	s.patch(&tsv1.ProxyGroup{}, "out", `{"spec": {"replicas": 0}}`)
	s.awaitSigns(seen, "condition ProxyGroup KubeAPIServerProxyConfigured True KubeAPIServerProxyConfigured")
	s.patch(&tsv1.ProxyGroup{}, "api", `{"spec": {"kubeAPIServer": {"hostname": "foreign-3"}}}`)

	standalone := s.exposure(towlinev1.SourceService, "app", onEveryReplica).Spec.Fleet
	seen.sources = []metricsSource{s.operatorMetrics, s.fleetMetrics("api"), s.fleetMetrics(standalone)}
	s.awaitSigns(seen, surface.Signs.Shown...)
	for _, sign := range surface.Signs.Differ {
		if seen.has(sign) {
			t.Errorf("%s is listed as a difference, but was seen", sign)
		}
	}
}

// create makes an object, by default in the scene's namespace.
func (s *scene) create(manifest string) {
	s.t.Helper()
	obj := &unstructured.Unstructured{}
	check(s.t, yaml.Unmarshal([]byte(manifest), obj))
	if obj.GetNamespace() == "" {
		obj.SetNamespace(s.key(obj, obj.GetName()).Namespace)
	}
	check(s.t, s.cluster.Client.Create(s.t.Context(), obj))
}

// signs is everything that a cluster has shown so far, however briefly.
type signs struct {
	seen    sync.Map
	sources []metricsSource
}

func (s *signs) add(words ...any) { s.seen.Store(strings.TrimSpace(fmt.Sprintln(words...)), true) }

func (s *signs) has(sign string) bool {
	_, ok := s.seen.Load(sign)
	return ok
}

func (s *scene) watchSigns() *signs {
	seen := &signs{}
	api, err := dynamic.NewForConfig(s.cluster.RESTConfig)
	check(s.t, err)
	informers := dynamicinformer.NewDynamicSharedInformerFactory(api, 0)
	for version, resources := range map[schema.GroupVersion][]string{
		corev1.SchemeGroupVersion:                   {"services", "pods", "events"},
		{Group: "networking.k8s.io", Version: "v1"}: {"ingresses"},
		tsv1.GroupVersion:                           {"proxygroups", "proxyclasses", "connectors", "dnsconfigs", "recorders", "tailnets", "peerrelays"},
	} {
		for _, resource := range resources {
			_, err := informers.ForResource(version.WithResource(resource)).Informer().AddEventHandler(
				toolscache.ResourceEventHandlerFuncs{AddFunc: seen.read, UpdateFunc: func(_, obj any) { seen.read(obj) }})
			check(s.t, err)
		}
	}
	informers.Start(s.t.Context().Done())
	informers.WaitForCacheSync(s.t.Context().Done())
	return seen
}

// hashedReason is what follows the fixed part of TailscaleEgressSvcConfigured's reasons.
var hashedReason = regexp.MustCompile(`:ProxyGroup:[^:]+:Config:[0-9a-f]{64}$`)

func (s *signs) read(item any) {
	obj := item.(*unstructured.Unstructured)
	text := func(from map[string]any, path ...string) string {
		value, _, _ := unstructured.NestedString(from, path...)
		return value
	}
	if text(obj.Object, "source", "component") == "tailscale-operator" {
		s.add("event", text(obj.Object, "involvedObject", "kind"), text(obj.Object, "type"), text(obj.Object, "reason"))
	}
	for _, finalizer := range obj.GetFinalizers() {
		s.add("finalizer", obj.GetKind(), finalizer)
	}
	conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	for _, item := range conditions {
		c := item.(map[string]any)
		s.add("condition", obj.GetKind(), text(c, "type"), text(c, "status"), hashedReason.ReplaceAllString(text(c, "reason"), ""))
	}
}

// sample also matches the declaration of a counter, which has no series until something is counted.
var sample = regexp.MustCompile(`(?m)^(?:# TYPE )?(\w+)(?:\{.*\})? (counter|[-+.e\d]+)$`)

// scrape counts a gauge of objects only once it is above zero.
func (s *signs) scrape(ctx context.Context) {
	for _, from := range s.sources {
		text, _ := from(ctx) // What is missing is reported by name.
		for _, match := range sample.FindAllStringSubmatch(text, -1) {
			if name := match[1]; match[2] != "0" || !strings.HasSuffix(name, "_resources") && !strings.HasSuffix(name, "_proxies") {
				s.add("metric", name)
			}
		}
	}
}

func (s *scene) awaitSigns(seen *signs, want ...string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		seen.scrape(ctx)
		if missing := slices.DeleteFunc(slices.Clone(want), seen.has); len(missing) > 0 {
			return fmt.Errorf("not seen:\n%s", strings.Join(missing, "\n"))
		}
		return nil
	})
}
