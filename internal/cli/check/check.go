// Package check predicts, without a cluster, what the operator makes of
// manifests: the names and routes that they get, and what is wrong with them.
package check

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// DefaultIngressClass is the class that the operator serves unless told otherwise.
const DefaultIngressClass = "tailscale"

// Options stand for the cluster that the manifests are meant for.
type Options struct {
	// Namespace is for objects that name none.
	Namespace string
	// Domain is the MagicDNS suffix of the default tailnet, if known.
	Domain string
	// GatewayClass is taken to be Towline's if it is not among the files.
	GatewayClass string
	Defaults     translate.Defaults
	// ServiceQuota is how many Tailscale Services a tailnet may have, or 0 for no warning.
	ServiceQuota int
	// Headscale is nil for Tailscale.
	Headscale *Headscale
}

// Reasons of the findings that are not the operator's own.
const (
	reasonUnreadable = "Unreadable"
	reasonIgnored    = "IgnoredField"
	reasonRefused    = "RefusedByCluster"
	reasonRepeated   = "ObjectRepeated"
	reasonAssumed    = "NotInFiles"
	reasonNameTaken  = "HostnameTaken"
	reasonDiffers    = "DiffersFromTailscale"
)

// Position is a line of an input.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Finding is something that the author of a manifest should know.
type Finding struct {
	Position
	Level  translate.Level
	Reason string
	// Object is empty when the text could not be read as one.
	Object  string
	Message string
}

// Differs reports whether the finding is about a difference from Tailscale's operator.
func (f Finding) Differs() bool {
	return f.Reason == reasonDiffers || f.Reason == translate.ReasonRangesEnforced
}

// Closes reports whether the finding is about a guard for which an object admits no tailnet device.
func (f Finding) Closes() bool {
	return translate.Finding{Reason: f.Reason, Message: f.Message}.Closes()
}

// Checker gathers inputs and then reports on them as a whole.
type Checker struct {
	options Options
	files   []string
	// objects are in the order of the files, less those that a later one repeats.
	objects []*object
	byID    map[towlinev1.Source]*object
	claims  map[claim]*object
	domains map[claim]*object
	// orders has the objects that need a new certificate, by tailnet.
	orders map[string][]*object
	report Report
	// boundaries is set by Finish.
	boundaries boundaries
	// classNoted keeps the note about the IngressClass to one for all Ingresses.
	classNoted bool
}

// New returns a Checker without inputs.
func New(options Options) *Checker {
	options.Defaults.IngressClass = cmp.Or(options.Defaults.IngressClass, DefaultIngressClass)
	options.GatewayClass = cmp.Or(options.GatewayClass, DefaultGatewayClass)
	return &Checker{options: options, byID: map[towlinev1.Source]*object{}, claims: map[claim]*object{}, domains: map[claim]*object{},
		orders: map[string][]*object{}}
}

// Finish translates the objects that were added. Call it once.
func (c *Checker) Finish() Report {
	c.boundaries = c.readBoundaries()
	for _, o := range c.objects {
		c.check(o)
	}
	c.checkServiceQuota()
	c.warnOfOrders()
	if c.report.Objects == 0 && c.report.Count(translate.Error) == 0 && len(c.files) > 0 {
		c.add(Finding{Position: Position{c.files[0], 1}, Level: translate.Error, Reason: reasonUnreadable,
			Message: "the input holds no Kubernetes object: check the path, or the command that printed it"})
	}
	order := map[string]int{}
	for i, file := range c.files {
		order[file] = i
	}
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(order[a.File], order[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return c.report
}

func (c *Checker) check(o *object) {
	if client, ok := o.value.(*towlinev1.OIDCClient); ok {
		c.checkClient(o, client)
		return
	}
	view := &cluster{checker: c, subject: o, groupType: tsv1.ProxyGroupTypeIngress}
	result := view.translate()
	if result.Form == translate.FormGroupEgress {
		view.groupType = tsv1.ProxyGroupTypeEgress
		result = view.translate()
	}
	result = c.limit(o, result)
	for _, f := range result.Findings {
		c.addf(o, f.Level, f.Reason, f.Field, "%s", f.Message)
	}
	view.noteAssumptions(result.Form)
	c.validate(o, result.Form)
	c.checkParents(o)
	c.checkLoneRoute(o)
	c.compare(o, result)
	if result.Spec != nil && !o.failed {
		c.claimNames(o, result.Spec)
	}
	if result.Spec != nil && !o.failed {
		c.noteOrder(o, result.Spec)
		c.report.Served = append(c.report.Served, Served{Position: o.at(""), Object: o.id.String(), Details: view.describe(result.Spec)})
	}
}

func (c *Checker) add(f Finding) { c.report.Findings = append(c.report.Findings, f) }

func (c *Checker) addf(o *object, level translate.Level, reason, field, format string, args ...any) {
	o.failed = o.failed || level == translate.Error
	f := Finding{Position: o.at(field), Level: level, Reason: reason, Object: o.id.String(), Message: fmt.Sprintf(format, args...)}
	if f.Closes() {
		f.Level = translate.Error // It is served all the same, so that it keeps its address.
	}
	c.add(f)
}

// claim is a hostname in a tailnet.
type claim struct{ tailnet, hostname string }

// claimNames reports an object that wants the name of an earlier one.
func (c *Checker) claimNames(o *object, spec *towlinev1.ExposureSpec) {
	o.shared = spec.Shared != nil
	for _, hostname := range hostnames(spec) {
		switch holder := c.claims[claim{spec.Tailnet, hostname}]; {
		case holder == nil, holder == o:
			c.claims[claim{spec.Tailnet, hostname}] = o
		case holder.shared || o.shared:
			c.addf(o, translate.Error, reasonNameTaken, nameField(o),
				"%s (%s) claims the name %q too, and only the first to be created gets it: choose another hostname", holder.id, holder.at(""), hostname)
		default:
			c.addf(o, translate.Warning, reasonNameTaken, nameField(o),
				"%s (%s) claims the name %q too, so the second device to join gets a suffix: choose another hostname",
				holder.id, holder.at(""), hostname)
		}
	}
}

func hostnames(spec *towlinev1.ExposureSpec) []string {
	switch {
	case spec.Shared != nil:
		return []string{spec.Shared.Hostname}
	case spec.Device != nil:
		return slices.Compact(slices.Clone(spec.Device.Hostnames))
	}
	return nil
}

// nameField is where an object's hostname is chosen.
func nameField(o *object) string {
	switch o.value.(type) {
	case *corev1.Service, *gatewayv1.Gateway:
		return hostnameField
	case *networkingv1.Ingress:
		return "spec.tls[0].hosts[0]"
	case *tsv1.ProxyGroup:
		return "spec.kubeAPIServer.hostname"
	case *towlinev1.TailnetEgress:
		return "metadata.name"
	default:
		return "spec.hostname"
	}
}
