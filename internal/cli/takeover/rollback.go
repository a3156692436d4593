package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// backward is one rollback.
type backward struct {
	*Cluster
	// record is nil after a switch that this command did not make. The user
	// then brings upstream's operator back, by whatever means removed it.
	record *record
	broken []string
	// deviceSecret is where upstream's operator keeps its own device.
	deviceSecret string
	// hasAuthority is true if the install has a certificate authority. That
	// stays: it may be the user's own, and clients trust it.
	hasAuthority bool
	lapses       lapses
}

// PlanRollback reads the cluster and changes nothing.
func (c *Cluster) PlanRollback(ctx context.Context) (*Plan, error) {
	stored, err := c.loadRecord(ctx)
	if err != nil {
		return nil, err
	}
	id := &corev1.Secret{}
	hasID, err := c.read(ctx, c.key(names.IDSecret), id)
	if err != nil {
		return nil, err
	}
	if stored == nil && !hasID {
		return &Plan{Title: fmt.Sprintf("Namespace %s holds nothing of Towline's, so there is nothing to roll back.", c.Namespace)}, nil
	}
	state, err := c.observe(ctx)
	if err != nil {
		return nil, err
	}
	b, device := &backward{Cluster: c, record: stored, broken: unready(state.sets)}, &corev1.Secret{}
	if b.deviceSecret, err = c.deviceSecret(ctx, state); err != nil {
		return nil, err
	}
	if _, err := c.read(ctx, c.key(b.deviceSecret), device); err != nil {
		return nil, err
	}
	if b.hasAuthority, err = c.read(ctx, c.key(ca.Name), &corev1.Secret{}); err != nil {
		return nil, err
	}
	users, err := incluster.Users(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	b.lapses = findLapses(state, users, installed.From(c.Client, c.Namespace, state.operator()).Settings(ctx).Settings)
	if stored != nil && !stored.Done {
		b.broken = stored.Broken // A Pod that is being replaced right now is not broken.
	}
	plan := b.plan(state, wire.InstallID(id), wire.NodeID(device))
	plan.execute = b.execute
	return plan, nil
}

// deviceSecret reads a setting that both operators share.
func (c *Cluster) deviceSecret(ctx context.Context, state workloads) (string, error) {
	name, err := installed.From(c.Client, c.Namespace, state.operator()).Variable(ctx, "OPERATOR_SECRET")
	return cmp.Or(name, upstream.Operator), err
}

func (b *backward) plan(state workloads, ourID, theirID string) *Plan {
	plan := &Plan{Title: fmt.Sprintf("Tailscale's operator takes namespace %s back from Towline.", b.Namespace)}
	var returned, differences, notes []string
	pooled := false
	for _, e := range state.exposures {
		switch spec := e.Spec; {
		case e.DeletionTimestamp != nil:
			addf(&notes, "what was made for %s is still being removed, and may stay in the tailnet", spec.Source)
		case spec.Source.Kind == towlinev1.SourceGateway, spec.WideEgress != nil:
			addf(&plan.Obstacles, "Tailscale's operator cannot serve %s: delete it first, so that Towline cleans up after it", spec.Source)
		case spec.Issuer() != nil:
			addf(&plan.Obstacles, "Tailscale's operator has no single sign-on: empty the Helm value singleSignOn.proxyGroup first")
		case spec.Device != nil && spec.Device.Pool, wire.AssignmentOf(e).Pod != "":
			pooled = true
			addf(&plan.Obstacles,
				"%s runs in the pool, which Tailscale's operator lacks: set proxyConfig.pool.replicas to 0 first, and wait for it to move", spec.Source)
		case spec.Source.Kind == towlinev1.SourceOperator:
			plan.Obstacles = append(plan.Obstacles, throughProxy(b.host, spec.Device.Hostnames[0])...)
		default:
			returned = append(returned, spec.Source.String())
			plan.Obstacles = append(plan.Obstacles, unprotected(e)...)
			differences = append(differences, servedOtherwise(e.Spec)...)
		}
	}
	isPool := func(set *appsv1.StatefulSet) bool { return upstream.ParentOf(set).Type == names.ParentPool }
	isEgressPool := func(set *appsv1.StatefulSet) bool { return isPool(set) && set.Name == names.EgressPool }
	if slices.ContainsFunc(state.sets, isEgressPool) {
		addf(&plan.Obstacles, "StatefulSet %s still runs: delete every TailnetEgress, and wait for it to go", names.EgressPool)
	} else if !pooled && slices.ContainsFunc(state.sets, isPool) {
		addf(&plan.Obstacles,
			"the pool still runs, and Tailscale's operator would never replace its Pods: set proxyConfig.pool.replicas to 0 first")
	}
	plan.Obstacles = append(plan.Obstacles, b.lapses.obstacles...)
	plan.add(
		section{"Handed back, with their devices, addresses, names and certificates", terminal.OK, returned, countKinds},
		section{"Will behave differently", terminal.Warning, append(differences, b.lapses.differences...), foldAlike},
		section{"Notes", terminal.Note, append(notes, b.notes(state, ourID, theirID)...), nil},
	)
	return plan
}

// servedOtherwise lists what upstream will make of an object that it takes back.
func servedOtherwise(spec towlinev1.ExposureSpec) (lines []string) {
	if egress := spec.Egress; egress != nil && egress.FQDN != "" && !strings.HasSuffix(egress.FQDN, ".ts.net") {
		addf(&lines, "%s: Tailscale's operator refuses the target %s, as it takes only names under ts.net", spec.Source, egress.FQDN)
	}
	if spec.HTTP == nil {
		return lines
	}
	for _, l := range spec.HTTP.Listeners() {
		for _, rule := range l.Rules {
			if l.Protocol == towlinev1.ListenHTTPS && rule.Match.PathType == towlinev1.PathExact {
				addf(&lines, "%s: the Exact path %.300q becomes a prefix, so what is below it is served too", spec.Source, l.Host+rule.Match.Path)
			}
		}
	}
	for _, secret := range spec.HTTP.TLSSecrets {
		addf(&lines, "%s: the certificate in Secret %s is no longer served", spec.Source, secret)
	}
	return lines
}

func (b *backward) notes(state workloads, ourID, theirID string) (notes []string) {
	if d := state.operator(); d != nil && b.record != nil {
		notes = gitOpsNotes(d)
	}
	if b.record == nil {
		addf(&notes, "this command did not make the switch, so install or sync Tailscale's operator yourself when it says so")
	}
	if ourID != "" && ourID != theirID {
		addf(&notes, "Tailscale's operator has another ID than %s, which stays among the owners of Tailscale Services", ourID)
	}
	if b.hasAuthority {
		addf(&notes, "the Secret and the ConfigMap %s stay, as clients may trust that authority: delete them unless you will return to Towline",
			ca.Name)
	}
	addf(&notes, "each Pod is replaced once, and annotations under towline.dev/ lose their effect")
	return notes
}

func (b *backward) execute(ctx context.Context) error {
	return b.run(ctx, []step{
		{"Stopping Towline's operator; its proxies keep serving", b.stopOurs},
		{"Writing what Tailscale's operator expects to find", b.handBack},
		{"Restoring Tailscale's operator", b.restore},
		{"Waiting for it to replace the proxies", func(ctx context.Context) error { return b.await(ctx, b.Patience, b.pending) }},
		{"Removing what is left of Towline", b.finish},
	})
}

func (b *backward) stopOurs(ctx context.Context) error {
	if b.record != nil {
		b.record.Done, b.record.Broken = false, b.broken
		if err := b.saveRecord(ctx, b.record); err != nil {
			return err
		}
	}
	return b.stop(ctx, false)
}

// restore puts upstream's objects back, its Deployment last, and then its release.
func (b *backward) restore(ctx context.Context) error {
	if b.record == nil {
		return nil
	}
	saved := slices.Clone(b.record.Objects)
	if i := slices.IndexFunc(saved, isOperator); i >= 0 {
		saved = append(slices.Delete(slices.Clone(saved), i, i+1), saved[i])
	}
	for _, obj := range saved {
		if err := b.put(ctx, obj, keepCredentials); err != nil {
			return err
		}
	}
	if err := b.uninstall(ctx); err != nil || b.record.Old == nil {
		return err
	}
	return b.deploy(*b.record.Old, "Rolled back from Towline", b.record.Old.Info.Notes)
}

// uninstall removes our release, and those of its objects that have not just
// become upstream's again. CRDs stay: proxies watch Exposures until they are replaced.
func (b *backward) uninstall(ctx context.Context) error {
	ours, err := b.ourRelease(b.record.Release)
	if ours == nil {
		return err
	}
	objects, err := parseManifest(ours.Manifest)
	if err != nil {
		return err
	}
	operator := upstream.Operator
	if i := slices.IndexFunc(objects, isOperator); i >= 0 {
		operator = objects[i].GetName()
	}
	err = b.removeAll(ctx, slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool {
		// Upstream may need a credential that was first given to our release.
		return obj.GetKind() == kindCRD || isCredential(obj, operator) || slices.ContainsFunc(b.record.Objects, sameAs(obj))
	})...)
	if old := b.record.Old; err != nil || old != nil && old.Name == ours.Name {
		return err
	}
	return b.forget(ours.Name)
}

