package doctor

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// replica is one proxy. Its name is that of its Pod, unless a Pod of the pool runs it.
type replica struct {
	state.Replica
	name string
}

func (p *path) replica(ordinal int) replica {
	r := replica{name: names.Replica(p.fleet, ordinal)}
	r.Ordinal, r.Pod = ordinal, p.pods[r.name]
	if e := p.row.Exposure; r.Pod == nil && e != nil {
		if pods := wire.AssignmentOf(e).Pods(); ordinal < len(pods) {
			r.Pod = p.pods[pods[ordinal]]
		}
	}
	if cm := p.configMaps[names.Report(r.name)]; cm != nil && r.Pod != nil {
		if report, err := wire.ReadReport(cm); err == nil && report.PodUID == r.Pod.UID {
			r.Report = report
		}
	}
	return r
}

// runs reports whether all of the replica's containers do.
func (r replica) runs() bool {
	if r.Pod == nil || r.Pod.DeletionTimestamp != nil || len(r.Pod.Status.ContainerStatuses) == 0 {
		return false
	}
	return !slices.ContainsFunc(r.Pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running == nil })
}

// joined lists the replicas that run and are on the tailnet.
func (p *path) joined() []replica {
	return slices.DeleteFunc(slices.Clone(p.replicas), func(r replica) bool { return !r.runs() || !r.Report.Device.Running })
}

// problemAt gives what the replica itself has against a link.
func (r replica) problemAt(link Link) Finding {
	if problem := r.Problem(); problem != nil && linkOf(problem.Reason) == link {
		return findingOf(problem)
	}
	return Finding{}
}

// eachReplica sums up a check of every replica. A fault of only some is a warning.
func (p *path) eachReplica(check func(replica) Finding, summary string) Finding {
	if p.pods == nil || p.fleet == "" {
		return Unchecked.saying("you may not read the proxies in namespace %s", p.snapshot.OperatorNamespace)
	}
	var worst Finding
	var fine []string
	for _, r := range p.replicas {
		finding := check(r)
		if worst = gravest(worst, finding); finding.Verdict == OK {
			fine = append(fine, finding.Text)
		}
	}
	switch {
	case worst.Verdict == OK:
		return OK.saying("%s: %s", summary, someOf(fine))
	case len(fine) > 0:
		return worst.softened()
	}
	return worst
}

func (p *path) checkProxy(context.Context) Finding {
	if p.fleet != "" && len(p.replicas) == 0 {
		none := Broken.saying("%s has 0 replicas: raise its spec.replicas", p.owner())
		if p.row.State == "" {
			return none.softened()
		}
		return none
	}
	return p.eachReplica(func(r replica) Finding {
		if r.runs() {
			return OK.saying("Pod %s", r.Pod.Name)
		}
		if r.Pod == nil {
			return gravest(findingOf(p.whyNoPod()), Waiting.saying("Pod %s does not exist yet", r.name))
		}
		r.Report = wire.Report{} // It is that of a container which has stopped.
		return gravest(r.problemAt(LinkProxy), Waiting.saying("Pod %s is starting or stopping", r.Pod.Name))
	}, "running")
}

// owner names the object that sets the number of replicas.
func (p *path) owner() towlinev1.Source {
	if p.group != nil {
		return groupSource(p.group.Name)
	}
	return p.row.Source()
}

// whyNoPod is the operator's word, since only it knows why it made none.
func (p *path) whyNoPod() *towlinev1.Problem {
	if p.group != nil {
		return groupProblem(p.group)
	}
	return p.row.Problem
}

func (p *path) checkDevice(ctx context.Context) Finding {
	plane := p.plane(ctx, p.spec.Tailnet)
	return p.eachReplica(func(r replica) Finding {
		own := r.Report.Device
		device, listed := plane.devices[own.ID]
		switch {
		case !r.runs():
			return Finding{}
		case own.Problem != nil && linkOf(own.Problem.Reason) == LinkApproval:
			return OK.saying("%s", cmp.Or(own.FQDN, "the device of Pod "+r.Pod.Name))
		case !own.Running:
			return gravest(r.problemAt(LinkDevice), p.reportedBefore(), Waiting.saying("Pod %s has not joined the tailnet yet", r.Pod.Name))
		case r.problemAt(LinkDevice).Verdict == Broken:
			return r.problemAt(LinkDevice)
		case plane.net == nil:
			return OK.saying("%s (by the proxy's word)", own.FQDN)
		case !listed:
			return Broken.saying(
				"the control plane does not know %s: if it was deleted the operator replaces it, and else the credential is for another tailnet",
				own.FQDN)
		}
		return p.judge(device, r)
	}, "in the tailnet")
}

// reportedBefore is a failure of the operator's that may be why a device is missing.
func (p *path) reportedBefore() Finding {
	if finding := findingOf(p.whyNoPod()); finding.Verdict == Broken && linkOf(p.whyNoPod().Reason) == LinkServing {
		return finding
	}
	return Finding{}
}

func (p *path) judge(device tailnet.Device, r replica) Finding {
	fqdn := r.Report.Device.FQDN
	switch {
	case device.Expired:
		return Broken.saying(
			"the key of %s has expired, and the operator replaces the device: turn off key expiry for its tags to avoid that", fqdn)
	case device.Offline() && device.Authorized:
		offline := Broken.saying(
			"the control plane has lost contact with %s: check that network policies and firewalls let Pod %s reach it", fqdn, r.Pod.Name)
		if p.row.Role == status.RoleEgress {
			return offline.softened() // It keeps forwarding to the peers that it knows.
		}
		return offline
	}
	return OK.saying("%s", fqdn)
}

func (p *path) checkApproval(ctx context.Context) Finding {
	plane := p.plane(ctx, p.spec.Tailnet)
	return p.eachReplica(func(r replica) Finding {
		device, listed := plane.devices[r.Report.Device.ID]
		if listed && !device.Authorized {
			return Broken.saying("device %q is not approved: approve it in the control plane [DeviceNotApproved]", device.Name)
		}
		if finding := r.problemAt(LinkApproval); finding.Verdict != Absent || !r.runs() || !r.Report.Device.Running {
			return finding
		}
		return OK.saying("%s", cmp.Or(device.Name, tailnet.FirstLabel(r.Report.Device.FQDN)))
	}, "approved")
}
