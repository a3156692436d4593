package sweep

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// cluster is what the cluster asks for and what it holds, at one moment.
type cluster struct {
	exposures      map[string]*towlinev1.Exposure
	groups, relays sets.Set[string]
	groupUIDs      sets.Set[types.UID]
	// unplaced are the users' objects that have no Exposure, with whether each
	// asks for a shared address. Such an object may be invalid for now, or wait
	// for its group after a restore, so what is stored for it stays.
	unplaced map[render.Parent]bool

	fleets       map[string]*storedFleet
	certificates []*corev1.Secret
	records      []*corev1.ConfigMap
	// precious has, by UID, the issued certificates and the records of addresses.
	precious map[string]client.Object
	// id is the install's Secret, which is empty if it is missing.
	id *corev1.Secret
	// restored says that the ID, or any state, came from a backup.
	restored bool
	// devices are the IDs in any ledger or Secret.
	devices sets.Set[string]
	// unreadable has an error for each ledger that cannot be read, and so may hold any device.
	unreadable []error
	// replicas tells of each replica with a Secret whether it may hold an auth key.
	replicas map[string]bool
}

// storedFleet is a fleet of which some part exists.
type storedFleet struct {
	parent render.Parent
	ledger state.Ledger
	// unknown is true if a part is of a kind of parent that the sweep does not know, or if the ledger is unreadable.
	unknown bool
	// state are the parts that name a device's key, and machineKeys those in its Secrets.
	state       []client.Object
	machineKeys sets.Set[string]
	hasWorkload bool
}

var knownParents = sets.New(names.ParentService, names.ParentIngress, names.ParentGateway,
	names.ParentConnector, names.ParentProxyGroup, names.ParentPeerRelay, names.ParentTailnetEgress)

// newCluster sorts objects.
func newCluster(namespace string, objects []client.Object) *cluster {
	c := &cluster{
		exposures: map[string]*towlinev1.Exposure{}, groups: sets.New[string](), relays: sets.New[string](), unplaced: map[render.Parent]bool{},
		fleets: map[string]*storedFleet{}, devices: sets.New[string](), replicas: map[string]bool{}, groupUIDs: sets.New[types.UID](),
		precious: map[string]client.Object{}, id: &corev1.Secret{},
	}
	for _, obj := range objects {
		switch obj := obj.(type) {
		case *towlinev1.Exposure:
			c.exposures[obj.Name] = obj
			continue
		case *tsv1.ProxyGroup:
			c.groups.Insert(obj.Name)
			c.groupUIDs.Insert(obj.UID)
		case *tsv1.PeerRelay:
			c.relays.Insert(obj.Name)
		case *corev1.Service:
			c.addSource(names.ParentService, obj, obj.Spec.Type != corev1.ServiceTypeExternalName)
		case *networkingv1.Ingress:
			c.addSource(names.ParentIngress, obj, true)
		case *unstructured.Unstructured:
			c.addSource(names.ParentGateway, obj, true)
		case *tsv1.Connector:
			c.addSource(names.ParentConnector, obj, false)
		case *towlinev1.TailnetEgress:
			c.addSource(names.ParentTailnetEgress, obj, false)
		case *corev1.Secret:
			c.addSecret(obj)
		case *corev1.ConfigMap:
			if render.IsAddress(obj) {
				c.records = append(c.records, obj)
				c.addPrecious(obj)
			}
		}
		if obj.GetNamespace() == namespace {
			c.addPart(obj)
		}
	}
	for _, e := range c.exposures {
		delete(c.unplaced, parentIn(render.ParentOf(e.Spec.Source).Labels()))
	}
	return c
}

// spareUnwatched takes an object that the operator may not read to exist.
func (c *cluster) spareUnwatched(install *install.Config) {
	spare := func(parent render.Parent) {
		if !install.Watches(parent.Namespace) || parent.Type == names.ParentGateway && !install.GatewayAPI {
			c.unplaced[parent] = false
		}
	}
	for _, stored := range c.fleets {
		spare(stored.parent)
	}
	for _, secret := range c.certificates {
		spare(parentIn(secret.Labels))
	}
}

