package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// object is of any kind, as most are only listed, patched and deleted.
type object = *unstructured.Unstructured

const (
	kindExposure = "Exposure"
)

const (
	rbacGroup      = ".rbac.authorization.k8s.io"
	admissionGroup = ".admissionregistration.k8s.io"
	gatewayGroup   = ".gateway.networking.k8s.io"
	monitorGroup   = ".monitoring.coreos.com"
)

// Kinds, each written Kind.group. Those that a cluster lacks are passed over.
var (
	workloadKinds = []string{"StatefulSet.apps", "Deployment.apps"}
	// Ledgers are ConfigMaps, and go last.
	partKinds = []string{
		"Service", "EndpointSlice.discovery.k8s.io", "PodDisruptionBudget.policy", "ServiceMonitor" + monitorGroup,
		"RoleBinding" + rbacGroup, "Role" + rbacGroup, "ServiceAccount", "Secret", "ConfigMap",
	}
	policyKinds = []string{"ValidatingAdmissionPolicyBinding" + admissionGroup, "ValidatingAdmissionPolicy" + admissionGroup}
	chartKinds  = []string{"PodMonitor" + monitorGroup, "PrometheusRule" + monitorGroup,
		"ConfigMap", "Secret", "ServiceAccount", "Role" + rbacGroup}
	// Remains finds an install by the last two.
	chartClusterKinds = []string{"RoleBinding" + rbacGroup, "ClusterRole" + rbacGroup,
		"IngressClass.networking.k8s.io", "ClusterRoleBinding" + rbacGroup}
	userKinds = []string{
		"Service", "Ingress.networking.k8s.io", "GatewayClass" + gatewayGroup,
		"Gateway" + gatewayGroup, "ListenerSet" + gatewayGroup, "HTTPRoute" + gatewayGroup, "GRPCRoute" + gatewayGroup,
		"TLSRoute" + gatewayGroup, "TCPRoute" + gatewayGroup, "UDPRoute" + gatewayGroup, "BackendTLSPolicy" + gatewayGroup,
	}
)

var chartLabels = client.MatchingLabels{"app.kubernetes.io/name": names.Chart, "app.kubernetes.io/managed-by": "Helm"}

// inventory is what an install has in the cluster.
type inventory struct {
	client    client.Client
	namespace string

	id string
	// operator is nil after `helm uninstall`.
	operator  *appsv1.Deployment
	installed installed.Operator
	ownerTag  string
	secrets   []corev1.Secret
	ledgers   map[string]state.Ledger
	tailnets  []tsv1.Tailnet
	exposures []towlinev1.Exposure

	// orphaned is true once both the operator and its ID are gone. sightings then stand in for the ledgers.
	orphaned bool
	// trustNames is Options.TrustNames.
	trustNames bool
	sightings  []sighting

	// name is that of the operator's Deployment and ServiceAccount, also once they are gone.
	name string
	// deviceSecret is the operator's OPERATOR_SECRET.
	deviceSecret string

	// These are deleted. kinds are the CRDs, and custom their objects.
	workloads, parts, policies, kinds, custom, clientSecrets, chart []object
	// users are kept.
	users []object
}

