package dnsconfig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// batchDelay gathers a burst of changes into one write: all records share one ConfigMap.
const batchDelay = 250 * time.Millisecond

// recordKeeper rebuilds every record on each pass, so none can be left behind.
type recordKeeper struct {
	client client.Client
	fleets *fleet.Manager
	// unstored gets the cause of a failed write, for the DNSConfig to show.
	unstored *atomic.Pointer[towlinev1.Problem]
}

func setupRecords(mgr ctrl.Manager, fleets *fleet.Manager, unstored *atomic.Pointer[towlinev1.Problem]) error {
	enqueue := func(obj client.Object, q kube.Queue) {
		_, isConfigMap := obj.(*corev1.ConfigMap)
		elsewhere := obj.GetNamespace() != "" && obj.GetNamespace() != fleets.Namespace
		if !elsewhere && (!isConfigMap || obj.GetName() == wire.RecordsConfigMap) {
			q.AddAfter(ctrl.Request{NamespacedName: client.ObjectKey{Name: wire.RecordsConfigMap}}, batchDelay)
		}
	}
	batch := handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q kube.Queue) { enqueue(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q kube.Queue) { enqueue(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q kube.Queue) { enqueue(e.Object, q) },
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("dnsrecords").WithOptions(controller.Options{RateLimiter: kube.BackOff()})
	for _, kind := range []client.Object{&tsv1.DNSConfig{}, &towlinev1.Exposure{}, &corev1.Pod{}, &corev1.Service{}, &corev1.ConfigMap{}} {
		b = b.Watches(kind, batch)
	}
	return b.Complete(&recordKeeper{mgr.GetClient(), fleets, unstored})
}

func (k *recordKeeper) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	configs, err := liveConfigs(ctx, k.client)
	if err != nil || len(configs) != 1 || configs[0].Status.Nameserver == nil {
		return ctrl.Result{}, err
	}
	var exposures towlinev1.ExposureList
	if err := k.client.List(ctx, &exposures, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, fmt.Errorf("listing Exposures: %w", err)
	}
	records, err := buildRecords(exposures.Items, func(e *towlinev1.Exposure) ([]string, error) { return k.addresses(ctx, e) })
	if err == nil {
		err = cmp.Or(k.keepAdopted(ctx, records), k.addPeers(ctx, records, exposures.Items))
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	encoded, err := json.Marshal(records)
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("encoding DNS records: %w", err)
	}
	nameserver := render.Nameserver{Install: k.fleets.Install, Config: &configs[0]}
	err = kube.Apply(ctx, k.client, nameserver.Records(string(encoded)))
	k.unstored.Store(kube.Explain(err))
	return kube.Result(ctx, 0, err)
}

// addresses says where Pods reach an Exposure: at its ready Pods, or on a
// group at its Service.
func (k *recordKeeper) addresses(ctx context.Context, e *towlinev1.Exposure) ([]string, error) {
	if e.Spec.Device == nil {
		name, _, _ := strings.Cut(e.Status.ClusterName, ".")
		svc := &corev1.Service{}
		err := k.client.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: name}, svc)
		return svc.Spec.ClusterIPs, client.IgnoreNotFound(err)
	}
	replicas, err := k.fleets.Observe(ctx, e.Spec.Fleet)
	var addresses []string
	for _, replica := range replicas.Running() {
		for _, ip := range replica.Pod.Status.PodIPs {
			addresses = append(addresses, ip.IP)
		}
	}
	return addresses, err
}

// addPeers gives the peers of wide egress the names at which nothing else answers. The cluster's resolver hides
// who asks, so every Pod gets the same address, and the proxies tell the callers apart.
func (k *recordKeeper) addPeers(ctx context.Context, records wire.Records, exposures []towlinev1.Exposure) error {
	answered := map[string]bool{}
	for _, c := range claims(exposures) {
		answered[c.name] = answered[c.name] || c.rank != silentIngress && hasRecord(records, c.name)
	}
	var peers corev1.ServiceList
	err := k.client.List(ctx, &peers, client.InNamespace(k.fleets.Namespace),
		client.MatchingLabels{names.LabelParentType: names.ParentPeer}, client.UnsafeDisableDeepCopy)
	for i := range peers.Items {
		if name := peers.Items[i].Annotations[wire.AnnotationPeer]; name != "" && !answered[name] {
			delete(records.IP4, name)
			delete(records.IP6, name)
			addRecord(records, name, peers.Items[i].Spec.ClusterIPs)
		}
	}
	return err
}