// pending also deletes Pods of ours that are not ready, for which an ordered rollout would wait for ever.
func (b *backward) pending(ctx context.Context) ([]string, error) {
	state, err := b.observe(ctx)
	for _, set := range state.sets {
		for _, pod := range stuck(set, state.pods) {
			if err := b.remove(ctx, &pod); err != nil {
				return nil, err
			}
		}
	}
	return state.pendingRollback(b.broken), err
}

// stuck picks none while one of upstream's Pods is unready: ours may be the last that can serve.
func stuck(set *appsv1.StatefulSet, pods []corev1.Pod) (ours []corev1.Pod) {
	if !upstream.MakesPods(set) || set.Status.ObservedGeneration != set.Generation {
		return nil
	}
	for _, pod := range pods {
		switch _, member := names.Ordinal(set.Name, pod.Name); {
		case !member, kube.PodReady(&pod), pod.DeletionTimestamp != nil:
		case pod.Labels[names.LabelFleet] == "":
			return nil
		default:
			ours = append(ours, pod)
		}
	}
	return ours
}

func (b *backward) finish(ctx context.Context) error {
	if err := b.removeRemains(ctx); err != nil {
		return err
	}
	crd := func(plural string) *unstructured.Unstructured {
		named := b.named("apiextensions.k8s.io/v1", kindCRD, plural+"."+towlinev1.GroupVersion.Group)
		named.SetNamespace("")
		return named
	}
	// The last two are how a further run knows that there is something to do.
	err := b.removeAll(ctx, crd("tailnetegresses"), crd("oidcclients"), crd("exposures"),
		b.named("coordination.k8s.io/v1", "Lease", names.Lease),
		b.named("v1", "Secret", names.IDSecret), b.named("v1", "Secret", RecordSecret))
	if err != nil {
		return err
	}
	b.say("")
	terminal.New(b.Out).Say(terminal.OK, "Tailscale's operator runs namespace "+b.Namespace+" again.")
	return nil
}
