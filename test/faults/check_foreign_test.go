package faults_test

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/test/faults/plan"
)

// foreignObjects look like the operator's, or like ones that it serves.
var foreignObjects = []string{
	"{apiVersion: v1, kind: Secret, metadata: {namespace: tailscale, name: shared-in-7}, stringData: {device_id: n000001CNTRL}}",
	"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: tailscale, name: shared-in-7-report}, data: {mine: 'yes'}}",
	`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: tailscale, name: ts-theirs}, spec: {replicas: 0,
  selector: {matchLabels: {app: theirs}}, template: {metadata: {labels: {app: theirs}}, spec: {containers: [{name: app, image: lab-app}]}}}}`,
	`{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: theirs},
  spec: {type: LoadBalancer, loadBalancerClass: example.com/other, ports: [{port: 80}]}}`,
	ingress(plan.Namespace, "theirs", "other", "theirs", ""),
}

// addForeign makes what belongs to others.
func (w *world) addForeign(ctx context.Context) error {
	return errors.Join(w.plane.addForeign(ctx), w.apply(ctx, foreignObjects...))
}

// describeForeign gives a line for each thing that addForeign made and that still exists.
func (w *world) describeForeign(ctx context.Context) ([]string, error) {
	lines, err := w.plane.describeForeign(ctx)
	if err != nil {
		return nil, err
	}
	for _, manifest := range foreignObjects {
		obj, err := parse(manifest)
		if err == nil {
			err = client.IgnoreNotFound(w.cluster.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj))
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("%s %s at version %q", obj.GetKind(), obj.GetName(), obj.GetResourceVersion()))
	}
	return lines, nil
}

func (w *world) checkForeignUnchanged(ctx context.Context) error {
	now, err := w.describeForeign(ctx)
	if was, is := without(w.foreign, now), without(now, w.foreign); err == nil && len(was)+len(is) > 0 {
		return fmt.Errorf("%q became %q", was, is)
	}
	return err
}
