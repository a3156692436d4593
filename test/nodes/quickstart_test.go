package nodes_test

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/realnode"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/must"
)

func TestQuickstartOnTailscale_Slow(t *testing.T) {
	q := newQuickstart(t, "tailscale.md")
	check(t, q.lab.Tailnet.SetPolicyFile(must.Get(model.ParsePolicyFile([]byte(q.blocks["json"][0])))))
	q.follow(lab.ClientOptions{},
		fmt.Sprintf("{loginServer: %q, operatorConfig: {extraEnv: [{name: TOWLINE_ACME_DIRECTORY_URL, value: %q}]}}",
			q.cluster.LoginServer(q.lab.Tailnet), q.cluster.ACMEDirectory()),
		"CLIENT_ID="+q.cluster.Credential.ClientID, "CLIENT_SECRET="+q.cluster.Credential.Secret)
	if devices, services := q.lab.Tailnet.Devices(), q.lab.Tailnet.Services(); len(devices) != 1 || len(services) != 0 {
		t.Errorf("the tailnet keeps more than its user's machine: %+v and %+v", devices, services)
	}
}

func TestQuickstartOnHeadscale_Slow(t *testing.T) {
	q := newQuickstart(t, "headscale.md")
	var config struct {
		DNS struct {
			Nameservers struct{ Split map[string][1]netip.Addr }
		}
	}
	check(t, yaml.Unmarshal([]byte(q.blocks["yaml"][0]), &config))
	server := must.Get(headscale.Start(t.Context(), headscale.Options{
		Addr: lab.HubIPv4, Log: filepath.Join(q.cluster.LogDir(), "headscale.log"), PolicyFile: []byte(q.blocks["json"][0]),
		SplitDNS: map[string]netip.Addr{headscale.Zone: config.DNS.Nameservers.Split[headscale.Zone][0]},
	}))
	t.Cleanup(func() { _ = server.Close() })
	q.follow(lab.ClientOptions{LoginServer: server.URL, AuthKey: must.Get(server.AuthKey(t.Context())), Trust: server.CA},
		fmt.Sprintf("headscale: {ca: %q}", server.CA), "SERVER="+server.URL, "API_KEY="+server.APIKey)
	if nodes := must.Get(server.Nodes(t.Context())); len(nodes) != 1 {
		t.Errorf("the tailnet keeps more than its user's machine: %+v", nodes)
	}
}

// quickstart is a page of docs/start, and an empty cluster to follow it on.
type quickstart struct {
	t *testing.T
	// blocks are the page's code blocks, by language.
	blocks  map[string][]string
	lab     *lab.Lab
	cluster *lab.Cluster
}

var (
	codeBlock  = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	assignment = regexp.MustCompile(`(?m)^\w+=`)
)

func newQuickstart(t *testing.T, page string) quickstart {
	q := quickstart{t: t, blocks: map[string][]string{}, lab: lab.New(t, lab.Options{WaitScale: 1})}
	text := must.Get(os.ReadFile(filepath.Join(must.Get(programs.Checkout()), "docs", "start", page)))
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		q.blocks[block[1]] = append(q.blocks[block[1]], block[2])
	}
	q.cluster = must.Get(q.lab.NewCluster(t.Context(), lab.ClusterOptions{RealNodes: true}))
	check(t, q.cluster.AddExampleImage(t.Context()))
	return q
}

// follow runs the page's commands on a machine of the tailnet. The first block is where a reader fills in
// settings, so the given ones stand in for it. Helm also gets values, for what differs in the lab's servers.
func (q quickstart) follow(machine lab.ClientOptions, values string, settings ...string) {
	t, home := q.t, q.t.TempDir()
	settings = append(settings, "IMAGE="+q.startRegistry()+"/towline")
	if asked := assignment.FindAllString(q.blocks["sh"][0], -1); len(asked) != len(settings) {
		t.Fatalf("the page asks for %q", asked)
	}
	check(t, os.WriteFile(filepath.Join(home, "lab.yaml"), []byte(values), 0o600))
	const preamble = `PATH="$GOBIN:$PATH"; helm() { command helm "$@" --values ~/lab.yaml; }`
	script := strings.Join(append([]string{preamble}, q.blocks["sh"][1:]...), "\n")

	caches := strings.Fields(must.Get(sandbox.Output(exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOMODCACHE"))))
	environ := slices.Concat(must.Get(q.cluster.Workstation(t.Context(), programs.Kubectl, programs.Helm)), settings, []string{
		"HOME=" + home, "GOBIN=" + home, "GOCACHE=" + caches[0], "GOMODCACHE=" + caches[1], "GOPROXY=off",
		"GOFLAGS=" + os.Getenv("GOFLAGS"), "CGO_ENABLED=0", "PLATFORMS=linux/" + runtime.GOARCH,
	})
	cmd := must.Get(q.lab.NewClient(t.Context(), machine)).Command(t.Context(), "env", append(environ, "sh", "-evc", script)...)
	cmd.Dir, cmd.Stderr = must.Get(programs.Checkout()), t.Output()
	out, err := cmd.Output()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	if promised := oneLine(q.blocks["text"][0]); !strings.Contains(oneLine(string(out)), promised) {
		t.Errorf("the commands did not print %q", promised)
	}
}

// startRegistry serves a registry whose tagged images are at once on every node, as the nodes pull nothing.
func (q quickstart) startRegistry() (address string) {
	listener := must.Get(net.Listen("tcp", netip.AddrPortFrom(lab.HubIPv4, 0).String()))
	address = listener.Addr().String()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		images.ServeHTTP(w, r)
		repository, tag, isManifest := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2"), "/manifests/")
		if r.Method != http.MethodPut || !isManifest || strings.HasPrefix(tag, "sha256:") {
			return
		}
		image, err := realnode.Pull(r.Context(), address+repository+":"+tag)
		if err == nil {
			err = q.cluster.LoadImage(r.Context(), image)
		}
		if err != nil {
			q.t.Errorf("load the pushed image: %v", err)
		}
	})}
	q.t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // ends only by Close
	return address
}
