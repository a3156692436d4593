package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"tailscale.com/ipn"
	"tailscale.com/tsnet"
	"tailscale.com/types/logger"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/prometheus"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// shorten takes the waits out of a rule file, and makes its ranges and offsets seconds.
func shorten(rules string) string {
	rules = regexp.MustCompile(`for: \d+[smh]`).ReplaceAllString(rules, "for: 0s")
	rules = regexp.MustCompile(`\[\d+m\]`).ReplaceAllString(rules, "[40s]")
	return regexp.MustCompile(`(offset\s+\d+)m`).ReplaceAllString(rules, "${1}s")
}

// monitored is a scene whose operator and genuine proxy a real Prometheus scrapes.
type monitored struct {
	scene
	prometheus prometheus.Client
	fired      []string
}

// awaitFiring waits until an alert fires with some labels.
func (m *monitored) awaitFiring(alert, labels string) {
	m.T.Helper()
	m.awaitQuery(fmt.Sprintf(`ALERTS{alertstate="firing", alertname=%q, %s}`, alert, labels), true)
	m.fired = append(m.fired, alert)
}

func (m *monitored) awaitQuery(query string, some bool) (samples []prometheus.Sample) {
	m.T.Helper()
	m.Eventually(func(ctx context.Context) (err error) {
		if samples, err = m.prometheus.Query(ctx, query); err == nil && some != (len(samples) > 0) {
			alerts, _ := m.prometheus.Query(ctx, "ALERTS")
			return fmt.Errorf("%s gives %v; the alerts are %v", query, samples, alerts)
		}
		return err
	})
	return samples
}

