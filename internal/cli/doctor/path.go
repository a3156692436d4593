package doctor

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

// links says at which link the problems of each category belong.
var links = map[reason.Category]Link{
	reason.Credentials: LinkCredentials,
	reason.Tags:        LinkTags,
	reason.Proxy:       LinkProxy,
	reason.Device:      LinkDevice,
	reason.Approval:    LinkApproval,
	reason.Certificate: LinkCertificate,
	reason.Endpoints:   LinkEndpoints,
	reason.Path:        LinkPath,
}

// linkOf gives LinkServing for a problem that belongs at no other link, so that every one is shown.
func linkOf(r reason.Reason) Link { return cmp.Or(links[reason.CategoryOf(r)], LinkServing) }

// path is the way from one row of the status to the tailnet. A ProxyGroup that
// exposes nothing of its own has a row without a State.
type path struct {
	*Doctor
	row status.Row
	// spec is empty without an Exposure, and group is nil without a ProxyGroup.
	spec  towlinev1.ExposureSpec
	group *tsv1.ProxyGroup

	fleet    string
	replicas []replica
	// onlyRoute, if set, names the one route of a Gateway that is asked about.
	onlyRoute string
}

func (d *Doctor) newPath(row status.Row) *path {
	p := &path{Doctor: d, row: row, group: d.snapshot.Group(row.ProxyGroup)}
	size := 0
	if row.Exposure != nil {
		p.spec = row.Exposure.Spec
	}
	if p.group != nil {
		p.fleet, p.spec.Tailnet, size = p.group.Name, p.group.Spec.Tailnet, state.GroupSize(p.group)
	} else if p.spec.Device != nil {
		p.fleet, size = p.spec.Fleet, len(p.spec.Device.Hostnames)
	}
	if p.row.State == "" && p.group != nil {
		p.row.Problem = groupProblem(p.group)
	}
	for ordinal := range size {
		p.replicas = append(p.replicas, p.replica(ordinal))
	}
	return p
}

// groupProblem is what a ProxyGroup's Ready condition has against it.
func groupProblem(group *tsv1.ProxyGroup) *towlinev1.Problem {
	ready := meta.FindStatusCondition(group.Status.Conditions, tsv1.ConditionProxyGroupReady)
	if ready == nil {
		return &towlinev1.Problem{Reason: reason.Pending, Severity: towlinev1.Waiting,
			Message: "waiting for the operator to act on ProxyGroup " + group.Name}
	}
	problem := &towlinev1.Problem{Reason: towlinev1.Reason(ready.Reason), Message: "ProxyGroup " + group.Name + ": " + ready.Message}
	switch {
	case ready.Status == metav1.ConditionTrue && (ready.Message == "" || ready.Message == ready.Reason):
		return nil
	case ready.Status == metav1.ConditionTrue, meta.IsStatusConditionTrue(group.Status.Conditions, tsv1.ConditionProxyGroupAvailable):
		problem.Severity = towlinev1.Notice
	case ready.Reason == tsv1.ReasonProxyGroupCreating:
		problem.Severity = towlinev1.Waiting
	}
	return problem
}

// follow checks each link itself, and adds what the operator has reported about it.
func (p *path) follow(ctx context.Context) Section {
	s := Section{Subject: p.row.Source().String()}
	if !s.add(LinkObject, p.checkObject()) || isRoute(p.row.Kind) || p.row.Kind == status.KindOIDCClient {
		return s
	}
	for _, step := range []struct {
		link  Link
		check func(context.Context) Finding
	}{
		{LinkCredentials, p.checkCredentials}, {LinkTags, p.checkTags}, {LinkProxy, p.checkProxy},
		{LinkDevice, p.checkDevice}, {LinkApproval, p.checkApproval}, {LinkCertificate, p.checkCertificate},
		{LinkEndpoints, p.checkEndpoints}, {LinkServing, p.checkServing}, {LinkPath, p.checkPath},
	} {
		finding := step.check(ctx)
		if problem := p.row.Problem; problem != nil && linkOf(problem.Reason) == step.link {
			finding = gravest(finding, findingOf(problem))
		}
		if !s.add(step.link, finding) {
			break
		}
	}
	return s
}

