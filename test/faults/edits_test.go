package faults_test

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// edit writes an object as a user would, and does not wait for the operator.
func (w *world) edit(ctx context.Context, o plan.Object) error {
	if o.Place != plan.Absent {
		return w.apply(ctx, w.manifest(o))
	}
	obj, err := parse(w.manifest(o))
	if err != nil {
		return err
	}
	return w.cluster.Client.Delete(ctx, obj)
}

// apply applies manifests in order. It waits for what the API server does not
// know yet, such as a new kind, and for an earlier object of the name to go.
func (w *world) apply(ctx context.Context, manifests ...string) error {
	for _, manifest := range manifests {
		err := lab.Wait(ctx, *patience, func(ctx context.Context) error {
			obj, err := parse(manifest)
			if err != nil {
				return err
			}
			err = w.cluster.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test"), client.ForceOwnership)
			if err == nil && obj.GetDeletionTimestamp() != nil {
				return fmt.Errorf("the deleted %s %s is held by %v", obj.GetKind(), obj.GetName(), obj.GetFinalizers())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func parse(manifest string) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	return obj, yaml.Unmarshal([]byte(manifest), obj)
}

// manifest is the YAML of an object.
func (w *world) manifest(o plan.Object) string {
	switch o.Kind {
	case plan.Group:
		groupType := "ingress"
		if o.Name == plan.EgressGroup {
			groupType = "egress"
		}
		return fmt.Sprintf(
			"{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: %s}, spec: {type: %s, replicas: %d, tags: [%q]%s}}",
			o.Name, groupType, o.Replicas, o.Tag, fleetClass())
	case plan.Connector:
		return fmt.Sprintf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %s},
  spec: {hostnamePrefix: %s, replicas: %d, tags: [%q], subnetRouter: {advertiseRoutes: [%s/32]}%s}}`,
			o.Name, o.Hostname(), o.Replicas, o.Tag, w.route(o), fleetClass())
	case plan.Ingress:
		class := "tailscale"
		if o.Place == plan.Hidden {
			class = "other"
		}
		return ingress(o.Namespace, o.Name, class, o.Hostname(), w.annotations(o, ""))
	case plan.Egress:
		return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, annotations: {%s}},
  spec: {type: ExternalName, externalName: placeholder, ports: [{name: http, port: 80}]}}`,
			o.Namespace, o.Name, w.annotations(o, "tailscale.com/tailnet-fqdn: "+w.laptop.FQDN))
	}
	return appService(o.Namespace, o.Name, w.annotations(o, `tailscale.com/expose: "true"`))
}

// fleetClass ends the spec of a ProxyGroup or a Connector, which needs a class only for the kernel path.
func fleetClass() string {
	if *datapath == wire.DatapathKernel {
		return ", proxyClass: " + ownClass
	}
	return ""
}

// annotations put an object in its place. own is the one that its kind needs.
func (w *world) annotations(o plan.Object, own string) string {
	if o.Place == plan.Hidden {
		return ""
	}
	list := []string{w.plane.claim(o)}
	if own != "" {
		list = append(list, own, "tailscale.com/hostname: "+o.Hostname())
	}
	switch o.Place {
	case plan.Alone:
		list = append(list, "tailscale.com/proxy-class: "+ownClass)
	case plan.Grouped:
		list = append(list, "tailscale.com/proxy-group: "+o.Group)
	}
	return strings.TrimPrefix(strings.Join(list, ", "), ", ")
}

func tagAnnotation(o plan.Object) string { return fmt.Sprintf("tailscale.com/tags: %q", o.Tag) }

func ingress(namespace, name, class, host, annotations string) string {
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s, annotations: {%s}},
  spec: {ingressClassName: %s, tls: [{hosts: [%s]}], defaultBackend: {service: {name: app, port: {number: 80}}}}}`, namespace, name, annotations, class, host)
}

func appService(namespace, name, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, annotations: {%s}},
  spec: {selector: {app: app}, ports: [{name: http, port: 80, targetPort: 8080}]}}`, namespace, name, annotations)
}

// backend is a namespace with the lab's app, which answers under the namespace's name.
func backend(namespace string) []string {
	return []string{
		fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace),
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: %[1]s, name: app, labels: {app: app}},
  spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: lab-app, args: [-name, %[1]s]}]}}`, namespace),
		appService(namespace, "app", ""),
	}
}
