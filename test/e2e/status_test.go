package e2e_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab/programs"
)

func TestStatus_Slow(t *testing.T) {
	const name = "listed"
	s := newScene(t, name)
	s.apply(group(name, "ingress", 2), backend("web"), viewerBinding,
		ingress("listed-site", toService("web"), on(name)),
		appService("empty", `tailscale.com/expose: "true"`, on(name)),
		appService("refused", `tailscale.com/expose: "true"`, `tailscale.com/tags: "\e[2Jtag"`),
		appService("typo", `tailscale.com/expose: "True"`),
		`{apiVersion: v1, kind: Service, metadata: {name: away, annotations: {tailscale.com/tailnet-ip: 100.64.9.9, tailscale.com/proxy-group: listed-none}},
		  spec: {type: ExternalName, externalName: placeholder, ports: [{port: 80}]}}`,
		`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: listed-idle}, spec: {replicas: 0, exitNode: true}}`)
	s.exposure(towlinev1.SourceIngress, "listed-site", func(e *towlinev1.Exposure) bool {
		return onEveryReplica(e) && e.Status.CertificateExpiry != nil
	})

	t.Run("table", func(t *testing.T) {
		out := s.in(t).awaitPrinted("status -n listed", 0,
			`^NAME +STATE +ADDRESS +SERVING +CERTIFICATE +PROBLEM$`,
			`^ingress/listed-site +Serving +`+s.fqdn("listed-site")+` +2/2 +\w+ left +-$`,
			`^service/empty +Failing .* 0/2 +- +NoReadyBackend: Service "empty"`,
			`^service/refused +Failing +- +- +- +INVALIDSERVICE: .*tailscale.com/tags`,
			`^service/typo +Ignored .*exactly "true"`,
			`^service/away +Failing +to 100.64.9.9 .*ProxyGroupNotFound`,
			`^connector/listed-idle .* 0/0 `)
		if strings.Contains(out, "\x1b") || strings.Contains(out, "service/web") {
			t.Errorf("the table has an escape, or a Service that is not exposed: %q", out)
		}
	})
	t.Run("views", func(t *testing.T) {
		s := s.in(t)
		out := s.awaitPrinted("status -n listed --problems", 0, `^service/empty `, `^\d+ in all: \d+ serving, `)
		if strings.Contains(out, "listed-site") {
			t.Errorf("an Ingress that serves is among the problems:\n%s", out)
		}
		s.awaitPrinted("status -n listed ing/listed-site", 0, `^Ingress listed/listed-site +Serving`, `^  route +/ -> http://web:`)
		s.awaitPrinted("status -n listed absent", 1, `nothing is exposed in namespace listed as "absent"`)
	})
	t.Run("json", func(t *testing.T) { s.in(t).checkStatusJSON() })
	t.Run("namespaces", func(t *testing.T) { s.in(t).checkStatusNamespaces() })
	t.Run("as a tenant", func(t *testing.T) {
		s := s.in(t)
		s.awaitPrinted("status -n listed --as tenant", 0, `^note: you may not list Exposures`,
			`^ingress/listed-site +Serving +`+s.fqdn("listed-site"), `^service/empty +Failing .*NoReadyBackend`,
			`^service/refused +Failing .*tailscale.com/tags`)
		s.awaitPrinted("status -A --as tenant", 1, "name your namespace with -n")
		s.awaitPrinted("status -n default --as tenant", 1, "may not list Services or Ingresses in namespace default")
	})
	t.Run("as a kubectl plugin", func(t *testing.T) { s.in(t).checkKubectlPlugin() })
	t.Run("watch", func(t *testing.T) {
		s := s.in(t)
		table, stream := s.startFollowing("status -n listed -w"), s.startFollowing("status -n listed -w -o json")
		table.until(`^service/empty +Failing`)
		stream.until(`^\{.*"name":"empty".*"state":"Failing".*\}$`)
		s.patch(&corev1.Service{}, "empty", `{"spec": {"selector": {"app": "web"}}}`)
		table.until(`^service/empty +Serving .* 2/2`)
		s.remove(&corev1.Service{}, "empty")
		table.until(`^service/empty +Deleted`)
		stream.until(`"name":"empty".*"state":"Deleted"`)
		stream.interrupt(0)
		if out := table.interrupt(0); strings.Count(out, "NAME ") != 1 || strings.Count(out, "service/refused") != 1 {
			t.Errorf("the header, or a row that did not change, is repeated:\n%s", out)
		}
	})
}

