package exposure

import (
	"cmp"
	"fmt"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

// trafficProblem says what the replicas that serve an Exposure have found of its traffic.
// It changes no count and no address: it only tells.
func trafficProblem(e *towlinev1.Exposure, replicas state.Replicas) *towlinev1.Problem {
	serving := slices.DeleteFunc(replicas.Running(), func(r state.Replica) bool {
		entry, _ := r.Entry(e)
		return !entry.Serving
	})
	// A replica without an uplink counts as running only while no other has one.
	if len(serving) > 0 && serving[0].Report.Device.UplinkLost {
		return state.UplinkLost(serving[0].Pod)
	}
	var worst *wire.Failing
	var witness string
	total := 0
	for _, replica := range serving {
		entry, _ := replica.Entry(e)
		if entry.Failing == nil {
			continue
		}
		if entry.Failing.Total {
			total++
		}
		if worst == nil || !worst.Total && entry.Failing.Total {
			worst, witness = entry.Failing, replica.Pod.Name
		}
	}
	if worst == nil {
		return nil
	}
	// Egress is spread over all replicas. A shared address's clients keep to one, and the others may see no traffic.
	spread := targetOf(e.Spec) != "" && total < len(serving)
	problem := failingProblem(e.Spec, *worst, total > 0 && !spread)
	if problem != nil && spread && total > 0 {
		problem.Message = fmt.Sprintf("from Pod %s, %s", witness, problem.Message)
	}
	return problem
}

// failingProblem words a report. It is nil for a backend or a cause that is not known here, so no text of a proxy's is shown.
func failingProblem(spec towlinev1.ExposureSpec, failing wire.Failing, total bool) *towlinev1.Problem {
	live := map[wire.BackendPort]bool{}
	for port, backend := range wire.BackendPorts(spec) {
		if !backend.Down {
			live[port] = true
		}
	}
	b, others := failing.Backend, min(max(failing.Others, 0), len(live)-1)
	what, known := symptoms[failing.Cause]
	if !live[b] || !known {
		return nil
	}
	if failing.Partly {
		what += " for part of its traffic"
	}
	if others > 0 {
		what += fmt.Sprintf(", and %d more fail", others)
	}

	var problem *towlinev1.Problem
	if target := targetOf(spec); target != "" {
		problem = &towlinev1.Problem{Reason: reason.TargetFailing, Message: fmt.Sprintf(
			"port %d/%s of %s %s: %s", b.Port, b.Protocol, target, what, targetFix(failing.Cause))}
	} else {
		problem = &towlinev1.Problem{Reason: reason.BackendFailing, Message: fmt.Sprintf("port %d/%s of Service %s/%s %s: %s",
			b.Port, b.Protocol, cmp.Or(b.Namespace, spec.Source.Namespace), cmp.Or(b.Service, spec.Source.Name), what, backendFixes[failing.Cause])}
	}
	// A Gateway's routes have many owners, so its quiet backends count as working.
	if !total || spec.Source.Kind == towlinev1.SourceGateway && others+1 < len(live) {
		problem.Severity = towlinev1.Notice
	}
	return problem
}

// targetOf names what an Exposure dials in the tailnet, and is empty unless it is egress.
func targetOf(spec towlinev1.ExposureSpec) string {
	switch {
	case spec.Egress != nil:
		return spec.Egress.FQDN + spec.Egress.IP
	case spec.WideEgress != nil:
		return "every peer that was tried"
	}
	return ""
}

var symptoms = map[wire.Cause]string{
	wire.CauseRefused:     "refuses connections",
	wire.CauseUnreachable: "cannot be reached",
	wire.CauseNotTLS:      "does not speak TLS",
	wire.CauseUntrusted:   "has a certificate that cannot be verified",
	wire.CauseNoAnswer:    "gives no valid answer in time",
}

var backendFixes = map[wire.Cause]string{
	wire.CauseRefused:     "check that the Service's targetPort is the port on which its Pods listen, and not on localhost only",
	wire.CauseUnreachable: "check that a NetworkPolicy admits the proxy's Pods to the Service's targetPort",
	wire.CauseNotTLS:      "check the port's number, name and appProtocol, and any BackendTLSPolicy",
	wire.CauseUntrusted:   "check the hostname and the authorities in its BackendTLSPolicy",
	wire.CauseNoAnswer:    "check its Pods' logs, that the targetPort speaks the protocol in appProtocol, and any timeout of the route",
}

func targetFix(cause wire.Cause) string {
	if cause == wire.CauseRefused {
		return "the port is closed, so check spec.ports, and that the target listens on its tailnet address"
	}
	return "check that the target is online, and that the tailnet's policy and the target's firewall let the proxy's tags reach this port"
}
