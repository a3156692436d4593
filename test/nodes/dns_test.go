package nodes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
)

var (
	documentedStub = regexp.MustCompile(`(?ms)^` + regexp.QuoteMeta(lab.Domain) + `:53 \{$.*?^\}$`)
	exampleAddress = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)
)

func (w world) checkClusterDNS() {
	laptop := "http://" + fqdn("laptop") + ":8080"
	if _, err := w.curl(w.T.Context(), laptop); err == nil {
		w.T.Fatal("the name resolves without a stub server")
	}
	w.addStub(lab.Domain)
	w.awaitPaths([]path{
		{name: "the target of egress", request: w.fromPod(laptop, laptopGreeting)},
		{name: "an Ingress, with its certificate", request: w.fromPod("https://"+fqdn("site"), appAnswer)},
	})
}

// addStub adds the server block of docs/guides/cluster-dns.md to the Corefile.
func (w world) addStub(domain string) {
	root, err := programs.Checkout()
	check(w.T, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "guides", "cluster-dns.md"))
	check(w.T, err)
	stub := documentedStub.FindString(string(page))
	if stub == "" {
		w.T.Fatalf("docs/guides/cluster-dns.md has no block for %s", lab.Domain)
	}
	config, corefile := &tsv1.DNSConfig{}, &corev1.ConfigMap{}
	w.AwaitCondition(config, "dns", tsv1.ConditionNameserverReady, true)
	w.Get(corefile, "kube-system/coredns")
	stub = strings.Replace(stub, lab.Domain, domain, 1)
	corefile.Data["Corefile"] += fmt.Sprintln(exampleAddress.ReplaceAllString(stub, config.Status.Nameserver.IP))
	check(w.T, w.Client.Update(w.T.Context(), corefile))
	// CoreDNS would reload by itself, but only within two minutes.
	w.kubectl("rollout", "restart", "--namespace=kube-system", "deployment/coredns")
}