// It runs alone, since some alerts are about the whole operator, and a cluster has one nameserver.
func TestEveryAlertFiresInARealPrometheus(t *testing.T) {
	home, name := newLoneScene(t, "alerts")
	s, weak := home.connectedTailnet(), name+"-weak"
	file, shipped := shippedAlerts(t)
	operator, proxy := httptest.NewServer(promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{})), freeAddress(t)
	t.Cleanup(operator.Close)
	m := &monitored{scene: s, prometheus: prometheus.New(t, prometheus.Options{Rules: shorten(file), ScrapeConfigs: fmt.Sprintf(
		"- {job_name: towline, scrape_interval: 3s, static_configs: [{targets: [%q, %q]}]}", operator.Listener.Addr(), proxy)})}
	s.lead()

	theWorld.proxies.set(name+"-0", quirk{genuine: true, metricsAt: proxy})
	theWorld.proxies.set(weak+"-0", quirk{certificateExpiry: time.Now().Add(24 * time.Hour)})
	theWorld.proxies.set(weak+"-1", quirk{stopped: true})
	s.Apply(manifests.ProxyClass(name, "metrics: {enable: true}"), manifests.Group(name, "ingress", 1, "tailnet: "+name, "proxyClass: "+name),
		manifests.Group(weak, "ingress", 2, "tailnet: "+name), manifests.Group(name+"-out", "egress", 1, "tailnet: "+name),
		readyEndpoint("web"), manifests.AppService("web", exposed, manifests.On(name)),
		manifests.Ingress("closed", manifests.ToService("web"), manifests.On(weak), names.AnnotationAllow+": example.com"),
		manifests.Ingress("weak", manifests.ToService("web"), manifests.On(weak)),
		manifests.AppService("taken", exposed, manifests.On(name+"x")), manifests.AppService("typo", `tailscale.com/expose: "True"`),
		gatewayOn(name), httpRoute("sound", name, "web"), httpRoute("typo", name, "wbe"), httpRoute("login", name, "web", unknownFilter),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: TCPRoute, metadata: {name: typo},
  spec: {parentRefs: [{name: `+name+`}], rules: [{backendRefs: [{name: wbe, port: 7}]}]}}`,
		custom("DNSConfig", "dns", "{nameserver: {}}"), egressOn(name+"-out", "db."+clusterDNSZone))
	s.Get(&appsv1.StatefulSet{}, ours(weak))
	s.SetAnnotation(&appsv1.StatefulSet{}, ours(weak), workload.AnnotationUpgrading, "2020-01-01T00:00:00Z")
	s.callRefusedRoutes(name)

	m.awaitFiring("TowlineExposureNotReady", `source_name="closed", severity="critical"`)
	m.awaitFiring("TowlineExposureNotReady", `source_name="taken"`)
	m.awaitFiring("TowlineObjectRefused", `source_name="typo", reason="UnrecognizedAnnotationValue"`)
	m.awaitFiring("TowlineExposurePartlyFailing", `source_kind="Gateway", reason="RoutesRefused"`)
	m.awaitFiring("TowlineExposureDegraded", `source_name="weak"`)
	m.awaitFiring("TowlineCertificateExpiring", `source_name="weak"`)
	m.awaitFiring("TowlineHTTPErrors", `source_kind="Gateway"`)
	m.awaitFiring("TowlineConnectionsFailing", `source_kind="Gateway"`)
	m.awaitFiring("TowlineUpgradeStopped", "")
	m.awaitFiring("TowlineClusterDNSFailing", "")
	m.checkDescription("InvalidAccessRule. kubectl describe")
	s.checkStubServer()
	s.SetAnnotation(&appsv1.StatefulSet{}, ours(weak), workload.AnnotationUpgrading, "")
	m.awaitQuery(`ALERTS{alertname=~"TowlineOperatorDown|TowlineUpgradeStopped|TowlineClusterDNSFailing"} or ALERTS{source_name="web"}`, false)

	s.tailnet.Inject(control.Fault{When: func(c control.Call) bool { return c.ClientID != "" }, Status: http.StatusInternalServerError})
	m.awaitFiring("TowlineControlPlaneFailing", "")
	operator.Close()
	m.awaitFiring("TowlineOperatorDown", "")
	s.Remove(&tsv1.DNSConfig{}, "dns")

	checkCovered(t, shipped, m.fired)
	for _, alert := range slices.Sorted(maps.Keys(shipped)) {
		m.checkNames(alert, shipped[alert])
	}
}

// freeAddress is on a loopback address of its own, where nothing else will take the port.
func freeAddress(t *testing.T) string {
	listener := must.Get(net.Listen("tcp", fmt.Sprintf("127.77.%d.%d:0", rand.N(256), 1+rand.N(254))))
	must.Succeed(t, listener.Close())
	return listener.Addr().String()
}

// lead stands in for the operator's election, which is off here: it is the same library's, for a lease of the same name.
func (s scene) lead() {
	s.T.Helper()
	mgr := must.Get(manager.New(theWorld.api.Config, manager.Options{
		LeaderElection: true, LeaderElectionID: names.Lease, LeaderElectionNamespace: s.Namespace,
		LeaseDuration: new(2 * time.Hour), RenewDeadline: new(time.Hour), Metrics: metricsserver.Options{BindAddress: "0"},
	}))
	s.T.Cleanup(background.Start(func(ctx context.Context) { _ = mgr.Start(ctx) })) // If it fails, an alert fires too soon.
}

// callRefusedRoutes has a device of the tailnet call a Gateway's refused routes until the test ends.
func (s scene) callRefusedRoutes(gateway string) {
	t := s.T
	t.Helper()
	// The process's first proxy sets the library's knobs, which another device must not be reading then.
	address := s.Exposure(towlinev1.SourceGateway, gateway, (*towlinev1.Exposure).Ready).Status.Addresses[0]
	device := &tsnet.Server{Dir: t.TempDir(), Hostname: "caller", ControlURL: s.tailnet.URL(), UserLogf: logger.Discard,
		AuthKey: must.Get(s.tailnet.CreateKey(control.KeySpec{})).Secret}
	t.Cleanup(func() { must.Succeed(t, device.Close()) })
	must.Get(device.Up(t.Context()))
	must.Get(must.Get(device.LocalClient()).EditPrefs(t.Context(), &ipn.MaskedPrefs{Prefs: ipn.Prefs{RouteAll: true}, RouteAllSet: true}))

	// The device's own Dial would leave the tailnet while it has no route.
	dial := func(ctx context.Context, _, to string) (net.Conn, error) {
		return device.Sys().Dialer.Get().NetstackDialTCP(ctx, netip.MustParseAddrPort(to))
	}
	caller := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	get := func(ctx context.Context, path string) (string, error) {
		resp, err := caller.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)))
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(resp.Body)
		return resp.Status + ": " + string(body), errors.Join(err, resp.Body.Close())
	}
	for path, cause := range map[string]string{"/typo": "the route has no valid backend", "/login": "the route is refused as written"} {
		s.Eventually(func(ctx context.Context) error {
			if answer, err := get(ctx, path); !strings.HasPrefix(answer, "500 Internal Server Error: "+cause) {
				return errors.Join(fmt.Errorf("%s answers %q", path, answer), err)
			}
			return nil
		})
	}
	t.Cleanup(background.Start(func(ctx context.Context) {
		for pace := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-pace {
			_, _ = get(ctx, "/login") // Prometheus sees what came of them.
			_, _ = get(ctx, ":7/")
		}
	}))
}

// checkDescription waits until an alert's annotations have a text, and fails if one could not be filled in.
func (m *monitored) checkDescription(text string) {
	m.T.Helper()
	m.Eventually(func(ctx context.Context) error {
		resp, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, m.prometheus.URL+"/api/v1/alerts", nil)))
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		if alerts := string(body); !strings.Contains(alerts, text) || strings.Contains(alerts, "error expanding") {
			err = fmt.Errorf("want %q in %s", text, alerts)
		}
		return errors.Join(err, resp.Body.Close())
	})
}

var (
	// In an expression without its groupings, a word with an underscore is a metric unless it is a function.
	groupings = regexp.MustCompile(`(?:by|on)\s+\(([^)]*)\)`)
	selectors = regexp.MustCompile(`(\w+_\w+)(\(|\{[^}]*\})?`)
	matchers  = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
)

// checkNames covers the branches that did not decide: each selector must have had samples, and each label a value.
func (m *monitored) checkNames(alert, expression string) {
	m.T.Helper()
	grouped, seen := []string{}, map[string]string{}
	for _, grouping := range groupings.FindAllStringSubmatch(expression, -1) {
		grouped = append(grouped, strings.Fields(strings.ReplaceAll(grouping[1], ",", " "))...)
	}
	for _, selector := range selectors.FindAllStringSubmatch(groupings.ReplaceAllString(expression, ""), -1) {
		if selector[2] == "(" {
			continue
		}
		m.awaitQuery("last_over_time("+selector[0]+"[1h])", true)
		labels := map[string]string{}
		for _, sample := range m.awaitQuery("last_over_time("+selector[1]+"[1h])", true) {
			maps.Copy(labels, sample.Labels)
		}
		for _, matcher := range matchers.FindAllStringSubmatch(selector[2], -1) {
			if labels[matcher[1]] == "" {
				m.T.Errorf("%s selects by %s, which %s lacks", alert, matcher[1], selector[1])
			}
		}
		maps.Copy(seen, labels)
	}
	for _, label := range grouped {
		if seen[label] == "" {
			m.T.Errorf("%s groups by %s, which none of its metrics has", alert, label)
		}
	}
}

// checkStubServer has a DNSConfig say that the cluster's DNS lacks its stub server, until it has that.
func (s scene) checkStubServer() {
	s.T.Helper()
	config, deployment, name := &tsv1.DNSConfig{}, &appsv1.Deployment{}, "db."+clusterDNSZone
	s.Get(deployment, ours("nameserver"))
	s.reportStatus(deployment, `{"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}`)
	s.AwaitCondition(config, "dns", tsv1.ConditionNameserverReady, true)
	s.AwaitCondition(config, "dns", tsv1.ConditionClusterDNSReady, false, tsv1.ReasonStubServerMissing, name,
		"make "+config.Status.Nameserver.IP+" the stub server for "+clusterDNSZone)
	s.AwaitEvent(config, "dns", "Warning "+tsv1.ReasonStubServerMissing)

	path := &corev1.Service{}
	egress := s.Exposure(towlinev1.SourceService, "db", func(e *towlinev1.Exposure) bool { return e.Status.ClusterName != "" })
	service, _, _ := strings.Cut(egress.Status.ClusterName, ".")
	s.Get(path, ours(service))
	clusterDNS.Set(s.Namespace, name, netip.MustParseAddr(path.Spec.ClusterIP))
	s.T.Cleanup(func() { clusterDNS.Set(s.Namespace, name, netip.Addr{}) })
	s.AwaitCondition(config, "dns", tsv1.ConditionClusterDNSReady, true, tsv1.ReasonStubServerFound)
}
