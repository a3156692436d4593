package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
)

// attempt is a connection that a proxy has tried.
type attempt struct {
	wire.Attempt
	from *corev1.Pod
}

type attempts []attempt

// dial has every proxy connect to a backend from its own Pod. It fails unless all of them tell.
func (p *path) dial(ctx context.Context, backend towlinev1.Backend) (all attempts, err error) {
	if err := p.whyNoTrials(); err != nil {
		return nil, err
	}
	replicas := p.joined()
	answers, failures := make([][]wire.Attempt, len(replicas)), make([]error, len(replicas))
	var asking sync.WaitGroup
	for i, r := range replicas {
		asking.Go(func() {
			answers[i], failures[i] = try[[]wire.Attempt](ctx, p, r, wire.TrialDial, wire.BackendID(backend))
		})
	}
	asking.Wait()
	for i, r := range replicas {
		if failures[i] == nil && len(answers[i]) == 0 {
			failures[i] = fmt.Errorf("the proxy in Pod %s has no address for it", r.Pod.Name)
		}
		for _, a := range answers[i] {
			all = append(all, attempt{a, r.Pod})
		}
	}
	if len(all.failures()) > 0 {
		return all, nil // A fault that was seen counts, whoever else was silent.
	}
	return all, cmp.Or(failures...)
}

func (all attempts) where(keep func(attempt) bool) attempts {
	return slices.DeleteFunc(slices.Clone(all), func(a attempt) bool { return !keep(a) })
}

func (all attempts) failures() attempts {
	return all.where(func(a attempt) bool { return a.Outcome != wire.Connected })
}

// verdict grades attempts of which some have failed.
func (all attempts) verdict() Verdict {
	if len(all.failures()) < len(all) {
		return Warning
	}
	return Broken
}

func (all attempts) proxies() string {
	var pods []string
	for _, a := range all {
		pods = append(pods, a.from.Name)
	}
	return someOf(distinct(pods))
}

// outcome words how the first of some failures ended, to go before the proxies' names.
func (all attempts) outcome() string {
	switch first := all[0]; first.Outcome {
	case wire.Refused:
		return "refuses connections from"
	case wire.TimedOut:
		return "does not answer"
	case wire.HandshakeFailed:
		return fmt.Sprintf("fails the TLS handshake (%s) with", first.Error)
	default:
		return fmt.Sprintf("cannot be reached (%s) from", first.Error)
	}
}

// workload is a port of a Service with the Pods behind it, as far as the user may see them.
type workload struct {
	client.ObjectKey
	// targetPort is empty if the Service cannot be read.
	targetPort string
	pods       []corev1.Pod
}

func (p *path) workloadOf(ctx context.Context, backend towlinev1.Backend) workload {
	w := workload{ObjectKey: client.ObjectKey{Namespace: cmp.Or(backend.Namespace, p.row.Namespace), Name: backend.Service}}
	svc := p.serviceOf(backend)
	if svc == nil {
		if svc = (&corev1.Service{}); p.cluster.Get(ctx, w.ObjectKey, svc) != nil {
			return w
		}
	}
	for _, port := range svc.Spec.Ports {
		if port.Port == backend.Port && port.Protocol != corev1.ProtocolUDP {
			w.targetPort = port.TargetPort.String()
		}
	}
	var pods corev1.PodList
	if len(svc.Spec.Selector) > 0 &&
		p.cluster.List(ctx, &pods, client.InNamespace(w.Namespace), client.MatchingLabels(svc.Spec.Selector)) == nil {
		w.pods = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kube.PodReady(&pod) })
	}
	return w
}

// describe names where attempts went. One to a cluster IP went to a Pod that nobody can name.
func (w workload) describe(all attempts) string {
	var named, unnamed []string
	for _, a := range all {
		i := slices.IndexFunc(w.pods, func(pod corev1.Pod) bool {
			return slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: a.Address.Addr().String()})
		})
		if i >= 0 {
			named = append(named, fmt.Sprintf("%s (%s)", w.pods[i].Name, a.Address))
		} else {
			unnamed = append(unnamed, a.Address.String())
		}
	}
	switch {
	case len(named) > 0:
		return "Pod " + someOf(distinct(named))
	case len(w.pods) == 1:
		return fmt.Sprintf("Pod %s (port %s, through %s)", w.pods[0].Name, w.targetPort, unnamed[0])
	case len(w.pods) > 1:
		return fmt.Sprintf("one of %d Pods (port %s, through %s)", len(w.pods), w.targetPort, unnamed[0])
	}
	return someOf(distinct(unnamed))
}

