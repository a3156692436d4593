package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/faults/plan"
)

const (
	values = "{operatorConfig: {replicas: 2}, proxyConfig: {pool: {replicas: 2}}}"
	// ownClass keeps an object out of the pool, and chooses its data path.
	ownClass     = "own"
	steadyRouter = "steady-router"
	imageUser    = 65532
)

// witnesses are served for the whole life of a world, one in each way. No plan names them.
var witnesses = []plan.Object{
	witness(plan.Ingress, "steady-site", plan.Grouped, plan.IngressGroup),
	witness(plan.Service, "steady-db", plan.Pooled, ""),
	witness(plan.Service, "steady-own", plan.Alone, ""),
	witness(plan.Egress, "steady-out", plan.Grouped, plan.EgressGroup),
	{Kind: plan.Connector, Name: steadyRouter, Place: plan.Alone, Alias: "x", Tag: plan.UsualTag, Replicas: 1},
}

func witness(kind plan.Kind, name string, place plan.Place, group string) plan.Object {
	return plan.Object{Kind: kind, Namespace: plan.Namespace, Name: name, Place: place, Group: group, Alias: "x", Tag: plan.UsualTag}
}

// standing adds the witnesses' groups, which the seeds' objects use too.
var standing = append([]plan.Object{
	{Kind: plan.Group, Name: plan.IngressGroup, Place: plan.Alone, Tag: plan.UsualTag, Replicas: 1},
	{Kind: plan.Group, Name: plan.EgressGroup, Place: plan.Alone, Tag: plan.UsualTag, Replicas: 1},
}, witnesses...)

// world is a cluster with Towline, its tailnet and a laptop. It runs one seed at a time.
type world struct {
	lab     *lab.Lab
	cluster *lab.Cluster
	plane   controlPlane
	// tailnet is the model of Tailscale's control plane. On Headscale it stays empty.
	tailnet *control.Server
	// apiServer disturbs what the operator and the proxies ask of the API server.
	apiServer *fault.Injector
	// laptop is the client of all that is exposed, and the target of egress.
	laptop              *lab.Client
	fromLaptop, fromPod *http.Client
	// steadyRoute and seedRoute are the cluster IPs that Connectors advertise.
	steadyRoute, seedRoute string

	// baseline is the inventory, and foreign describes what is others', before any seed.
	baseline, foreign []string
	// overlapsJudged counts those of earlier rounds.
	overlapsJudged int
}

var tailnets atomic.Int32

// startWorld installs a build of Towline, and returns once the witnesses answer.
func startWorld(ctx context.Context, l *lab.Lab, towline programs.Program) (w *world, err error) {
	w = &world{lab: l}
	// Its own domain keeps its certificates apart at the shared authority.
	if w.tailnet, err = l.NewTailnet(control.Options{Domain: fmt.Sprintf("net%d.ts.net", tailnets.Add(1))}); err != nil {
		return nil, err
	}
	w.plane = tailscalePlane{w}
	if *controlName == headscaleName {
		if w.plane, err = startHeadscale(ctx, w); err != nil {
			return nil, err
		}
	}
	var starting errgroup.Group
	starting.Go(func() error { return w.startLaptop(ctx) })
	starting.Go(func() error { return w.startCluster(ctx, towline) })
	if err := starting.Wait(); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{w.startApp, w.addForeign, w.addStanding} {
		if err := step(ctx); err != nil {
			w.cluster.Dump()
			return nil, err
		}
	}
	return w, nil
}

func (w *world) close() {
	// The lab's own Close reports what fails here.
	_, _, _ = w.cluster.Close(), w.laptop.Close(), w.tailnet.Close()
	w.plane.close()
}

func (w *world) startLaptop(ctx context.Context) error {
	opts, err := w.plane.laptopOptions(ctx)
	if err != nil {
		return err
	}
	opts.AcceptRoutes = true
	if w.laptop, err = w.lab.NewClient(ctx, opts); err != nil {
		return err
	}
	w.fromLaptop = w.newHTTPClient(w.laptop.DialContext)
	listener, err := w.laptop.Listen("tcp", ":80")
	if err != nil {
		return err
	}
	server := app.NewServer(app.NewHandler(laptopName, ""))
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // ends only by Close
	return nil
}

func (w *world) startCluster(ctx context.Context, towline programs.Program) error {
	path, err := towline.Path(ctx)
	if err != nil {
		return err
	}
	opts := lab.ClusterOptions{Tailnet: w.tailnet, Images: map[string]node.Image{"towline": {Program: path, User: imageUser}}}
	if *datapath == wire.DatapathKernel {
		opts.PodSecurity = "privileged"
	}
	if w.cluster, err = w.lab.NewCluster(ctx, opts); err != nil {
		return err
	}
	if w.apiServer, err = w.cluster.TapAPIServer(); err != nil {
		return err
	}
	return w.cluster.InstallNoWait(ctx, append(w.plane.values(), values)...)
}

// startApp starts the backend, whose Pod is also the client of egress.
func (w *world) startApp(ctx context.Context) error {
	if err := w.apply(ctx, append(backend(plan.Namespace), appService(plan.Namespace, "routed", ""))...); err != nil {
		return err
	}
	return lab.Wait(ctx, *patience, func(ctx context.Context) error {
		for name, address := range map[string]*string{"app": &w.steadyRoute, "routed": &w.seedRoute} {
			var svc corev1.Service
			if err := w.cluster.Client.Get(ctx, client.ObjectKey{Namespace: plan.Namespace, Name: name}, &svc); err != nil {
				return err
			}
			*address = svc.Spec.ClusterIP
		}
		network, err := w.cluster.Agent.Network(plan.Namespace, "app")
		if err == nil {
			w.fromPod = w.newHTTPClient(network.DialContext)
		}
		return err
	})
}

func (w *world) addStanding(ctx context.Context) error {
	manifests := []string{fmt.Sprintf(
		"{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %s, annotations: {%s: %s}}, spec: {}}",
		ownClass, names.AnnotationDatapath, *datapath)}
	for _, o := range standing {
		manifests = append(manifests, w.manifest(o))
	}
	if err := w.apply(ctx, manifests...); err != nil {
		return err
	}
	return lab.Wait(ctx, *patience, func(ctx context.Context) (err error) {
		if err := w.checkServed(ctx, standing); err != nil {
			return err
		}
		if err := w.plane.trustSites(ctx); err != nil {
			return err
		}
		if err := w.checkAnswers(ctx, standing); err != nil {
			return err
		}
		if w.baseline, err = w.inventory(ctx); err != nil {
			return err
		}
		w.foreign, err = w.describeForeign(ctx)
		return err
	})
}

// route is the address that a Connector advertises.
func (w *world) route(o plan.Object) string {
	if o.Name == steadyRouter {
		return w.steadyRoute
	}
	return w.seedRoute
}

// ours is the key of an object in the operator's namespace.
func (w *world) ours(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: w.cluster.Namespace, Name: name}
}

// without gives the items of a that b lacks. An item that a has more often than b counts as lacking.
func without(a, b []string) []string {
	rest := slices.Clone(a)
	for _, item := range b {
		if i := slices.Index(rest, item); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}
