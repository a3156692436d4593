package uninstall

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// stopSeconds lets a replica withdraw its addresses and drain. An egress
	// replica would wait minutes more, for others to take its traffic.
	stopSeconds = 30
	// patience bounds each wait for objects to go.
	patience     = 5 * time.Minute
	pollInterval = 500 * time.Millisecond
)

// stopOperator scales the Deployment down. It stays for now, as it holds the settings that a later run needs.
func (p *Plan) stopOperator(ctx context.Context) error {
	operator := p.found.operator
	if operator != nil {
		if err := p.client.Patch(ctx, operator,
			client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))); kube.IgnoreAbsent(err) != nil {
			return err
		}
	}
	// Its Pods can outlast `helm uninstall` by a moment.
	return awaitNone(ctx, "if something scales the operator up again, such as Argo CD or Flux, suspend that", func() ([]object, error) {
		return p.found.list(ctx, []string{"Pod"}, func(pod object) bool {
			// A node that shuts down leaves Pods that have ended, and that nothing deletes.
			phase := corev1.PodPhase(text(pod.Object, "status", "phase"))
			return text(pod.Object, "spec", "serviceAccountName") == p.found.name && phase != corev1.PodFailed && phase != corev1.PodSucceeded
		}, client.InNamespace(p.Namespace), client.MatchingLabels{"app": p.found.name})
	})
}

// stopProxies comes before the tailnets, so that no late login leaves a device.
// It also lifts the admission policies, which could refuse the release of users' objects.
func (p *Plan) stopProxies(ctx context.Context) error {
	if err := p.found.readMade(ctx); err != nil {
		return err
	}
	if err := p.delete(ctx, slices.Concat(p.found.policies, p.found.workloads)); err != nil {
		return err
	}
	return awaitNone(ctx, "if its node is lost, delete the Pod with --force", func() ([]object, error) {
		pods, err := p.found.list(ctx, []string{"Pod"}, func(pod object) bool { return p.found.made(pod) }, client.InNamespace(p.Namespace))
		for _, pod := range pods {
			if grace := pod.GetDeletionGracePeriodSeconds(); err == nil && (grace == nil || *grace > stopSeconds) {
				err = kube.IgnoreAbsent(p.client.Delete(ctx, pod, client.GracePeriodSeconds(stopSeconds)))
			}
		}
		return pods, err
	})
}

func (p *Plan) deleteParts(ctx context.Context) error { return p.delete(ctx, p.found.parts) }

func (p *Plan) deleteKinds(ctx context.Context) error {
	if err := p.delete(ctx, slices.Concat(p.found.clientSecrets, p.found.custom, p.found.kinds)); err != nil {
		return err
	}
	return awaitNone(ctx, "an object of that kind has another controller's finalizer", func() ([]object, error) {
		p.found.kinds, p.found.custom = nil, nil
		err := p.found.readKinds(ctx)
		return p.found.kinds, err
	})
}

func (p *Plan) deleteChart(ctx context.Context) error {
	if err := p.delete(ctx, p.found.chart); err != nil {
		return err
	}
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: p.Namespace, Name: name} }
	last := []client.Object{&coordinationv1.Lease{ObjectMeta: named(names.Lease)}}
	if p.found.operator != nil {
		last = append(last, p.found.operator)
	}
	for _, obj := range append(last, &corev1.Secret{ObjectMeta: named(names.IDSecret)}) {
		if err := p.client.Delete(ctx, obj); kube.IgnoreAbsent(err) != nil {
			return fmt.Errorf("deleting %s: %w", obj.GetName(), err)
		}
	}
	return nil
}

// delete deletes objects in order, without the finalizers that no operator is left to release.
func (p *Plan) delete(ctx context.Context, objects []object) error {
	for _, obj := range objects {
		if len(ourFinalizers(obj)) > 0 {
			if err := p.release(ctx, obj, false); err != nil {
				return err
			}
		}
		if err := p.client.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground)); kube.IgnoreAbsent(err) != nil {
			return fmt.Errorf("deleting %s: %w", title(obj), err)
		}
	}
	return nil
}

// awaitNone waits until list gives nothing. advice is for when something stays.
func awaitNone(ctx context.Context, advice string, list func() ([]object, error)) error {
	for deadline := time.Now().Add(patience); ; {
		left, err := list()
		if err != nil || len(left) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is still there after %s: %s", title(left[0]), patience, advice)
		}
		if err := wait.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
