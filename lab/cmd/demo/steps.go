package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

const (
	appURL    = "https://hello." + lab.Domain
	adminURL  = "https://admin." + lab.Domain
	publicURL = "https://hello-public." + lab.Domain
	laptopURL = "http://laptop:8080"
	serverURL = "http://server.hosts.monitoring.svc:9100"
)

var (
	visitorAddress = netip.MustParseAddr("198.51.100.7")
	curlFlags      = []string{"--silent", "--show-error", "--max-time", "5"}
)

type demo struct {
	realNodes bool

	lab        *lab.Lab
	cluster    *lab.Cluster
	alice, bob *lab.Client
	// visitor holds the variables with which a command calls from the internet.
	visitor []string
}

// step returns what there is to show for it.
type step struct {
	title string
	run   func(context.Context) (string, error)
}

func (d *demo) steps() []step {
	return []step{
		{"Starting a Kubernetes cluster", d.startCluster},
		{"Joining two users to the tailnet with stock tailscaled", d.startCallers},
		{"Installing Towline with Helm", d.install},
		{"Applying the examples", d.applyExamples},
		{"Alice opens " + appURL, d.showIdentity},
		{"Alice and Bob open " + adminURL, d.showAccessRule},
		{"The internet opens " + publicURL, d.showFunnel},
		{"A Pod opens " + laptopURL + ", on Alice's machine", d.showEgress},
		{"Pods of two namespaces open " + serverURL, d.showTailnetEgress},
	}
}

func (d *demo) startCluster(ctx context.Context) (_ string, err error) {
	if d.cluster, err = d.lab.NewCluster(ctx, lab.ClusterOptions{RealNodes: d.realNodes}); err != nil {
		return "", err
	}
	nodes := "The nodes are modelled. Real ones need root"
	if d.realNodes {
		nodes = "Three real nodes, with kubelet and containerd, run Towline's image"
	}
	return nodes, d.cluster.AddExampleImage(ctx)
}

func (d *demo) startCallers(ctx context.Context) (string, error) {
	if err := errors.Join(os.WriteFile(policyPath(), firstPolicy, 0o644), d.setPolicy(firstPolicy)); err != nil {
		return "", err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		d.alice, err = d.lab.NewClient(ctx, lab.ClientOptions{Hostname: "laptop", User: "alice@example.com", AcceptRoutes: true})
		if err != nil {
			return err
		}
		return greet(d.alice, ":8080")
	})
	group.Go(func() error {
		server, err := d.lab.NewClient(ctx, lab.ClientOptions{Hostname: "server", Tags: []string{"tag:server"}})
		if err != nil {
			return err
		}
		return greet(server, ":9100")
	})
	group.Go(func() (err error) {
		d.bob, err = d.lab.NewClient(ctx, lab.ClientOptions{Hostname: "desktop", User: "bob@example.com", AcceptRoutes: true})
		return err
	})
	group.Go(func() error {
		proxyURL, err := d.lab.NewVisitor(ctx, visitorAddress)
		if err == nil {
			d.visitor, err = d.visitorEnviron(proxyURL)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	return fmt.Sprintf("Alice is on %s, and Bob on %s", d.alice.FQDN, d.bob.FQDN), nil
}

// greet gives egress something to fetch from a machine, for as long as the lab is up.
func greet(machine *lab.Client, address string) error {
	listener, err := machine.Listen("tcp", address)
	if err != nil {
		return err
	}
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "Hello from %s. You came from %s.\n", machine.FQDN, r.RemoteAddr)
		}))
	}()
	return nil
}

func (d *demo) install(ctx context.Context) (string, error) { return "", d.cluster.Install(ctx) }