// checkStatusJSON spells the published field names out, so that renaming one fails.
func (s *scene) checkStatusJSON() {
	type item struct {
		Kind, Namespace, Name, Role, State, ProxyGroup, Hostname string
		Addresses                                                []string
		Replicas                                                 struct{ Serving, Wanted int }
		CertificateExpiry                                        time.Time
	}
	var document struct{ Items []item }
	check(s.t, json.Unmarshal([]byte(s.awaitPrinted("status -n listed -o json", 0, `"notes": \[\]`, `"reason": "NoReadyBackend"`)), &document))
	i := slices.IndexFunc(document.Items, func(item item) bool { return item.Name == "listed-site" })
	if i < 0 {
		s.t.Fatalf("the Ingress is not in %+v", document)
	}
	site := document.Items[i]
	got := []string{site.Kind, site.Namespace, site.Role, site.State, site.ProxyGroup, site.Hostname, site.Addresses[0]}
	want := []string{"Ingress", "listed", "ingress", "Serving", "listed", s.fqdn("listed-site"), s.user().resolve("listed-site")[0].String()}
	if !slices.Equal(got, want) || site.Replicas.Serving != 2 || site.Replicas.Wanted != 2 || !site.CertificateExpiry.After(time.Now()) {
		s.t.Errorf("the Ingress is %+v, want %q on 2 of 2 replicas with a certificate", site, want)
	}
}

func (s *scene) checkStatusNamespaces() {
	s.awaitPrinted("status -A", 0, `^NAMESPACE +NAME `, `^listed +ingress/listed-site `, `^- +connector/listed-idle `)
	if out := s.awaitPrinted("status", 0, "connector/listed-idle"); strings.Contains(out, "listed-site") {
		s.t.Errorf("the default namespace shows another's Ingress:\n%s", out)
	}
	config, err := clientcmd.LoadFromFile(s.cluster.Kubeconfig)
	check(s.t, err)
	config.Contexts["team"] = config.Contexts[config.CurrentContext].DeepCopy()
	config.Contexts["team"].Namespace = s.ns
	file := filepath.Join(s.t.TempDir(), "config")
	check(s.t, clientcmd.WriteToFile(*config, file))
	s.awaitPrinted("status --context team --kubeconfig "+file, 0, `^ingress/listed-site `)
}

func (s *scene) checkKubectlPlugin() {
	dir, ctx := s.t.TempDir(), s.t.Context()
	for _, name := range []string{"kubectl-towline", "kubectl_complete-towline"} {
		check(s.t, os.Symlink(s.typed(ctx).Path, filepath.Join(dir, name)))
	}
	kubectl, err := programs.Kubectl.Path(ctx)
	check(s.t, err)
	for line, patterns := range map[string][]string{
		"towline status -n listed":                   {`^ingress/listed-site +Serving`},
		"towline status --help":                      {`^  kubectl towline status \[NAME`, `^  kubectl towline status -A$`},
		"__complete towline doc":                     {`^doctor\b`},
		"__complete towline status -n list":          {`^listed$`},
		"__complete towline doctor -n listed ingres": {`^ingress/listed-site$`},
	} {
		// Completion gives up on a cluster that is slow to answer.
		s.eventually(func(ctx context.Context) error {
			cmd := exec.CommandContext(ctx, kubectl, strings.Fields(line)...)
			cmd.Env = append(s.cluster.Environ(), "PATH="+dir)
			_, err := prints(cmd, 0, patterns...)
			return err
		})
	}
}
