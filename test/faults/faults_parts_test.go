package faults_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// parts names what serves an object just now. Of several replicas it takes the first.
type parts struct {
	exposure, statefulSet, pod string
	// replica names the state Secret.
	replica string
	// certificate names the Secret of its first certificate, if it has one.
	certificate string
}

func (w *world) partsOf(ctx context.Context, o plan.Object) (parts, error) {
	if o.Kind == plan.Group {
		return parts{statefulSet: o.Name, pod: names.Replica(o.Name, 0), replica: names.Replica(o.Name, 0)}, nil
	}
	var list towlinev1.ExposureList
	if err := w.cluster.Client.List(ctx, &list); err != nil {
		return parts{}, err
	}
	for _, e := range list.Items {
		if e.Spec.Source.Name != o.Name {
			continue
		}
		replica := names.Replica(e.Spec.Fleet, 0)
		p := parts{exposure: e.Name, statefulSet: e.Spec.Fleet, pod: replica, replica: replica}
		if assignment := wire.AssignmentOf(&e); assignment.Pod != "" {
			p.statefulSet, p.pod = names.Pool, assignment.Pod
		}
		if len(e.Status.Certificates) > 0 {
			p.certificate = e.Status.Certificates[0].Secret
		}
		return p, nil
	}
	return parts{}, errMissed
}

// harmPart injects a fault that has a target, and notes what may rightly fail or change because of it.
func (r *run) harmPart(ctx context.Context, f plan.Fault) (ending, error) {
	p, err := r.partsOf(ctx, f.Target)
	if err != nil {
		return nil, err
	}
	switch f.Harm {
	case plan.KillProxy:
		return nil, r.kill(ctx, p.pod)
	case plan.CutOffProxy:
		return r.cutOff(ctx, p.pod)
	case plan.DeleteStatefulSet:
		r.traffic.touch(names.Replica(p.statefulSet, 0), names.Replica(p.statefulSet, 1))
		return nil, r.deleteOurs(ctx, &appsv1.StatefulSet{}, p.statefulSet)
	case plan.DeleteExposure:
		r.identities.allow(ofObject(f.Target))
		return nil, r.deleteOurs(ctx, &towlinev1.Exposure{}, p.exposure)
	case plan.DeleteCertificate:
		return nil, r.deleteOurs(ctx, &corev1.Secret{}, p.certificate)
	case plan.DeleteService:
		r.identities.allow(serviceName(f.Target))
		if _, err := r.tailnet.Service(serviceName(f.Target)); err != nil {
			return nil, errMissed
		}
		return nil, r.tailnet.DeleteService(serviceName(f.Target))
	}
	return nil, r.harmIdentity(ctx, f, p)
}

func (r *run) harmIdentity(ctx context.Context, f plan.Fault, p parts) error {
	var state corev1.Secret
	if err := r.cluster.Client.Get(ctx, r.ours(p.replica), &state); err != nil {
		return err
	}
	id := wire.NodeID(&state)
	switch f.Harm {
	case plan.DeleteState:
		// The Secret is the only proof of a device that is too new for the operator's ledger.
		if id == "" || id != r.identities.known[p.replica] {
			return errMissed
		}
		r.identities.inMemory[p.replica] = keeper{p.pod, f.Target.Name}
		return r.cluster.Client.Delete(ctx, &state)
	case plan.DeleteDevice, plan.ExpireNodeKey:
		// In the pool no Pod has the replica's name, so the device's neighbours stay untouched.
		r.traffic.touch(p.replica)
		r.identities.allow(p.replica)
		if f.Harm == plan.DeleteDevice {
			return r.plane.deleteDevice(ctx, id)
		}
		return r.plane.expireDevice(ctx, id)
	}
	return fmt.Errorf("the suite cannot inject %q", f.Sort)
}

func (w *world) deleteOurs(ctx context.Context, obj client.Object, name string) error {
	if name == "" {
		return errMissed
	}
	obj.SetNamespace(w.cluster.Namespace)
	obj.SetName(name)
	return w.cluster.Client.Delete(ctx, obj)
}

// serviceName names an object's Tailscale Service.
func serviceName(o plan.Object) string { return "svc:" + o.Hostname() }