func takeInventory(ctx context.Context, c client.Client, opts Options) (*inventory, error) {
	in := &inventory{client: c, namespace: opts.Namespace, id: opts.OperatorID, trustNames: opts.TrustNames,
		ledgers: map[string]state.Ledger{}}
	for _, read := range []func(context.Context) error{in.readInstall, in.readSettings,
		in.readRecords, in.readSightings, in.readMade, in.readKinds, in.readClientSecrets, in.readChart, in.readUsers} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// readInstall makes sure that the namespace has an install, and the cluster no
// other operator: the CRDs and finalizers would be that one's too.
func (in *inventory) readInstall(ctx context.Context) error {
	var secrets corev1.SecretList
	deployments, err := incluster.Operators(ctx, in.client)
	if err = errors.Join(err, in.client.List(ctx, &secrets, client.InNamespace(in.namespace))); err != nil {
		return fmt.Errorf("reading the cluster, which takes an administrator's rights: %w", err)
	}
	in.secrets = secrets.Items
	var other *appsv1.Deployment
	for _, d := range deployments {
		if d.Namespace == in.namespace && installed.IsTowline(&d) {
			in.operator = &d
		} else {
			other = &d
		}
	}
	id := in.secret(names.IDSecret)
	if in.orphaned = id == nil && in.operator == nil; in.orphaned {
		if err := in.checkRemains(ctx); err != nil {
			return err
		}
	}
	switch {
	case other != nil:
		return fmt.Errorf(
			"the Deployment %s/%s is another operator, Tailscale's or Towline's, which uses the same CRDs and objects: remove it first, "+
				"or use helm uninstall, which keeps them",
			other.Namespace, other.Name)
	case id != nil:
		in.id = wire.InstallID(id)
	}
	return nil
}

func (in *inventory) secret(name string) *corev1.Secret {
	for i := range in.secrets {
		if in.secrets[i].Name == name {
			return &in.secrets[i]
		}
	}
	return nil
}

// readRecords reads what tells of the tailnets.
func (in *inventory) readRecords(ctx context.Context) error {
	var ledgers corev1.ConfigMapList
	var exposures towlinev1.ExposureList
	var tailnets tsv1.TailnetList
	err := errors.Join(
		in.client.List(ctx, &ledgers, client.InNamespace(in.namespace), client.MatchingLabels{names.LabelPart: render.PartLedger}),
		kube.IgnoreAbsent(in.client.List(ctx, &exposures, client.InNamespace(in.namespace))),
		kube.IgnoreAbsent(in.client.List(ctx, &tailnets)))
	if err != nil {
		return fmt.Errorf("reading the operator's records: %w", err)
	}
	in.exposures, in.tailnets = exposures.Items, tailnets.Items
	for _, cm := range ledgers.Items {
		if !state.IsLedger(&cm) {
			continue
		}
		if in.ledgers[cm.Labels[names.LabelFleet]], err = state.ReadLedger(&cm); err != nil {
			return err
		}
	}
	return nil
}

// tailnetNames names each tailnet that may hold something of ours; "" is the operator's own.
func (in *inventory) tailnetNames() []string {
	named := sets.New("")
	for _, ledger := range in.ledgers {
		named.Insert(ledger.Tailnet)
	}
	for _, e := range in.exposures {
		named.Insert(e.Spec.Tailnet)
	}
	for _, s := range in.sightings {
		named.Insert(s.tailnet)
	}
	for _, resource := range in.tailnets {
		named.Insert(resource.Name)
	}
	return sets.List(named)
}

// made reports whether the operator made an object in its namespace, or inherited it.
func (in *inventory) made(obj client.Object) bool {
	labels := obj.GetLabels()
	if labels[names.LabelManaged] == "true" || labels[names.LabelFleet] != "" || upstream.ParentOf(obj).Type != "" {
		return obj.GetName() != upstream.ACMEAccounts // It is meant to outlast an install.
	}
	switch kind, name := obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName(); {
	case name == ca.Name:
		stored := in.secret(name)
		return kind == "ConfigMap" || kind == "Secret" && stored != nil && ca.IsOurs(stored.Data)
	case name == upstream.Proxies && in.secret(names.TakeoverSecret) != nil:
		// A takeover leaves these for as long as a Pod of Tailscale's runs.
		return kind == "ServiceAccount" || kind == "Role" || kind == "RoleBinding"
	case (name == upstream.Operator || name == in.deviceSecret) && in.id != "" && (kind == "Secret" || kind == ""):
		// The ID was taken from this device, which served the operator that came before.
		state := in.secret(name)
		return state != nil && wire.NodeID(state) == in.id
	}
	return false
}

func (in *inventory) readMade(ctx context.Context) error {
	made := func(obj object) bool { return in.made(obj) }
	var errs [4]error
	in.workloads, errs[0] = in.list(ctx, workloadKinds, made, client.InNamespace(in.namespace))
	in.parts, errs[1] = in.list(ctx, partKinds, made, client.InNamespace(in.namespace))
	in.policies, errs[2] = in.list(ctx, policyKinds, nil, client.MatchingLabels{names.LabelParentType: names.ParentGroupPolicy})
	var beside []object
	beside, errs[3] = in.listBesideUsers(ctx)
	in.parts = append(beside, in.parts...)
	return errors.Join(errs[:]...)
}

// listBesideUsers finds what the operator has made in users' namespaces. The garbage
// collector would leave it: its owner stays, or cannot be confirmed as gone once the CRD is.
func (in *inventory) listBesideUsers(ctx context.Context) ([]object, error) {
	elsewhere := func(obj object) bool { return obj.GetNamespace() != in.namespace }
	owned := func(obj object) bool { return metav1.GetControllerOf(obj) != nil }
	ofEgress, err1 := in.list(ctx, []string{"Service", "EndpointSlice.discovery.k8s.io"}, elsewhere,
		client.MatchingLabels{names.LabelParentType: names.ParentTailnetEgress})
	ofPods, err2 := in.list(ctx, []string{"Service"}, owned, client.HasLabels{names.LabelPodsOf})
	isJWKS := func(obj object) bool { return obj.GetName() == names.JWKSConfigMap }
	keys, err3 := in.list(ctx, []string{"ConfigMap"}, isJWKS, client.HasLabels{names.LabelPart})
	return slices.Concat(ofEgress, ofPods, keys), errors.Join(err1, err2, err3)
}

// readClientSecrets finds the Secrets of OIDCClients, which the garbage collector leaves once the CRD is gone.
func (in *inventory) readClientSecrets(ctx context.Context) (err error) {
	in.clientSecrets, err = in.list(ctx, []string{"Secret"}, func(secret object) bool {
		owner := metav1.GetControllerOf(secret)
		return owner != nil && owner.APIVersion == towlinev1.GroupVersion.String()
	}, client.MatchingLabels{names.LabelPart: render.PartClientSecret})
	return err
}

// readKinds finds our CRDs, that of Exposures first: they name Tailnets, so they must not outlast them.
func (in *inventory) readKinds(ctx context.Context) error {
	for _, version := range []schema.GroupVersion{towlinev1.GroupVersion, tsv1.GroupVersion} {
		var served []string
		kinds, err := in.list(ctx, []string{"CustomResourceDefinition.apiextensions.k8s.io"}, func(crd object) bool {
			kind := text(crd.Object, "spec", "names", "kind")
			ours := text(crd.Object, "spec", "group") == version.Group && in.client.Scheme().Recognizes(version.WithKind(kind))
			if ours {
				served = append(served, kind+"."+version.Group)
			}
			return ours
		})
		if err != nil {
			return err
		}
		custom, err := in.list(ctx, served, nil)
		if err != nil {
			return err
		}
		in.kinds, in.custom = append(in.kinds, kinds...), append(in.custom, custom...)
	}
	return nil
}

// readChart finds the chart's objects, but for the Deployment, and Helm's records of its releases.
func (in *inventory) readChart(ctx context.Context) error {
	ours := client.InNamespace(in.namespace)
	releases := releasesOfChart(in.secrets)
	clusterWide, err1 := in.list(ctx, chartClusterKinds, nil, chartLabels)
	local, err2 := in.list(ctx, chartKinds, nil, chartLabels, ours)
	records, err3 := in.list(ctx, []string{"Secret"}, func(s object) bool {
		return releases.Has(s.GetLabels()["name"])
	}, ours, client.MatchingLabels{"owner": "helm"})
	// The operator makes this on the chart's behalf.
	class, err4 := in.list(ctx, []string{"GatewayClass" + gatewayGroup}, isOurClass, client.MatchingLabels{names.LabelManaged: "true"})
	in.chart = slices.Concat(class, clusterWide, local, records)
	return errors.Join(err1, err2, err3, err4)
}

func (in *inventory) readUsers(ctx context.Context) error {
	doomed := sets.New[string]()
	for _, obj := range slices.Concat(in.parts, in.chart) {
		doomed.Insert(title(obj))
	}
	marked := func(obj object) bool { return !doomed.Has(title(obj)) && in.marks(obj) }
	sources, err1 := in.list(ctx, userKinds, marked)
	credentials, err2 := in.list(ctx, []string{"Secret"}, marked, client.InNamespace(in.namespace))
	in.users = slices.Concat(sources, credentials)
	return errors.Join(err1, err2)
}

// list lists the objects of some kinds that keep accepts, or all if that is nil.
func (in *inventory) list(ctx context.Context, kinds []string, keep func(object) bool, options ...client.ListOption) ([]object, error) {
	var found []object
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{}
		served, err := in.client.RESTMapper().RESTMapping(schema.ParseGroupKind(kind))
		if err == nil {
			list.SetGroupVersionKind(served.GroupVersionKind.GroupVersion().WithKind(served.GroupVersionKind.Kind + "List"))
			err = in.client.List(ctx, list, options...)
		}
		if kube.IgnoreAbsent(err) != nil {
			return nil, fmt.Errorf("listing each %s: %w", kind, err)
		}
		slices.SortFunc(list.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(title(&a), title(&b)) })
		for i := range list.Items {
			if keep == nil || keep(&list.Items[i]) {
				found = append(found, &list.Items[i])
			}
		}
	}
	return found, nil
}

// text gives a nested string, or "".
func text(content map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(content, path...)
	return value
}