func (d *demo) applyExamples(ctx context.Context) (string, error) {
	root, err := programs.Checkout()
	if err != nil {
		return "", err
	}
	examples := []string{"quickstart", "access", "standalone-ingress/funnel.yaml", "egress", "tailnet-egress"}
	apply := []string{"apply"}
	for _, example := range examples {
		apply = append(apply, "--filename="+filepath.Join(root, "examples", example))
	}
	for _, args := range [][]string{
		{"create", "namespace", "monitoring"},
		apply,
		{"wait", "--for=create", "--namespace=monitoring", "serviceaccount/default", "--timeout=" + lab.Patience.String()},
		// These Pods have curl, which the example's image lacks.
		{"run", "client", "--image=lab-app"},
		{"run", "client", "--image=lab-app", "--namespace=monitoring", "--labels=app.kubernetes.io/name=prometheus"},
	} {
		if _, err := d.cluster.Kubectl(ctx, args...); err != nil {
			return "", err
		}
	}
	return strings.Join(examples, ", "), nil
}

func (d *demo) showIdentity(ctx context.Context) (string, error) {
	if err := d.awaitIngress(ctx, "hello"); err != nil {
		return "", err
	}
	return await(ctx, func(ctx context.Context) (string, error) {
		return seenByApp(d.alice.Command(ctx, "curl", curl(appURL+"/headers")...), "Tailscale-User-Login")
	})
}

func (d *demo) showAccessRule(ctx context.Context) (string, error) {
	if err := d.awaitIngress(ctx, "admin"); err != nil {
		return "", err
	}
	return await(ctx, func(ctx context.Context) (string, error) {
		args := slices.Concat(curlFlags, []string{"--output", os.DevNull, "--write-out", "%{http_code}", adminURL})
		alice, aliceErr := d.alice.Run(ctx, "curl", args...)
		bob, bobErr := d.bob.Run(ctx, "curl", args...)
		result := fmt.Sprintf("Alice is an admin in the tailnet's policy, and gets %s. Bob gets %s", alice, bob)
		if alice != "200" || bob != "403" {
			return "", errors.Join(errors.New(result), aliceErr, bobErr)
		}
		return result, nil
	})
}

func (d *demo) showFunnel(ctx context.Context) (string, error) {
	if err := d.awaitIngress(ctx, "hello-public"); err != nil {
		return "", err
	}
	return await(ctx, func(ctx context.Context) (string, error) {
		cmd := exec.CommandContext(ctx, "curl", curl(publicURL+"/headers")...)
		cmd.Env = append(cmd.Environ(), d.visitor...)
		return seenByApp(cmd, "X-Forwarded-For")
	})
}

func (d *demo) showEgress(ctx context.Context) (string, error) {
	return await(ctx, d.fetchFromPod("default", laptopURL))
}

func (d *demo) showTailnetEgress(ctx context.Context) (string, error) {
	greeting, err := await(ctx, d.fetchFromPod("monitoring", serverURL))
	if err != nil {
		return "", err
	}
	if _, err := d.fetchFromPod("default", serverURL)(ctx); err == nil {
		return "", errors.New("a Pod of another namespace got through")
	}
	return "In monitoring: " + greeting + "In default: no answer", nil
}

func (d *demo) fetchFromPod(namespace, url string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		return d.cluster.Kubectl(ctx, append([]string{"exec", "--namespace=" + namespace, "client", "--", "curl"}, curl(url)...)...)
	}
}

func (d *demo) awaitIngress(ctx context.Context, name string) error {
	_, err := d.cluster.Kubectl(ctx, "wait", "ingress/"+name,
		"--for=jsonpath={.status.loadBalancer.ingress[0].hostname}", "--timeout="+lab.Patience.String())
	return err
}

// curl gives the arguments of a fetch that must succeed.
func curl(url string) []string { return slices.Concat(curlFlags, []string{"--fail", url}) }

// await repeats try until it has a result.
func await(ctx context.Context, try func(context.Context) (string, error)) (result string, err error) {
	err = lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		result, err = try(ctx)
		return err
	})
	return result, err
}

// seenByApp runs a fetch of the example's /headers, and tells of one of them.
func seenByApp(fetch *exec.Cmd, header string) (string, error) {
	body, err := sandbox.Output(fetch)
	if err != nil {
		return "", err
	}
	var reply struct{ Headers http.Header }
	if err := json.Unmarshal([]byte(body), &reply); err != nil || reply.Headers.Get(header) == "" {
		return "", fmt.Errorf("the app did not see %s: %s", header, body)
	}
	return fmt.Sprintf("The certificate is valid. The app sees %s: %s", header, reply.Headers.Get(header)), nil
}
