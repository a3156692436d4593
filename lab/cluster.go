package lab

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	tailscalev1alpha1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1alpha1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab/cluster"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/realnode"
)

// The address families of a cluster.
const (
	IPv4      = cluster.IPv4
	IPv6      = cluster.IPv6
	DualStack = cluster.DualStack
)

// Namespace is where Install puts the operator unless ClusterOptions say otherwise.
const Namespace = "tailscale"

// imageUser is the uid that the images run as.
const imageUser = 65532

// ClusterOptions configure a Cluster.
type ClusterOptions struct {
	// Family defaults to IPv4.
	Family cluster.Family
	// RealNodes runs Pods on three real nodes, with CoreDNS, in place of the model. It needs root, IPv4, and
	// RealNodePrograms. The cluster then has Nodes and no Agent, and "towline" is the image of `make image`.
	RealNodes bool
	// Images adds to the table of images, which holds "towline" and "lab-app". Real nodes match tags exactly.
	Images map[string]node.Image
	// VolumeRefresh is how often mounted Secrets are updated. It defaults to a kubelet's minute,
	// times the lab's WaitScale. node.AtOnce takes the delay away.
	VolumeRefresh time.Duration
	// KubeProxyPause is the least time between two syncs of kube-proxy. It defaults to kube-proxy's second.
	KubeProxyPause time.Duration
	// AuditReads makes ReadsSince work.
	AuditReads bool
	// Trust, in PEM, adds to the lab's authorities in every Pod.
	Trust []byte

	// Tailnet is the one that Install joins. It defaults to the lab's first.
	Tailnet *control.Server
	// Namespace and Release are where, and under what name, Install puts the chart. They default to
	// "tailscale" and "towline".
	Namespace, Release string
	// Chart is the path of the chart that Install uses. It defaults to the checkout's.
	Chart string
	// PodSecurity is the level that Namespace enforces. It defaults to "restricted".
	PodSecurity string
	// Values are YAML files of Helm values that lie under those of every Install.
	Values []string
}

// Cluster is a Kubernetes cluster in which Towline can be installed. Its Client knows
// Towline's kinds.
type Cluster struct {
	*cluster.Cluster

	// Namespace is the operator's.
	Namespace string
	// Credential is the OAuth client that Install gives the operator. Each cluster has its own.
	Credential control.Credential

	lab  *Lab
	opts ClusterOptions
}

// NewCluster starts a cluster with nothing installed.
func (l *Lab) NewCluster(ctx context.Context, opts ClusterOptions) (*Cluster, error) {
	opts.Tailnet = cmp.Or(opts.Tailnet, l.Tailnet)
	opts.Release = cmp.Or(opts.Release, "towline")
	opts.PodSecurity = cmp.Or(opts.PodSecurity, "restricted")
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	images, err := builtInImages(ctx)
	var built []realnode.Image
	if err == nil && opts.RealNodes {
		built, err = useRealImages(ctx, images)
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(images, opts.Images)
	started, err := cluster.Start(ctx, cluster.Config{
		Family:         opts.Family,
		Scheme:         scheme,
		RealNodes:      opts.RealNodes,
		Images:         images,
		BuiltImages:    built,
		CABundle:       append(l.Trust(), opts.Trust...),
		ExtraEnv:       []string{"TS_NO_LOGS_NO_SUPPORT=true"},
		AuditReads:     opts.AuditReads,
		KubeProxyPause: opts.KubeProxyPause,
		VolumeRefresh:  cmp.Or(opts.VolumeRefresh, time.Duration(l.waitScale*float64(time.Minute))),
	})
	if err != nil {
		return nil, err
	}
	l.cleanup.Add(func() error {
		if l.failed != nil && l.failed() {
			started.Dump()
		}
		return started.Close()
	})
	return &Cluster{
		Cluster:    started,
		Namespace:  cmp.Or(opts.Namespace, Namespace),
		Credential: opts.Tailnet.AddCredential(control.Credential{}),
		lab:        l,
		opts:       opts,
	}, nil
}

// LoginServer is the URL at which this cluster's Pods reach a control server.
func (c *Cluster) LoginServer(tailnet *control.Server) string { return c.reachable(tailnet.URLs()) }

// reachable chooses between a hub service's IPv4 and IPv6 URLs.
func (c *Cluster) reachable(urls []string) string {
	if c.opts.Family == IPv6 {
		return urls[1]
	}
	return urls[0]
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		tailscalev1alpha1.AddToScheme, towlinev1alpha1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}

func builtInImages(ctx context.Context) (map[string]node.Image, error) {
	towline, towlineErr := programs.Towline.Path(ctx)
	app, appErr := programs.App.Path(ctx)
	return map[string]node.Image{
		"towline": {Program: towline, User: imageUser},
		"lab-app": {Program: app, User: imageUser},
	}, errors.Join(towlineErr, appErr)
}
