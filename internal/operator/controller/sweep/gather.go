package sweep

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// readCluster lists everything that a decision rests on, or fails.
func readCluster(ctx context.Context, from client.Reader, install *install.Config) (*cluster, error) {
	var objects []client.Object
	read := func(list client.ObjectList, options ...client.ListOption) error {
		if err := from.List(ctx, list, options...); err != nil {
			return fmt.Errorf("reading the cluster: %w", err)
		}
		return meta.EachListItem(list, func(obj runtime.Object) error {
			objects = append(objects, obj.(client.Object))
			return nil
		})
	}
	ours := client.InNamespace(install.Namespace)
	// Owners are made before their parts, so they are listed after them.
	errs := []error{read(&corev1.SecretList{}, ours)}
	for _, list := range state.PartLists() {
		switch list.(type) {
		case *corev1.SecretList, *corev1.ServiceList: // These are listed whole.
		default:
			errs = append(errs, read(list, ours, client.HasLabels{names.LabelFleet}))
		}
	}
	watched := install.Watched
	if watched == nil {
		watched = []string{corev1.NamespaceAll}
	}
	for _, namespace := range watched {
		errs = append(errs, read(&corev1.ServiceList{}, client.InNamespace(namespace)),
			read(&networkingv1.IngressList{}, client.InNamespace(namespace)), read(&towlinev1.TailnetEgressList{}, client.InNamespace(namespace)))
		if install.GatewayAPI {
			errs = append(errs, readGateways(read, namespace))
		}
	}
	errs = append(errs, read(&tsv1.ConnectorList{}), read(&towlinev1.ExposureList{}, ours),
		read(&tsv1.ProxyGroupList{}), read(&tsv1.PeerRelayList{}))
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	c := newCluster(install.Namespace, objects)
	c.spareUnwatched(install)
	return c, nil
}

// readTailnet lists a tailnet. If that shows any debris, or lacks a claimed share, it fails unless the listing can be trusted.
func (s *sweeper) readTailnet(ctx context.Context, name string, c *cluster, claimed sets.Set[string]) (listing, error) {
	listed, us := listing{tailnet: name}, s.identity()
	net, err := s.fleets.Tailnets(ctx, name)
	if err != nil {
		return listed, err
	}
	if listed.keys, err = net.Keys(ctx); tailnet.Denied(err) {
		return listed, err
	} else if err != nil {
		log.FromContext(ctx).V(1).Info("leaving unused auth keys to expire", "tailnet", name, "cause", err.Error())
	}
	// An install with no ingress group needs no right to shared addresses.
	switch listed.addresses, err = net.SharedAddresses(ctx); {
	case tailnet.Is(err, tailnet.Forbidden):
		listed.shares = claimed
	case err != nil:
		return listed, err
	default:
		listed.shares = us.sharesIn(listed.addresses)
	}
	// Only a device with the owner tag can be debris, so the others are needed only to judge debris.
	if net.Finder != nil {
		if us.tag != "" {
			if listed.devices, err = net.Finder.FindDevices(ctx, tailnet.DeviceFilter{Tag: us.tag}); err != nil {
				return listed, err
			}
		}
		if len(c.strayIn(listed, us)) == 0 && listed.shares.IsSuperset(claimed) {
			return listed, nil
		}
	}
	if listed.devices, err = net.Devices(ctx); err != nil {
		return listed, err
	}
	return listed, confirmListing(ctx, net, c, listed)
}

// confirmListing returns an error for a listing of devices that is partial, or of another tailnet.
func confirmListing(ctx context.Context, net *tailnet.Tailnet, c *cluster, listed listing) error {
	missing, err := c.checkListing(listed)
	if err != nil {
		return err
	}
	for _, id := range missing {
		if _, err := net.Device(ctx, id); err == nil {
			return fmt.Errorf("its listing is partial, as it lacks device %s", id)
		} else if !tailnet.Is(err, tailnet.NotFound) {
			return err
		}
	}
	return nil
}

// readGateways lists a namespace's Gateways, if the cluster has that kind.
// Unstructured objects are read past the cache, which could not drop the kind again.
func readGateways(read func(client.ObjectList, ...client.ListOption) error, namespace string) error {
	for _, version := range gateway.Definitions[gateway.KindGateway].Versions {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: gatewayv1.GroupName, Version: version, Kind: "GatewayList"})
		if err := read(list, client.InNamespace(namespace)); !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
