package translate

import (
	"cmp"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Narrow gives what an earlier Exposure may serve while its object is invalid,
// blocked or moving: what it had and the object still asks for, under both
// their guards, at the backends' present addresses. It keeps its identity, so
// the edit that mends the object costs no device.
//
// The result can be narrowed again at the next edit, and never opens what the
// first spec did not have. now must have a Form.
func Narrow(had *towlinev1.ExposureSpec, now Result) *towlinev1.ExposureSpec {
	spec, asked := had.DeepCopy(), now.Asked.DeepCopy()
	if now.Closed {
		asked = &towlinev1.ExposureSpec{}
	}
	switch {
	case spec.Device != nil:
		spec.Device.Tags = narrowTags(spec.Device.Tags, tagsOf(asked))
	case spec.Shared != nil:
		spec.Shared.Tags = narrowTags(spec.Shared.Tags, tagsOf(asked))
	}
	switch {
	case spec.HTTP != nil:
		spec.HTTP = narrowHTTP(spec.Source.Kind, spec.HTTP, cmp.Or(asked.HTTP, &towlinev1.HTTP{Site: &towlinev1.Site{}}))
		if spec.HTTP.Funnel && spec.Device != nil {
			spec.Device.Pool = false // An earlier release let it in, and the pool now opens no Funnel.
		}
	case spec.Forward != nil:
		narrowForward(spec.Forward, asked.Forward, spec.Shared != nil)
	case spec.Egress != nil:
		narrowEgress(spec.Egress, deref(asked.Egress), spec.Device != nil, asked.Device != nil)
	case spec.Router != nil:
		narrowRouter(spec.Router, deref(asked.Router))
	case spec.WideEgress != nil:
		narrowWideEgress(spec.WideEgress, deref(asked.WideEgress))
		if len(common(tagsOf(had), tagsOf(asked))) == 0 {
			spec.WideEgress.Callers = nil // The devices keep tags that these Pods are not meant to have.
		}
	}
	return spec
}

// narrowTags drops the tags that are no longer asked for, unless none would be left: an identity needs one.
func narrowTags(had, asked []string) []string {
	if kept := common(had, asked); len(kept) > 0 {
		return kept
	}
	return had
}

// narrowForward closes a port by taking its addresses, and keeps it listed: a
// forward without ports would be one that had them all.
func narrowForward(had, asked *towlinev1.Forward, shared bool) {
	if asked == nil || (isExternal(had) || isExternal(asked)) && !slices.Equal(had.Hosts, asked.Hosts) {
		asked = &towlinev1.Forward{Guard: towlinev1.Guard{Access: &towlinev1.Access{}}}
	}
	if len(had.Ports) == 0 {
		had.Ports = slices.Clone(asked.Ports)
	}
	var kept int
	for i := range had.Ports {
		port := &had.Ports[i]
		*port = towlinev1.ForwardPort{Protocol: port.Protocol, Port: port.Port}
		for _, now := range asked.Ports {
			if now.Protocol == port.Protocol && now.Port == port.Port {
				*port, kept = now, kept+1
			}
		}
	}
	// Hosts take every port, so they stay only if they lead to no port that is new.
	hadAll := len(had.Ports) == 0 || len(had.Hosts) > 0 && kept > 0 && kept == len(asked.Ports)
	if had.Hosts, had.Cleared = nil, nil; hadAll {
		had.Hosts, had.Cleared = asked.Hosts, asked.Cleared
	}
	had.Guard, had.ProxyProtocol = intersectGuards(had.Guard, asked.Guard), asked.ProxyProtocol
	had.Down = asked.Down || shared && kept == 0 // Another cluster may take over.
}

// isExternal reports whether a forward is that of an ExternalName Service.
func isExternal(f *towlinev1.Forward) bool {
	return len(f.Cleared) > 0 || slices.ContainsFunc(f.Hosts, func(host string) bool {
		_, err := netip.ParseAddr(host)
		return err != nil
	})
}

// narrowEgress leaves no target if another is asked for. A standalone proxy
// forwards every port, if it may, and a group only the declared ones.
func narrowEgress(had *towlinev1.Egress, asked towlinev1.Egress, wasStandalone, standalone bool) {
	if standalone && len(asked.Ports) == 0 {
		asked.Ports = had.Ports
	}
	kept := slices.DeleteFunc(slices.Clone(had.Ports), func(port towlinev1.EgressPort) bool {
		return !slices.ContainsFunc(asked.Ports, func(now towlinev1.EgressPort) bool {
			// A pinned Pod port is what a NetworkPolicy guards, so no other will do.
			samePin := now.PodPort == 0 || port.PodPort == 0 || now.PodPort == port.PodPort
			return now.Protocol == port.Protocol && now.Port == port.Port && samePin
		})
	})
	had.DeclaredOnly = had.DeclaredOnly || wasStandalone && !standalone
	if had.Ports = kept; had.IP != "" && had.IP != asked.IP || had.FQDN != "" && had.FQDN != asked.FQDN {
		*had = towlinev1.Egress{}
	}
}

func narrowRouter(had *towlinev1.Router, asked towlinev1.Router) {
	had.Routes = narrowest(had.Routes, asked.Routes, rangeWithin)
	had.ExitNode, had.AppConnector = had.ExitNode && asked.ExitNode, had.AppConnector && asked.AppConnector
}