func (c *cluster) addSource(parentType string, obj client.Object, inbound bool) {
	parent := render.Parent{Type: parentType, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	c.unplaced[parentIn(parent.Labels())] = inbound && obj.GetAnnotations()[names.AnnotationProxyGroup] != ""
}

func (c *cluster) addSecret(secret *corev1.Secret) {
	if id := wire.NodeID(secret); id != "" {
		c.devices.Insert(id)
	}
	if secret.Name == names.IDSecret {
		c.id, c.restored = secret, c.restored || kube.Restored(secret)
	}
	if state.IsCertificate(secret) {
		c.certificates = append(c.certificates, secret)
		if secret.Labels[names.LabelPart] != render.PartCopy && len(secret.Data[corev1.TLSCertKey]) > 0 {
			c.addPrecious(secret)
		}
		return
	}
	replica := strings.TrimSuffix(secret.Name, names.ConfigSecret(""))
	if config, readable, _ := wire.ReadConfig(secret); readable && knownParents.Has(secret.Labels[names.LabelParentType]) {
		c.replicas[replica] = config.Node.AuthKey != ""
	} else if _, settled := c.replicas[replica]; !settled {
		c.replicas[replica] = true
	}
}

func (c *cluster) addPrecious(obj client.Object) {
	c.precious[string(obj.GetUID())], c.restored = obj, c.restored || kube.Restored(obj)
}

// exposureOf names the Exposure that a certificate or the record of an address is for.
func exposureOf(obj client.Object) string {
	if render.IsAddress(obj) {
		return strings.TrimSuffix(obj.GetName(), render.AddressRecord(""))
	}
	return obj.GetAnnotations()[render.AnnotationExposure]
}

func (c *cluster) addPart(obj client.Object) {
	labels := obj.GetLabels()
	name := labels[names.LabelFleet]
	// Certificate Roles follow their certificates, and name no parent.
	if name == "" || state.IsCertificate(obj) || labels[names.LabelPart] == render.PartCertificateRole {
		return
	}
	// Nor do the Services for metrics and NodePorts, which go before the ledger.
	if _, service := obj.(*corev1.Service); service && labels[names.LabelParentType] == "" {
		return
	}
	stored := c.fleets[name]
	if stored == nil {
		stored = &storedFleet{parent: parentIn(labels), machineKeys: sets.New[string]()}
		c.fleets[name] = stored
	}
	stored.unknown = stored.unknown || labels[names.LabelManaged] != "true" || !knownParents.Has(labels[names.LabelParentType])
	if c.readPart(stored, obj) {
		stored.state, c.restored = append(stored.state, obj), c.restored || kube.Restored(obj)
	}
}

// readPart notes what a part says of the fleet's devices, and reports whether it names a device's key.
func (c *cluster) readPart(stored *storedFleet, obj client.Object) (isState bool) {
	switch obj := obj.(type) {
	case *appsv1.StatefulSet, *corev1.Pod:
		stored.hasWorkload = true
	case *corev1.Secret:
		key := wire.MachineKey(obj)
		if key != "" {
			stored.machineKeys.Insert(key)
		}
		return key != "" || wire.NodeID(obj) != ""
	case *corev1.ConfigMap:
		if !state.IsLedger(obj) {
			break
		}
		stored.parent = parentIn(obj.Labels)
		ledger, err := state.ReadLedger(obj)
		if err != nil {
			stored.unknown, c.unreadable = true, append(c.unreadable, err)
			break
		}
		stored.ledger = ledger
		for _, record := range stored.ledger.Devices {
			c.devices.Insert(record.ID)
			isState = isState || record.MachineKey != ""
		}
	}
	return isState
}

// parentIn reads a parent from labels, in which a long name is shortened.
func parentIn(labels map[string]string) render.Parent {
	return render.Parent{Type: labels[names.LabelParentType], Namespace: labels[names.LabelParentNamespace], Name: labels[names.LabelParent]}
}
