package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// checkSettled fails unless the cluster and the tailnet hold exactly what the
// objects ask for, and all of it works. It is polled, so the cheap parts come first.
func (w *world) checkSettled(ctx context.Context, objects []plan.Object) error {
	all := slices.Concat(objects, standing)
	if err := w.checkServed(ctx, all); err != nil {
		return err
	}
	if err := w.checkInventory(ctx, objects); err != nil {
		return err
	}
	return w.checkAnswers(ctx, all)
}

// checkServed fails unless each object has what it asks for, and says so.
func (w *world) checkServed(ctx context.Context, objects []plan.Object) error {
	for _, check := range []func(context.Context, []plan.Object) error{
		w.checkExposures, w.checkStatuses, w.checkPods, w.checkTailnet,
	} {
		if err := check(ctx, objects); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) checkTailnet(ctx context.Context, objects []plan.Object) error {
	all, err := w.plane.devices(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(w.checkDevices(objects, all), w.checkAddresses(ctx, objects, all), w.checkStored(ctx, objects, all))
}

func (w *world) checkDevices(objects []plan.Object, all devices) error {
	for _, o := range objects {
		var routes []string
		if o.Kind == plan.Connector {
			routes = []string{w.route(o) + "/32"}
		}
		for _, label := range o.Devices() {
			d, exists := all[label]
			if !exists {
				return fmt.Errorf("there is no device %s", label)
			}
			if !d.connected || d.expired || !slices.Equal(d.tags, []string{o.Tag}) || fmt.Sprint(d.routes) != fmt.Sprint(routes) {
				return fmt.Errorf("device %s is connected %t, expired %t, with %v and routes %v", label, d.connected, d.expired, d.tags, d.routes)
			}
		}
	}
	return nil
}

// checkAddresses fails unless each shared address is advertised by its group's replicas and no others.
func (w *world) checkAddresses(ctx context.Context, objects []plan.Object, all devices) error {
	for _, o := range objects {
		if !o.Shared() {
			continue
		}
		group := objects[slices.IndexFunc(objects, func(g plan.Object) bool { return g.Name == o.Group })]
		if err := w.plane.checkAddress(ctx, o, group.Devices(), all); err != nil {
			return err
		}
	}
	return nil
}

// checkExposures fails unless every replica serves, and the causes of past trouble have cleared.
func (w *world) checkExposures(ctx context.Context, _ []plan.Object) error {
	var list towlinev1.ExposureList
	if err := w.cluster.Client.List(ctx, &list); err != nil {
		return err
	}
	for _, e := range list.Items {
		s := e.Status
		rival := e.Spec.Shared != nil && e.Spec.Shared.Hostname == plan.TakenName
		// Egress has a lasting notice under the restricted Pod Security level.
		serves := e.Ready() && s.Serving == s.Replicas && (s.Problem == nil || e.Spec.Egress != nil)
		if e.DeletionTimestamp != nil || serves == rival {
			return fmt.Errorf("the Exposure %s (deleted: %t) is served by %d of %d: %s", e.Name,
				e.DeletionTimestamp != nil, s.Serving, s.Replicas, fmt.Sprint(s.Problem))
		}
	}
	return nil
}

// checkStored fails unless each device would outlast its Pod.
func (w *world) checkStored(ctx context.Context, objects []plan.Object, all devices) error {
	stored, err := w.readIdentities(ctx)
	if err != nil {
		return err
	}
	ids := slices.Collect(maps.Values(stored.known))
	for _, o := range objects {
		for _, label := range o.Devices() {
			if !slices.Contains(ids, all[label].id) {
				return fmt.Errorf("no Secret holds the device %s", label)
			}
		}
	}
	return nil
}

// checkPods fails while a proxy's Pod is missing, unready or about to be replaced.
func (w *world) checkPods(ctx context.Context, _ []plan.Object) error {
	var sets appsv1.StatefulSetList
	var pods corev1.PodList
	for _, list := range []client.ObjectList{&sets, &pods} {
		if err := w.cluster.Client.List(ctx, list, client.InNamespace(w.cluster.Namespace), client.HasLabels{names.LabelFleet}); err != nil {
			return err
		}
	}
	for _, set := range sets.Items {
		var steady int32
		for _, pod := range pods.Items {
			if metav1.IsControlledBy(&pod, &set) && pod.DeletionTimestamp == nil && kube.PodReady(&pod) {
				steady++
			}
		}
		if steady != *set.Spec.Replicas {
			return fmt.Errorf("the StatefulSet %s has %d of %d Pods", set.Name, steady, *set.Spec.Replicas)
		}
	}
	return nil
}

// status has the parts that the kinds of users' objects report in.
type status struct {
	Conditions   []metav1.Condition        `json:"conditions"`
	LoadBalancer corev1.LoadBalancerStatus `json:"loadBalancer"`
}

func (w *world) checkStatuses(ctx context.Context, objects []plan.Object) error {
	for _, o := range objects {
		obj, err := parse(w.manifest(o))
		if err != nil {
			return err
		}
		err = w.cluster.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if apierrors.IsNotFound(err) && o.Place == plan.Absent {
			continue
		}
		var read struct {
			Status status `json:"status"`
		}
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &read)
		}
		if err != nil {
			return err
		}
		if o.Place == plan.Absent || (len(obj.GetFinalizers()) == 0) != (o.Place == plan.Hidden) || !w.tellsTruth(o, read.Status) {
			return fmt.Errorf("%s has the finalizers %v and the status %+v", o, obj.GetFinalizers(), read.Status)
		}
	}
	return nil
}

func (w *world) tellsTruth(o plan.Object, s status) bool {
	condition := tsv1.ConditionProxyReady
	switch {
	case o.Place == plan.Hidden:
		return len(s.Conditions)+len(s.LoadBalancer.Ingress) == 0
	case o.Kind == plan.Ingress:
		return len(s.LoadBalancer.Ingress) == 1 && s.LoadBalancer.Ingress[0].Hostname == w.plane.fqdn(o)
	case o.Kind == plan.Rival:
		return meta.IsStatusConditionFalse(s.Conditions, w.plane.refusal())
	case o.Kind == plan.Group:
		condition = tsv1.ConditionProxyGroupReady
	case o.Kind == plan.Connector:
		condition = tsv1.ConditionConnectorReady
	case o.Shared():
		condition = tsv1.ConditionIngressSvcConfigured
	case o.Place == plan.Grouped:
		condition = tsv1.ConditionEgressSvcReady
	}
	return meta.IsStatusConditionTrue(s.Conditions, condition)
}