// declaredPorts lists the TCP ports that the Pods' containers name, and reports whether the target port is among them.
func (w workload) declaredPorts() (ports []string, targeted bool) {
	for _, pod := range w.pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, port := range container.Ports {
				if number := strconv.Itoa(int(port.ContainerPort)); port.Protocol != corev1.ProtocolUDP {
					ports, targeted = append(ports, number), targeted || number == w.targetPort || port.Name == w.targetPort
				}
			}
		}
	}
	return distinct(ports), targeted
}

// traceBackend gives the hops from the proxies to a Service and its Pods.
func (p *path) traceBackend(ctx context.Context, backend towlinev1.Backend, udp bool) []Hop {
	asStored := backend
	backend.Service = cmp.Or(backend.Service, p.row.Name) // A forward leads to its own Service.
	service := OK.saying("Service %s/%s, port %d", cmp.Or(backend.Namespace, p.row.Namespace), backend.Service, backend.Port)
	switch {
	case backend.Down:
		return service.at(LinkService, p.whyDown(ctx, backend).at(LinkPods)...)
	case len(backend.Addresses) == 0 && p.spec.HTTP != nil:
		return Broken.saying("the way to Service %s is closed: %s", backend.Service, p.whyNotServed(branch{})).at(LinkService)
	case udp:
		return service.at(LinkService, notTried(errors.New("UDP has no handshake to try")).at(LinkPods)...)
	}
	tried, err := p.dial(ctx, asStored)
	if err != nil {
		return service.at(LinkService, notTried(err).at(LinkPods)...)
	}
	if direct := tried.where(func(a attempt) bool { return slices.Contains(backend.Endpoints, a.Address.String()) }); len(direct) > 0 {
		if failed := tried.failures(); len(failed) > 0 && len(direct.failures()) == 0 {
			service = Warning.saying("%s: its cluster IP %s %s", service.Text, failed.outcome(), failed.proxies()).
				fixedBy("check kube-proxy, or what replaces it, on the nodes of those Pods")
		}
		tried = direct
	}
	w, failed := p.workloadOf(ctx, backend), tried.failures()
	if len(failed) == 0 {
		return service.at(LinkService, OK.saying("%s accepts a connection from %s", w.describe(tried), tried.proxies()).at(LinkPods)...)
	}
	pods := tried.verdict().saying("%s %s %s", w.describe(failed), failed.outcome(), failed.proxies())
	return service.at(LinkService, pods.fixedBy("%s", p.remedy(ctx, w, failed[0])).at(LinkPods)...)
}

// remedy looks for the likeliest cause of a connection that has failed.
func (p *path) remedy(ctx context.Context, w workload, failed attempt) string {
	if failed.Outcome == wire.HandshakeFailed {
		return "port 443, the port name https, an appProtocol of https and a BackendTLSPolicy each mean TLS: " +
			"serve that with a certificate that fits, or use another port"
	}
	port := "port " + cmp.Or(w.targetPort, "of the app")
	var policies []string
	if len(w.pods) > 0 {
		if names := p.isolating(ctx, &w.pods[0], networkingv1.PolicyTypeIngress); names != "" {
			policies = append(policies, fmt.Sprintf("NetworkPolicy %s selects the app: admit Pods of namespace %s to its %s",
				names, failed.from.Namespace, port))
		}
	}
	if names := p.isolating(ctx, failed.from, networkingv1.PolicyTypeEgress); names != "" {
		policies = append(policies, fmt.Sprintf("NetworkPolicy %s selects the proxy: let it reach %s in namespace %s", names, port, w.Namespace))
	}
	declared, targeted := w.declaredPorts()
	switch {
	case failed.Outcome != wire.Refused && len(policies) > 0:
		return strings.Join(policies, "; ")
	case failed.Outcome != wire.Refused:
		return fmt.Sprintf("check that network policies and firewalls let Pods of namespace %s reach %s in namespace %s",
			failed.from.Namespace, port, w.Namespace)
	case len(declared) > 0 && !targeted:
		return fmt.Sprintf("the targetPort of Service %s is %s, but its Pods declare %s: correct it", w.Name, w.targetPort, someOf(declared))
	}
	// Some networks reject what a policy forbids, where others drop it.
	listen := fmt.Sprintf("correct the targetPort of Service %s, or make the app listen on %s at every address, not only localhost",
		w.Name, port)
	return strings.Join(append([]string{listen}, policies...), "; or ")
}

// isolating names the NetworkPolicies that limit a Pod's traffic in one direction.
func (p *path) isolating(ctx context.Context, pod *corev1.Pod, direction networkingv1.PolicyType) string {
	var list networkingv1.NetworkPolicyList
	_ = p.cluster.List(ctx, &list, client.InNamespace(pod.Namespace)) // Without them, the fix is in general terms.
	var names []string
	for _, policy := range list.Items {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) && slices.Contains(policy.Spec.PolicyTypes, direction) {
			names = append(names, policy.Namespace+"/"+policy.Name)
		}
	}
	return someOf(names)
}
