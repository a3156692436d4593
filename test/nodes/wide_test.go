package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/prometheus"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

const scrapePolicy = `{
  "tagOwners": {"tag:k8s-operator": [], "tag:server": [],
    "tag:k8s": ["tag:k8s-operator"], "tag:monitoring": ["tag:k8s-operator"], "tag:shop": ["tag:k8s-operator"]},
  "grants": [{"src": ["tag:monitoring", "tag:shop"], "dst": ["tag:server"], "ip": ["9100"]}]
}`

// scrapeConfig is that of docs/guides/tailnet-egress.md, with shorter intervals.
const scrapeConfig = `
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus}
data:
  prometheus.yaml: |
    global: {scrape_interval: 5s}
    scrape_configs:
      - job_name: hosts
        dns_sd_configs:
          - {names: [_metrics._tcp.hosts.monitoring.svc.cluster.local], refresh_interval: 2s}`

// TestTailnetEgressByTag_Slow has Prometheus scrape 30 machines through the example's object.
func TestTailnetEgressByTag_Slow(t *testing.T) {
	onBothPlanes(t, scrapePolicy, func(w wideWorld) {
		t, shop := w.T, w.inNamespace("shop")
		w = w.inNamespace("monitoring")
		image := node.Image{Program: must.Get(programs.Prometheus.Path(t.Context())), User: 65534}
		check(t, w.cluster.AddImage(t.Context(), "prometheus", image, "latest"))
		example := must.Get(os.ReadFile(filepath.Join(must.Get(programs.Checkout()), "examples", "tailnet-egress", "hosts.yaml")))
		w.Apply(string(example), scrapeConfig, custom("DNSConfig", "dns", "nameserver: {}"), restrictedPod("prometheus", "prometheus",
			"volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]",
			"image: prometheus, imagePullPolicy: Never, args: [--config.file=/config/prometheus.yaml, --storage.tsdb.path=/data], "+
				"volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]", "image: lab-app"))
		shop.Apply(restrictedPod("app", "prometheus", "", "image: lab-app"))
		w.addStub(w.domain)

		machines := map[string]*lab.Client{}
		w.addServers(machines, 0, 30)
		w.AwaitCondition(&towlinev1.TailnetEgress{}, "hosts", towlinev1.ConditionReady, true, "2 of 2")
		w.awaitScraped(machines)
		t.Log(w.kubectl("get", "tailnetegress", "--namespace=monitoring"))
		for _, name := range []string{"server-27", "server-28", "server-29"} {
			check(t, w.retire(machines[name], name))
			delete(machines, name)
		}
		w.addServers(machines, 30, 33)
		w.note("three machines have gone, and three have come")
		w.awaitScraped(machines)

		w.checkTwoCallers(shop)
		w.checkWideRollout()
		w.awaitScraped(machines)
		w.checkWideDeletion(shop)
	})
}

// addServers joins tagged machines whose metrics have their name, and tell the caller its address.
func (w wideWorld) addServers(machines map[string]*lab.Client, from, to int) {
	var joining errgroup.Group
	joining.SetLimit(4)
	joined := make([]*lab.Client, to)
	name := func(i int) string { return fmt.Sprintf("server-%02d", i) }
	for i := from; i < to; i++ {
		joining.Go(func() (err error) {
			joined[i], err = w.join(w.T.Context(), lab.ClientOptions{Hostname: name(i), Tags: []string{"tag:server"}})
			return err
		})
	}
	check(w.T, joining.Wait())
	for i := from; i < to; i++ {
		machines[name(i)] = joined[i]
		listener := must.Get(joined[i].Listen("tcp", ":9100"))
		server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			caller, _, _ := net.SplitHostPort(r.RemoteAddr)
			fmt.Fprintf(out, "# caller %s \nmachine_info{machine=%q} 1\n", caller, name(i))
		})}
		w.T.Cleanup(func() { _ = server.Close() })
		go func() { _ = server.Serve(listener) }() // ends only by Close
	}
}

// awaitScraped waits until Prometheus has exactly the machines as targets, and each has answered as itself.
func (w wideWorld) awaitScraped(machines map[string]*lab.Client) {
	w.T.Helper()
	want := slices.Sorted(maps.Keys(machines))
	w.Eventually(func(ctx context.Context) error {
		pods, err := w.pods(ctx, client.InNamespace(w.Namespace), client.MatchingLabels{"pod": "prometheus"})
		if err != nil || len(pods) != 1 || pods[0].Status.PodIP == "" {
			return errors.Join(errors.New("the Pod of Prometheus has no address"), err)
		}
		server := prometheus.Client{URL: "http://" + pods[0].Status.PodIP + ":9090", HTTP: &http.Client{
			Transport: &http.Transport{DialContext: w.cluster.Node(pods[0].Spec.NodeName).DialContext, DisableKeepAlives: true},
		}}
		samples, err := server.Query(ctx, "machine_info or up == 0")
		var got []string
		for _, sample := range samples {
			name, _, _ := strings.Cut(sample.Labels["instance"], ".")
			if name != sample.Labels["machine"] {
				name += " answered as " + sample.Labels["machine"]
			}
			got = append(got, name)
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			time.Sleep(time.Second)
			return fmt.Errorf("the scrapes give %q, want %q", got, want)
		}
		return err
	})
	w.note(fmt.Sprintf("Prometheus scrapes %d machines", len(want)))
}

