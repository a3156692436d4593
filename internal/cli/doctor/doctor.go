// Package doctor follows the path from an installation and a user's object to
// the tailnet, and then tries the way of the object's traffic, hop by hop. It asks the
// cluster, the control plane and the proxies itself, so it needs no running operator.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/reason"
)

// Cluster is the user's access to a cluster.
type Cluster struct {
	client.Client
	// Pods reaches logs, and the proxies' own answers.
	Pods corev1client.PodsGetter
}

// Doctor examines a cluster as it was when the Doctor was made.
type Doctor struct {
	cluster  Cluster
	snapshot *status.Snapshot
	rows     []status.Row

	// pods and configMaps are those in the operator's namespace. They are nil if they are hidden.
	pods       map[string]*corev1.Pod
	configMaps map[string]*corev1.ConfigMap

	// planes has each tailnet that was asked, by the name of its Tailnet.
	planes  map[string]*plane
	proxies *proxies
	machine machine
}

// New reads what a Doctor needs.
func New(ctx context.Context, cluster Cluster, scope status.Scope) (*Doctor, error) {
	d := &Doctor{cluster: cluster, planes: map[string]*plane{}, proxies: newProxies(cluster.Pods), machine: thisMachine()}
	return d, d.read(ctx, scope)
}

func (d *Doctor) read(ctx context.Context, scope status.Scope) (err error) {
	if d.snapshot, err = status.Read(ctx, d.cluster, scope); err != nil {
		return err
	}
	d.rows = d.snapshot.Rows()

	var pods corev1.PodList
	var configMaps corev1.ConfigMapList
	for _, list := range []client.ObjectList{&pods, &configMaps} {
		if err := d.cluster.List(ctx, list, client.InNamespace(scope.OperatorNamespace)); apierrors.IsForbidden(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading namespace %s: %w", scope.OperatorNamespace, err)
		}
	}
	d.pods, d.configMaps = map[string]*corev1.Pod{}, map[string]*corev1.ConfigMap{}
	for _, pod := range pods.Items {
		d.pods[pod.Name] = &pod
	}
	for _, cm := range configMaps.Items {
		d.configMaps[cm.Name] = &cm
	}
	return nil
}

// Snapshot is what the Doctor has read.
func (d *Doctor) Snapshot() *status.Snapshot { return d.snapshot }

func (d *Doctor) ours(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: d.snapshot.OperatorNamespace, Name: name}
}

// Installation examines what every object depends on, and reports whether it holds.
func (d *Doctor) Installation(ctx context.Context, report *Report) bool {
	s := Section{Subject: "Installation in namespace " + d.snapshot.OperatorNamespace}
	holds := s.add(LinkOperator, d.checkOperator(ctx)) && s.add(LinkCredentials, d.plane(ctx, "").finding)
	if holds {
		// Objects may all have tags of their own.
		s.add(LinkTags, d.plane(ctx, "").checkTags(ctx, d.deviceTags(nil)).softened())
	}
	if published := d.configMaps[ca.Name]; published != nil {
		s.add(LinkAuthority, findingOf(ca.Review(published)))
	}
	report.add(s, false)
	return holds
}

// Everything examines the cluster-wide resources, and each object that is exposed or asks to be.
func (d *Doctor) Everything(ctx context.Context, report *Report) {
	d.resources(ctx, report)
	var paths []*path
	for _, group := range d.snapshot.Groups() {
		if source := groupSource(group.Name); !d.hasRow(source) {
			paths = append(paths, d.pathsOf(source)...)
		}
	}
	for _, row := range d.rows {
		paths = append(paths, d.newPath(row))
	}
	if namespace := d.snapshot.Namespace; namespace != "" &&
		!slices.ContainsFunc(d.rows, func(row status.Row) bool { return row.Namespace == namespace }) {
		report.line("Nothing is exposed in namespace %s", namespace)
	}
	for batch := range slices.Chunk(paths, maxQuestions) {
		sections := make([]Section, len(batch))
		var tracing sync.WaitGroup
		for i, p := range batch {
			if sections[i] = p.follow(ctx); p.row.State == status.Ignored {
				// Nobody has asked about it, and it may be meant.
				sections[i].Findings[0] = sections[i].Findings[0].softened()
			}
			// A backend that drops packets takes seconds to tell.
			tracing.Go(func() { p.trace(ctx, Question{}, &sections[i]) })
		}
		if tracing.Wait(); ctx.Err() != nil {
			return
		}
		for _, section := range sections {
			report.add(section, true)
		}
	}
}

// Object examines one object, which Find has given.
func (d *Doctor) Object(ctx context.Context, source towlinev1.Source, q Question, report *Report) {
	if isRoute(source.Kind) {
		d.route(ctx, source, q, report)
		return
	}
	for _, p := range d.pathsOf(source) {
		section := p.follow(ctx)
		p.trace(ctx, q, &section)
		report.add(section, false)
	}
}

func groupSource(name string) towlinev1.Source {
	return towlinev1.Source{Kind: towlinev1.SourceProxyGroup, Name: name}
}

func (d *Doctor) hasRow(source towlinev1.Source) bool {
	return slices.ContainsFunc(d.rows, func(row status.Row) bool { return row.Source() == source })
}

// pathsOf gives a path for each Exposure of an object, and one if it has none.
func (d *Doctor) pathsOf(source towlinev1.Source) (paths []*path) {
	for _, row := range d.rows {
		if row.Source() == source {
			paths = append(paths, d.newPath(row))
		}
	}
	if len(paths) > 0 {
		return paths
	}
	row := status.Row{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name, Object: d.snapshot.Object(source)}
	if source.Kind == towlinev1.SourceProxyGroup {
		row.ProxyGroup = source.Name
	} else {
		row.Refused, row.Problem = true, d.notExposed(source.Kind)
	}
	return []*path{d.newPath(row)}
}

func (d *Doctor) notExposed(kind status.Kind) *towlinev1.Problem {
	fix := `annotate it with tailscale.com/expose: "true", or give it type LoadBalancer and loadBalancerClass tailscale`
	switch kind {
	case towlinev1.SourceIngress:
		fix = fmt.Sprintf("set spec.ingressClassName to %q", d.snapshot.Settings.Defaults.IngressClass)
	case towlinev1.SourceGateway:
		fix = "set spec.gatewayClassName to a GatewayClass whose controller is Towline"
	}
	return &towlinev1.Problem{Reason: reason.NotExposed, Message: "it does not ask to be exposed: " + fix}
}

// deviceTags gives the tags of a device whose object names these.
func (d *Doctor) deviceTags(tags []string) []string {
	if len(tags) == 0 {
		tags = d.snapshot.Settings.Defaults.Tags
	}
	return d.snapshot.Settings.Fleets.WithOwnerTag(tags)
}
