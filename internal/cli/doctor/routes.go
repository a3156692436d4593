package doctor

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

func isRoute(kind status.Kind) bool { return slices.Contains(gateway.RouteKinds, gateway.Kind(kind)) }

func sourceOf(ref gateway.Ref) towlinev1.Source {
	return towlinev1.Source{Kind: status.Kind(ref.Kind), Namespace: ref.Namespace, Name: ref.Name}
}

// parentsOf lists the Gateways and ListenerSets that a route names. Any other object has none.
func (d *Doctor) parentsOf(source towlinev1.Source) (parents []towlinev1.Source) {
	route, _ := gateway.AsRoute(d.snapshot.Object(source))
	for _, ref := range route.Parents {
		if parent, ok := gateway.Parent(ref, source.Namespace); ok {
			parents = append(parents, sourceOf(parent))
		}
	}
	return parents
}

// refusedRoutes gives the rows of the path's Gateway's routes that are not served as written.
func (p *path) refusedRoutes() (rows []status.Row) {
	if p.row.Kind != towlinev1.SourceGateway {
		return nil
	}
	for _, row := range p.rows {
		if isRoute(row.Kind) && slices.Contains(p.parentsOf(row.Source()), p.row.Source()) &&
			(p.onlyRoute == "" || p.onlyRoute == row.Source().String()) {
			rows = append(rows, row)
		}
	}
	return rows
}

// parentPaths gives the paths of a route's Gateways that are ours and in sight, narrowed to the route.
func (d *Doctor) parentPaths(ctx context.Context, route towlinev1.Source) (paths []*path) {
	parents := d.parentsOf(route)
	for i, parent := range parents {
		var set gatewayv1.ListenerSet
		if gateway.Kind(parent.Kind) == gateway.KindListenerSet &&
			d.cluster.Get(ctx, client.ObjectKey{Namespace: parent.Namespace, Name: parent.Name}, &set) == nil {
			owner, _ := gateway.SetParent(&set)
			parents[i] = sourceOf(owner)
		}
	}
	for _, parent := range distinct(parents) {
		home := d
		if scope := d.snapshot.Scope; scope.Namespace != "" && scope.Namespace != parent.Namespace {
			home, scope.Namespace = new(*d), parent.Namespace
			if home.read(ctx, scope) != nil {
				continue
			}
			home.rows = append(home.rows, slices.DeleteFunc(slices.Clone(d.rows), func(r status.Row) bool { return r.Source() != route })...)
		}
		if !home.hasRow(parent) {
			continue
		}
		for _, p := range home.pathsOf(parent) {
			p.onlyRoute, paths = route.String(), append(paths, p)
		}
	}
	return paths
}

// route examines a route, and then its way through each of its Gateways.
func (d *Doctor) route(ctx context.Context, source towlinev1.Source, q Question, report *Report) {
	paths, own := d.parentPaths(ctx, source), Section{Subject: source.String()}
	conditions := d.ourConditions(source)
	current := func(c metav1.Condition) bool {
		return c.ObservedGeneration == d.snapshot.Object(source).GetGeneration()
	}
	switch {
	case d.hasRow(source):
		own = d.pathsOf(source)[0].follow(ctx)
	case slices.ContainsFunc(conditions, current):
		own.add(LinkObject, OK.saying("it is accepted"))
	case len(paths)+len(conditions) > 0:
		own.add(LinkObject, Waiting.saying("waiting for the operator to act on it"))
	default:
		own.add(LinkObject, Broken.saying("no Gateway of Towline has taken it").fixedBy("name one in spec.parentRefs"))
	}
	if len(paths) == 0 {
		own.Path = notTried(errors.New("it needs a Gateway of Towline that you may read")).at(LinkProxy)
		if q.From != "" {
			own.Answer = &Answer{Allowed: Unknown, Text: "Without its Gateway, it is not known whether " + q.From + " may reach it."}
		}
	}
	report.add(own, false)
	for _, p := range paths {
		section := p.follow(ctx)
		p.trace(ctx, q, &section)
		report.add(section, false)
	}
}

// ourConditions gives the operator's conditions on a route, for all its Gateways.
func (d *Doctor) ourConditions(source towlinev1.Source) (conditions []metav1.Condition) {
	if route, ok := gateway.AsRoute(d.snapshot.Object(source)); ok {
		for _, parent := range route.Status.Parents {
			if parent.ControllerName == names.GatewayController {
				conditions = append(conditions, parent.Conditions...)
			}
		}
	}
	return conditions
}
