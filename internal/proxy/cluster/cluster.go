// Package cluster is the proxy's narrow view of the API server. All devices of a process share one Client.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// A new replica reads one Secret for each certificate.
	clientQPS   = 200
	clientBurst = 400
	readTimeout = 10 * time.Second
	// A new Role takes some milliseconds to come into force, and no event says when.
	firstRetry = 10 * time.Millisecond
)

// Client reaches the proxy's namespace.
type Client struct {
	Config     *rest.Config
	Secrets    corev1client.SecretInterface
	ConfigMaps corev1client.ConfigMapInterface
	// Certificates has a rate limit of its own, so that it never holds up the report.
	Certificates corev1client.SecretInterface
	Leader       *Leader

	namespace       string
	core, exposures rest.Interface
}

// Connect makes a Client. It sends nothing yet.
func Connect(config *rest.Config, namespace string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.UserAgent = clientQPS, clientBurst, "towline-proxy"
	core, coreErr := corev1client.NewForConfig(config)
	second, secondErr := corev1client.NewForConfig(config)

	scheme := runtime.NewScheme()
	schemeErr := towlinev1.AddToScheme(scheme)
	config.APIPath, config.GroupVersion = "/apis", &towlinev1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	exposures, err := rest.RESTClientFor(config)
	if err := cmp.Or(coreErr, secondErr, schemeErr, err); err != nil {
		return nil, fmt.Errorf("making a Kubernetes client: %w", err)
	}
	plain, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for the operator's Lease: %w", err)
	}
	lease := core.RESTClient().Get().AbsPath("/apis/coordination.k8s.io/v1").Namespace(namespace).Resource("leases").Name(names.Lease)
	return &Client{
		Leader:       &Leader{client: plain, url: lease.URL().String(), origin: time.Now()},
		Config:       config,
		Secrets:      core.Secrets(namespace),
		ConfigMaps:   core.ConfigMaps(namespace),
		Certificates: second.Secrets(namespace),
		namespace:    namespace,
		core:         core.RESTClient(),
		exposures:    exposures,
	}, nil
}

// AwaitSecret reads a Secret, waiting until it exists and may be read.
func (c *Client) AwaitSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	for delay := firstRetry; ; delay = min(2*delay, 3*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		secret, err := c.Secrets.Get(attempt, name, metav1.GetOptions{})
		cancel()
		if err == nil {
			return secret, nil
		}
		if err := wait.Sleep(ctx, delay); err != nil {
			return nil, err
		}
		if delay > 10*firstRetry {
			slog.Warn("waiting for the state Secret", "secret", name, "error", err)
		}
	}
}

// WatchSecret ignores deletion: the operator makes the Secret again.
func (c *Client) WatchSecret(name string, seen func(*corev1.Secret)) cache.Controller {
	return informer(c.byName("secrets", name), &corev1.Secret{}, seen, func(*corev1.Secret) {})
}

// WatchConfigMap follows one ConfigMap, and ignores deletion too.
func (c *Client) WatchConfigMap(name string, seen func(*corev1.ConfigMap)) cache.Controller {
	return informer(c.byName("configmaps", name), &corev1.ConfigMap{}, seen, func(*corev1.ConfigMap) {})
}

// WatchPeerServices follows the Services that lead to the egress pool's peers.
func (c *Client) WatchPeerServices(seen, gone func(*corev1.Service)) cache.Controller {
	narrow := func(o *metav1.ListOptions) { o.LabelSelector = wire.PeerServices }
	return informer(cache.NewFilteredListWatchFromClient(c.core, "services", c.namespace, narrow), &corev1.Service{}, seen, gone)
}

// WatchExposures follows a fleet's Exposures. A private fleet has one, of its own name, and may read no other.
func (c *Client) WatchExposures(fleet string, private bool, seen, gone func(*towlinev1.Exposure)) cache.Controller {
	return c.watchExposures(seen, gone, func(o *metav1.ListOptions) {
		o.LabelSelector = labels.Set{names.LabelFleet: fleet}.String()
		if private {
			o.FieldSelector = fields.OneTermEqualSelector("metadata.name", fleet).String()
		}
	})
}

// WatchAssigned follows the Exposures that are assigned to a Pod of the pool.
func (c *Client) WatchAssigned(pod string, seen, gone func(*towlinev1.Exposure)) cache.Controller {
	return c.watchExposures(seen, gone, func(o *metav1.ListOptions) {
		o.LabelSelector = labels.Set{names.LabelPoolPod: pod}.String()
		// "0" takes any API server's cache, which may show an assignment that has since been released.
		if o.ResourceVersion == "0" {
			o.ResourceVersion = ""
		}
	})
}

// WatchAllExposures follows the Exposures of every fleet.
func (c *Client) WatchAllExposures(seen, gone func(*towlinev1.Exposure)) cache.Controller {
	return c.watchExposures(seen, gone, func(*metav1.ListOptions) {})
}

func (c *Client) watchExposures(seen, gone func(*towlinev1.Exposure), narrow func(*metav1.ListOptions)) cache.Controller {
	return informer(cache.NewFilteredListWatchFromClient(c.exposures, "exposures", c.namespace, narrow), &towlinev1.Exposure{}, seen, gone)
}

// byName selects one object, which is all that the proxy's Role lets it list.
func (c *Client) byName(resource, name string) *cache.ListWatch {
	return cache.NewListWatchFromClient(c.core, resource, c.namespace, fields.OneTermEqualSelector("metadata.name", name))
}

func informer[T runtime.Object](source *cache.ListWatch, kind T, seen, gone func(T)) cache.Controller {
	deliver := func(to func(T)) func(any) {
		return func(item any) {
			if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
				item = missed.Obj
			}
			if object, ok := item.(T); ok {
				to(object)
			}
		}
	}
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: unstreamed{source},
		ObjectType:    kind,
		Transform:     dropManagedFields,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: deliver(seen),
			UpdateFunc: func(old, item any) {
				keepSpec(old, item)
				deliver(seen)(item)
			},
			DeleteFunc: deliver(gone),
		},
	})
	return controller
}

// unstreamed keeps an informer to plain lists. The pause before a streamed list
// is tried again cannot be cancelled, and would hold up the proxy's shutdown.
type unstreamed struct{ *cache.ListWatch }

func (unstreamed) IsWatchListSemanticsUnSupported() bool { return true }

// keepSpec gives an Exposure the spec that it had in the same generation. After a rollback to an
// earlier CRD, the API server leaves out the fields which that CRD lacks.
func keepSpec(old, item any) {
	before, _ := old.(*towlinev1.Exposure)
	now, _ := item.(*towlinev1.Exposure)
	if before != nil && now != nil && before != now && before.UID == now.UID && before.Generation == now.Generation {
		now.Spec = before.Spec
	}
}

func dropManagedFields(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	return item, nil
}
