package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
	gatewayapi "github.com/towline-k8s/towline/internal/translate/gateway"
)

// State sums up a Row.
type State string

// The states. docs/troubleshoot/status.md says what each means.
const (
	Serving  State = "Serving"
	Degraded State = "Degraded"
	Waiting  State = "Waiting"
	Failing  State = "Failing"
	Ignored  State = "Ignored"
	Deleting State = "Deleting"
	// Deleted is seen only in a watch.
	Deleted State = "Deleted"
)

// Role is the direction and sort of traffic.
type Role string

// The roles.
const (
	RoleIngress   Role = "ingress"
	RoleEgress    Role = "egress"
	RoleRouter    Role = "router"
	RoleAPIServer Role = "apiserver"
	// RoleSingleSignOn is that of the issuer, and of its clients.
	RoleSingleSignOn Role = "sso"
)

// Row is one exposed thing. Its JSON is a published format: fields may be added, and none changes.
type Row struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Role      Role   `json:"role"`
	State     State  `json:"state"`

	ProxyGroup string `json:"proxyGroup,omitempty"`
	// PoolPod runs the device, if it is in the pool.
	PoolPod   string   `json:"poolPod,omitempty"`
	Hostname  string   `json:"hostname,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	Target    string   `json:"target,omitempty"`
	// Public is true if Funnel opens it to the internet.
	Public bool `json:"public,omitempty"`
	// Replicas is nil without an Exposure.
	Replicas          *Replicas          `json:"replicas,omitempty"`
	CertificateExpiry time.Time          `json:"certificateExpiry,omitzero"`
	Problem           *towlinev1.Problem `json:"problem,omitempty"`

	// Object and Exposure are nil if they are missing or hidden.
	Object   client.Object       `json:"-"`
	Exposure *towlinev1.Exposure `json:"-"`
	// Refused is true if Problem is why the object does not get what it asks for at all.
	Refused bool `json:"-"`
}

// Replicas counts a Row's proxies.
type Replicas struct {
	Serving int32 `json:"serving"`
	Wanted  int32 `json:"wanted"`
}

// Source identifies the Row's object.
func (r Row) Source() towlinev1.Source {
	return towlinev1.Source{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// Sources names each object that was read or has an Exposure, by namespace, kind and name.
func (s *Snapshot) Sources() []towlinev1.Source {
	sources := slices.AppendSeq(slices.Collect(maps.Keys(s.objects)), maps.Keys(s.exposures))
	slices.SortFunc(sources, func(a, b towlinev1.Source) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(sources)
}

// Rows has a Row for each Exposure, and for each object that asks for one in
// vain, by namespace, kind and name.
func (s *Snapshot) Rows() []Row {
	rows := []Row{}
	for _, source := range s.Sources() {
		rows = append(rows, s.rowsOf(source)...)
	}
	return rows
}

func (s *Snapshot) rowsOf(source towlinev1.Source) (rows []Row) {
	base := Row{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name, Object: s.objects[source]}
	if route, ok := gatewayapi.AsRoute(base.Object); ok {
		return s.routeRows(base, route)
	}
	if c, ok := base.Object.(*towlinev1.OIDCClient); ok {
		return []Row{s.clientRow(base, c)}
	}
	asked := s.request(base.Object, s.Settings.Defaults)
	if base.Role = roleOf(source.Kind, asked.egress); asked.issuer {
		base.Role = RoleSingleSignOn
	}
	exposures := slices.SortedFunc(slices.Values(s.exposures[source]), func(a, b *towlinev1.Exposure) int {
		return cmp.Compare(a.Name, b.Name)
	})
	if !asked.exposed && len(exposures) == 0 {
		if asked.warning == nil {
			return nil
		}
		base.State, base.Problem, base.Refused = Ignored, asked.warning, true
		return []Row{base}
	}

	said := s.told(base.Object)
	switch {
	case !s.Settings.Fleets.Watches(source.Namespace):
		asked.refusal = notWatched(source.Namespace)
	case asked.exposed && asked.refusal == nil && !s.Hidden[KindExposure] && !slices.ContainsFunc(exposures, asked.metBy):
		asked.refusal = cmp.Or(said.problem, notActed)
		if !asked.refusal.Blocks() {
			asked.refusal = notActed
		}
	case translate.FailsAll(said.problem), kube.StepFailed(said.problem) && !slices.ContainsFunc(exposures, showsFailure):
		asked.refusal = cmp.Or(asked.refusal, said.problem)
	case said.problem != nil && said.problem.Severity == towlinev1.Notice:
		asked.warning = cmp.Or(asked.warning, said.problem)
	}
	if gateway, ok := base.Object.(*gatewayv1.Gateway); ok {
		asked.warning = kube.Worst(kube.Soften(said.problem), listenerProblem(gateway))
	}
	for _, e := range exposures {
		rows = append(rows, base.servedBy(e, asked))
	}
	if len(rows) == 0 {
		rows = append(rows, base.asTold(said, asked))
	}
	return rows
}

func showsFailure(e *towlinev1.Exposure) bool { return kube.StepFailed(e.Status.Problem) }

func notWatched(namespace string) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason.NamespaceNotWatched, Message: fmt.Sprintf(
		"the operator does not watch namespace %s: add it to the Helm value watchNamespaces", namespace)}
}

var notActed = &towlinev1.Problem{Reason: reason.Pending, Severity: towlinev1.Waiting, Message: "waiting for the operator to act on it"}

func roleOf(kind Kind, egress bool) Role {
	switch {
	case egress, kind == towlinev1.SourceTailnetEgress:
		return RoleEgress
	case kind == towlinev1.SourceConnector:
		return RoleRouter
	case kind == towlinev1.SourceProxyGroup, kind == towlinev1.SourceOperator:
		return RoleAPIServer
	}
	return RoleIngress
}

func (r Row) servedBy(e *towlinev1.Exposure, asked request) Row {
	status := e.Status
	r.Exposure, r.Role = e, roleOf(r.Kind, e.Spec.Egress != nil)
	r.Hostname, r.Addresses, r.Replicas = status.FQDN, status.Addresses, &Replicas{status.Serving, status.Replicas}
	if r.PoolPod = wire.AssignmentOf(e).Pod; e.Spec.Device == nil {
		r.ProxyGroup = e.Spec.Fleet
	}
	if e.Spec.Issuer() != nil {
		r.Role = RoleSingleSignOn
	}
	r.Public = e.Spec.HTTP != nil && e.Spec.HTTP.Funnel
	if egress := e.Spec.Egress; egress != nil {
		r.Target = cmp.Or(egress.FQDN, egress.IP)
	}
	if wide := e.Spec.WideEgress; wide != nil {
		r.Target = summary(wide.To)
	}
	if status.CertificateExpiry != nil {
		r.CertificateExpiry = status.CertificateExpiry.UTC()
	}
	if e.DeletionTimestamp != nil {
		r.State, r.Problem = Deleting, status.Problem
		return r
	}
	r.Refused = asked.refusal != nil
	r.Problem = cmp.Or(asked.refusal, kube.Worst(status.Problem, asked.warning))
	r.settle(e.Ready() && !translate.FailsAll(r.Problem))
	return r
}

func (r Row) asTold(said told, asked request) Row {
	r.Hostname, r.Addresses = said.hostname, said.addresses
	annotations := r.Object.GetAnnotations()
	r.ProxyGroup = annotations[names.AnnotationProxyGroup]
	r.Public = translate.OpensFunnel(r.Object) && r.Kind != towlinev1.SourceService && r.ProxyGroup == "" && r.Hostname != ""
	if r.Role == RoleEgress {
		r.Target = cmp.Or(annotations[names.AnnotationTailnetFQDN],
			annotations[names.AnnotationTailnetIP], annotations[names.AnnotationTailnetIPOld])
	}
	if te, ok := r.Object.(*towlinev1.TailnetEgress); ok {
		r.Target = summary(te.Spec.To)
	}
	r.Refused = asked.refusal != nil
	r.Problem = cmp.Or(asked.refusal, said.problem, asked.warning)
	r.settle(said.confirmed && !r.Refused)
	if r.Object.GetDeletionTimestamp() != nil {
		r.State = Deleting
	}
	return r
}

// settle sets the State, and sees to it that every other state than Serving has a Problem.
func (r *Row) settle(serves bool) {
	if count := r.Replicas; serves && r.Problem == nil && count != nil && count.Serving < count.Wanted {
		r.Problem = &towlinev1.Problem{Reason: reason.ReplicasMissing, Severity: towlinev1.Notice,
			Message: fmt.Sprintf("only %d of %d replicas serve it", count.Serving, count.Wanted)}
	}
	if !serves && !r.Problem.Blocks() {
		r.Problem = &towlinev1.Problem{Reason: reason.Pending, Severity: towlinev1.Waiting,
			Message: "waiting for a proxy to confirm that it serves"}
	}
	switch {
	case serves && r.Problem == nil:
		r.State = Serving
	case serves:
		r.State = Degraded
	case r.Problem.Severity == towlinev1.Waiting:
		r.State = Waiting
	default:
		r.State = Failing
	}
}

// summary names the first target, and counts the rest.
func summary(targets []towlinev1.EgressTarget) string {
	switch len(targets) {
	case 0:
		return ""
	case 1:
		return targets[0].String()
	}
	return fmt.Sprintf("%s,+%d", targets[0], len(targets)-1)
}