// curlIn runs curl in a container of a Deployment of the namespace.
func (w wideWorld) curlIn(ctx context.Context, deployment, container string, args ...string) (string, error) {
	return w.cluster.Kubectl(ctx, append([]string{"exec", "--namespace=" + w.Namespace, "deployment/" + deployment, "--container=" + container,
		"--", "curl", "--fail", "--silent", "--show-error", "--max-time", "15"}, args...)...)
}

// checkTwoCallers has another namespace refused at every door, and then let in as itself.
func (w wideWorld) checkTwoCallers(shop wideWorld) {
	own := "http://server-00." + w.domain + ":9100"
	w.awaitSeenAsItsObject("prometheus", "c1", own)
	shop.awaitPods()
	for _, args := range [][]string{
		{own}, {"http://server-00.hosts.monitoring.svc:9100"}, {"--proxy", "socks5h://hosts-proxy.monitoring:1080", own},
	} {
		if body, err := shop.curlIn(w.T.Context(), "app", "c0", args...); err == nil || strings.Contains(err.Error(), "resolve") {
			w.T.Errorf("another namespace gets %q and %v from %q", body, err, args)
		}
	}
	w.note("another namespace is refused")
	shop.Apply(manifests.TailnetEgress("hosts", "tags: ['tag:shop'], to: [{name: server-00."+w.domain+"}], ports: [{port: 9100}]"))
	shop.AwaitCondition(&towlinev1.TailnetEgress{}, "hosts", towlinev1.ConditionReady, true, "2 of 2")
	shop.awaitSeenAsItsObject("app", "c0", own)
	w.awaitSeenAsItsObject("prometheus", "c1", own)
	w.note("two namespaces use one name as two callers")
}

func (w wideWorld) awaitSeenAsItsObject(deployment, container, url string) {
	w.T.Helper()
	var body string
	w.Eventually(func(ctx context.Context) (err error) {
		if body, err = w.curlIn(ctx, deployment, container, url); err != nil {
			time.Sleep(time.Second) // each try starts several processes
		}
		return err
	})
	e := w.Exposure(towlinev1.SourceTailnetEgress, "hosts", (*towlinev1.Exposure).Ready)
	isCaller := func(d towlinev1.DeviceStatus) bool { return slices.Contains(d.Addresses, strings.Fields(body)[2]) }
	if !slices.ContainsFunc(e.Status.Devices, isCaller) {
		w.T.Errorf("%s gets %q, but its devices are %v", w.Namespace, body, e.Status.Devices)
	}
}

// checkWideRollout has a new Pod make five connections a second by name, and five through the proxy.
func (w wideWorld) checkWideRollout() {
	const curl = `image: lab-app, command: [curl, --silent, --rate, 5/s, --max-time, "60", --header, "Connection: close", --output, /dev/null, ` +
		`--write-out, '%{stderr}%{http_code} %{errormsg}\n', `
	w.Apply(restrictedPod("load", "prometheus", "", curl+`"http://server-01.hosts:9100/[1-99999]"]`,
		curl+`--proxy, "socks5h://hosts-proxy:1080", "http://server-02.`+w.domain+`:9100/[1-99999]"]`))
	w.awaitPods()
	te := &towlinev1.TailnetEgress{}
	w.AwaitObject(te, "hosts", func() bool { return te.Status.Pods == 2 })
	w.kubectl("rollout", "restart", "--namespace="+lab.Namespace, "statefulset/"+names.EgressPool)
	w.kubectl("rollout", "status", "--namespace="+lab.Namespace, "statefulset/"+names.EgressPool)
	for _, container := range []string{"c0", "c1"} {
		log := w.kubectl("logs", "--namespace="+w.Namespace, "deployment/load", "--container="+container)
		// A slow kubelet may report the Pod's address too late for its very first connections.
		results := strings.Split(strings.TrimSpace(log[max(0, strings.Index(log, "200")):]), "\n")
		failed := slices.DeleteFunc(slices.Clone(results), func(line string) bool { return strings.HasPrefix(line, "200") })
		if w.note(fmt.Sprintf("%d of %d connections failed in the rollout", len(failed), len(results))); len(failed) > 0 || len(results) < 20 {
			w.T.Errorf("%s: %q", container, failed)
		}
	}
}

func (w wideWorld) checkWideDeletion(shop wideWorld) {
	w.kubectl("delete", "dnsconfig", "dns")
	for _, each := range []wideWorld{w, shop} {
		each.Remove(&towlinev1.TailnetEgress{}, "hosts")
		each.AwaitGone(&corev1.Service{}, "hosts")
		each.AwaitGone(&corev1.Service{}, "hosts-proxy")
	}
	w.Eventually(func(ctx context.Context) error {
		left, err := w.cluster.Inventory(ctx, w.lab.Tailnet)
		for hostname := range w.devices() {
			if strings.Contains(hostname, "egress") {
				left = append(left, "device "+hostname)
			}
		}
		if left = slices.DeleteFunc(left, isOfTheInstall); len(left) > 0 {
			return fmt.Errorf("left behind: %q", left)
		}
		return err
	})
	if left := w.kubectl("get", "endpointslices", "--all-namespaces", "--selector=tailscale.com/managed", "--output=name"); left != "" {
		w.T.Errorf("left behind: %s", left)
	}
	w.note("nothing is left")
}

// isOfTheInstall picks what an install on Headscale has from its start.
func isOfTheInstall(item string) bool { return item == "ConfigMap headscale-records" }
