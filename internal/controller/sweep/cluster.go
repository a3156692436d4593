package sweep

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/wire"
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
	// devices are the IDs in any ledger or Secret.
	devices sets.Set[string]
	// replicas tells of each replica with a Secret whether it may hold an auth key.
	replicas map[string]bool
}

// storedFleet is a fleet of which some part exists.
type storedFleet struct {
	parent render.Parent
	ledger fleet.Ledger
	// unknown is true if a part is of a kind of parent that the sweep does not know.
	unknown bool
}

var knownParents = sets.New(names.ParentService, names.ParentIngress, names.ParentGateway, names.ParentConnector, names.ParentProxyGroup, names.ParentPeerRelay)

// newCluster sorts objects. It fails on a ledger that it cannot read, as that may hold any device.
func newCluster(namespace string, objects []client.Object) (*cluster, error) {
	c := &cluster{
		exposures: map[string]*towlinev1.Exposure{}, groups: sets.New[string](), relays: sets.New[string](), unplaced: map[render.Parent]bool{},
		fleets: map[string]*storedFleet{}, devices: sets.New[string](), replicas: map[string]bool{}, groupUIDs: sets.New[types.UID](),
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
		case *corev1.Secret:
			c.addSecret(obj)
		}
		if obj.GetNamespace() == namespace {
			if err := c.addPart(obj); err != nil {
				return nil, err
			}
		}
	}
	for _, e := range c.exposures {
		delete(c.unplaced, parentIn(render.ParentOf(e.Spec.Source).Labels()))
	}
	return c, nil
}

// spareUnwatched takes an object that the operator may not read to exist.
func (c *cluster) spareUnwatched(install *fleet.Config) {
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
	if fleet.IsCertificate(secret) {
		c.certificates = append(c.certificates, secret)
		return
	}
	replica := strings.TrimSuffix(secret.Name, names.ConfigSecret(""))
	if config, readable, _ := wire.ReadConfig(secret); readable && knownParents.Has(secret.Labels[names.LabelParentType]) {
		c.replicas[replica] = config.Node.AuthKey != ""
	} else if _, settled := c.replicas[replica]; !settled {
		c.replicas[replica] = true
	}
}

func (c *cluster) addPart(obj client.Object) error {
	labels := obj.GetLabels()
	name := labels[names.LabelFleet]
	// Grants follow their certificates, and name no parent.
	if name == "" || fleet.IsCertificate(obj) || labels[names.LabelPart] == render.PartGrant {
		return nil
	}
	// Nor do the Services for metrics and NodePorts, which go before the ledger.
	if _, service := obj.(*corev1.Service); service && labels[names.LabelParentType] == "" {
		return nil
	}
	stored := c.fleets[name]
	if stored == nil {
		stored = &storedFleet{parent: parentIn(labels)}
		c.fleets[name] = stored
	}
	stored.unknown = stored.unknown || labels[names.LabelManaged] != "true" || !knownParents.Has(labels[names.LabelParentType])
	cm, ok := obj.(*corev1.ConfigMap)
	if !ok || !fleet.IsLedger(cm) {
		return nil
	}
	var err error
	stored.parent = parentIn(labels)
	stored.ledger, err = fleet.ReadLedger(cm)
	for _, record := range stored.ledger.Devices {
		c.devices.Insert(record.ID)
	}
	return err
}

// parentIn reads a parent from labels, in which a long name is shortened.
func parentIn(labels map[string]string) render.Parent {
	return render.Parent{Type: labels[names.LabelParentType], Namespace: labels[names.LabelParentNamespace], Name: labels[names.LabelParent]}
}
