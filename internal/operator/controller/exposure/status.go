package exposure

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// identity is an Exposure's name and addresses in the tailnet. Its fields are those of the status.
type identity struct {
	fqdn      string
	addresses []string
	routed    bool
	devices   []towlinev1.DeviceStatus
	// published is true if a replica has served this identity before.
	published bool
}

func identityOf(s towlinev1.ExposureStatus) identity {
	return identity{s.FQDN, s.Addresses, s.Routed, s.Devices, s.Published}
}

// facts are what the operator has made for an Exposure, or found in the cluster and the control plane.
type facts struct {
	identity
	certificates []towlinev1.Certificate
	signingKeys  *towlinev1.SigningKeys
	clusterName  string
	peers        int32
	// size is how many replicas the fleet should have.
	size int32
	// unreachable counts replicas that serve, but that not all clients can reach.
	unreachable int32
	// problem is the worst that the operator's own steps have met.
	problem *towlinev1.Problem
	// polled is true if some of this can change with no event.
	polled bool
}

// factsOf gives what a status recorded, which holds until a step finds otherwise.
func factsOf(s towlinev1.ExposureStatus) facts {
	return facts{
		identity: identityOf(s), certificates: s.Certificates, signingKeys: s.SigningKeys,
		clusterName: s.ClusterName, peers: s.Peers, size: s.Replicas,
	}
}

// statusOf is an Exposure's status. It counts the replicas that serve this generation,
// and picks the one problem to show: the operator's own, then the backends', then the proxies'.
func statusOf(e *towlinev1.Exposure, replicas state.Replicas, found facts) towlinev1.ExposureStatus {
	reported := sumReports(e, replicas)
	status := towlinev1.ExposureStatus{
		ObservedGeneration: e.Generation,
		FQDN:               found.fqdn,
		Addresses:          found.addresses,
		Routed:             found.routed,
		Devices:            found.devices,
		Certificates:       found.certificates,
		SigningKeys:        found.signingKeys,
		ClusterName:        found.clusterName,
		Peers:              found.peers,
		Resolved:           reported.resolved,
		Replicas:           found.size,
		Serving:            reported.serving - found.unreachable,
		Published:          found.published,
		CertificateExpiry:  e.Status.CertificateExpiry,
	}
	ofOthers := reported.ofOthers
	if status.Serving > 0 {
		status.Published, status.CertificateExpiry = status.FQDN != "", reported.expiry
		// Traffic flows through the rest. A replica that is catching up is no news.
		ofOthers = nil
		if !isWait(reported.ofOthers) {
			ofOthers = kube.Soften(reported.ofOthers)
		}
	}
	status.Problem = kube.Worst(
		found.problem, outdatedProblem(e, replicas), backendProblem(e.Spec), trafficProblem(e, replicas), reported.ofServing, ofOthers)
	return status
}

// reports is the sum of what the running replicas say about an Exposure's current generation.
type reports struct {
	serving  int32
	resolved []string
	// expiry is that of the first served certificate to expire.
	expiry *metav1.Time
	// These are the worst problems of the replicas that serve, and of the rest.
	ofServing, ofOthers *towlinev1.Problem
}

func sumReports(e *towlinev1.Exposure, replicas state.Replicas) (sum reports) {
	for _, replica := range replicas.Running() {
		entry, _ := replica.Entry(e)
		for _, addr := range entry.Resolved {
			sum.resolved = append(sum.resolved, addr.String())
		}
		if !entry.Serving {
			sum.ofOthers = kube.Worst(sum.ofOthers, entry.Problem)
			continue
		}
		sum.serving++
		sum.ofServing = kube.Worst(sum.ofServing, entry.Problem)
		if at := entry.CertificateExpiry; !at.IsZero() && (sum.expiry == nil || at.Before(sum.expiry.Time)) {
			sum.expiry = new(metav1.NewTime(at.Truncate(time.Second)))
		}
	}
	return sum
}

func isWait(problem *towlinev1.Problem) bool {
	return problem == nil || problem.Severity == towlinev1.Waiting
}

func outdatedProblem(e *towlinev1.Exposure, replicas state.Replicas) *towlinev1.Problem {
	if !replicas.Predate(e.Spec.NeededSchema()) {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.ProxyOutdated,
		Message: "a proxy is too old for the access rules or listeners, so callers are refused: " +
			"wait for its Pod to be replaced, or remove the image that its ProxyClass pins"}
}

// backendProblem reports Services with no ready endpoint. It is a failure
// when nothing is left to answer.
func backendProblem(spec towlinev1.ExposureSpec) *towlinev1.Problem {
	const message = "Service %q has no ready endpoint: check that its selector matches Pods, and that they are ready"
	if spec.Forward != nil && spec.Forward.Down {
		return &towlinev1.Problem{Reason: reason.NoReadyBackend, Message: fmt.Sprintf(message, spec.Source.Name)}
	}
	if spec.HTTP == nil {
		return nil
	}
	var problem *towlinev1.Problem
	// A Gateway is in order whatever its routes lead to.
	answering := spec.Source.Kind == towlinev1.SourceGateway
	for _, authenticator := range spec.HTTP.Authenticators() {
		if authenticator.Backend.Down {
			problem = &towlinev1.Problem{Reason: reason.NoReadyBackend, Message: fmt.Sprintf(message, authenticator.Backend.Service)}
		}
	}
	if problem != nil && !answering {
		return problem // An Ingress's authenticator guards all its backends.
	}
	for backend := range spec.HTTP.Backends() {
		switch {
		case backend.Service == "":
		case !backend.Down:
			answering = true
		case problem == nil:
			problem = &towlinev1.Problem{Reason: reason.NoReadyBackend, Message: fmt.Sprintf(message, backend.Service)}
		}
	}
	if answering {
		return kube.Soften(problem)
	}
	return problem
}