func (p *path) checkObject() Finding {
	switch row := p.row; {
	case row.Refused && row.State == status.Ignored:
		return Broken.saying("it is not exposed: %s [%s]", row.Problem.Message, row.Problem.Reason)
	case isRoute(row.Kind):
		return findingOf(row.Problem) // Only a route with a fault has a row. The rest is its Gateway's.
	case row.Refused && row.Problem.Reason == tsv1.ReasonProxyGroupNotReady && p.group != nil:
		// The cause is further on, in the group.
	case row.Refused:
		finding := findingOf(row.Problem)
		if row.State == status.Degraded {
			finding.Text += "; its last valid form keeps serving"
		}
		return finding
	case row.State == status.Deleting:
		return gravest(findingOf(row.Problem), Waiting.saying("it is being removed"))
	case p.unseen() && p.fleet == "":
		return OK.saying("it asks to be exposed")
	}
	return OK.saying("it is valid")
}

// unseen reports whether the user may not read the Exposure, and so knows only what the object says.
func (p *path) unseen() bool { return p.row.State != "" && p.snapshot.Hidden[status.KindExposure] }

// checkCredentials has nothing to add to the installation's finding, unless the object needs more.
func (p *path) checkCredentials(ctx context.Context) Finding {
	plane := p.plane(ctx, p.spec.Tailnet)
	switch {
	case p.spec.Shared != nil && plane.sharedFault != nil:
		return Broken.saying("%v", plane.sharedFault)
	case p.spec.Tailnet != "":
		return plane.finding.Verdict.saying("Tailnet %s: %s", p.spec.Tailnet, plane.finding.Text)
	}
	return Finding{}
}

func (p *path) checkTags(ctx context.Context) Finding {
	var sets [][]string
	if p.spec.Shared != nil && len(p.spec.Shared.Tags) > 0 {
		sets = append(sets, p.spec.Shared.Tags)
	}
	if tags := p.proxyTags(); tags != nil {
		sets = append(sets, tags)
	}
	finding := Unchecked.saying("you may not read which tags it gets")
	for i, tags := range sets {
		if tried := p.plane(ctx, p.spec.Tailnet).checkTags(ctx, tags); i == 0 || tried.Verdict > finding.Verdict {
			finding = tried
		}
	}
	if finding.Verdict == Broken && p.serves() {
		return Warning.saying("it serves with the tags that it has, but the operator %s", finding.Text)
	}
	return finding
}

// proxyTags gives those of the proxies' devices, or nil if they cannot be seen.
func (p *path) proxyTags() []string {
	switch {
	case p.group != nil:
		return p.deviceTags(p.group.Spec.Tags)
	case p.spec.Device != nil:
		return p.deviceTags(p.spec.Device.Tags)
	}
	return nil
}

// serves reports whether traffic flows, by the operator's word.
func (p *path) serves() bool {
	if p.row.State == "" {
		return !p.row.Problem.Blocks()
	}
	return p.row.State == status.Serving || p.row.State == status.Degraded
}

func (p *path) checkServing(context.Context) Finding {
	switch row := p.row; {
	case row.State == "" || !p.serves():
		return Finding{} // There is a Problem to say it, or nothing to serve.
	case row.Replicas == nil:
		return OK.saying("the operator says that it serves")
	case row.Role == status.RoleEgress:
		return OK.saying("%d of %d replicas lead to %s", row.Replicas.Serving, row.Replicas.Wanted, row.Target)
	default:
		return OK.saying("%d of %d replicas serve %s (%s)", row.Replicas.Serving,
			row.Replicas.Wanted, row.Hostname, strings.Join(row.Addresses, ", "))
	}
}
