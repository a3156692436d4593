package v1alpha1

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ListenerProtocol is what clients speak to a listener.
// +kubebuilder:validation:Enum=HTTP;HTTPS;TLS;Passthrough;TCP;UDP
type ListenerProtocol string

const (
	// ListenHTTP is HTTP/1.1 and HTTP/2 without TLS.
	ListenHTTP ListenerProtocol = "HTTP"
	// ListenHTTPS is HTTP/1.1 and HTTP/2 over TLS.
	ListenHTTPS ListenerProtocol = "HTTPS"
	// ListenTLS terminates TLS, and relays what it carried.
	ListenTLS ListenerProtocol = "TLS"
	// ListenPassthrough relays TLS unopened, by its server name.
	ListenPassthrough ListenerProtocol = "Passthrough"
	// ListenTCP relays connections.
	ListenTCP ListenerProtocol = "TCP"
	// ListenUDP relays datagrams.
	ListenUDP ListenerProtocol = "UDP"
)

// Transport gives the protocol whose ports the listener uses.
func (p ListenerProtocol) Transport() corev1.Protocol {
	if p == ListenUDP {
		return corev1.ProtocolUDP
	}
	return corev1.ProtocolTCP
}

// TerminatesTLS reports whether the listener needs a certificate.
func (p ListenerProtocol) TerminatesTLS() bool { return p == ListenHTTPS || p == ListenTLS }

// Listener takes the traffic for some hosts on one port.
type Listener struct {
	// Name is for messages and logs.
	Name     string           `json:"name,omitempty"`
	Protocol ListenerProtocol `json:"protocol"`
	Port     int32            `json:"port"`
	// Host is a lower-case DNS name, a wildcard such as *.example.com for one
	// or more labels, or empty for every host. Only the most specific listener
	// of a port sees a request, whether or not it has a rule for it.
	Host string `json:"host,omitempty"`
	// SingleLabel makes a wildcard stand for exactly one label, as in an Ingress.
	// Only HTTP and HTTPS listeners read it.
	SingleLabel bool `json:"singleLabel,omitempty"`
	// Certificates are offered by server name. With none, the listener has
	// those of HTTP.TLSSecrets and the one for the identity's own name.
	Certificates []SecretRef `json:"certificates,omitempty"`
	// Guard applies to all the listener's traffic, besides a rule's own. A Site has GuardName in its place.
	Guard     `json:",inline"`
	GuardName string `json:"guard,omitempty"`
	// Rules are tried for the exact host, then for wildcards from the longest,
	// then for every host; and within each of those in order.
	Rules []Rule `json:"rules,omitempty"`
}

// SecretRef names a user's TLS Secret.
type SecretRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String gives namespace/name.
func (s SecretRef) String() string { return s.Namespace + "/" + s.Name }

// Ports lists once each the ports of one protocol that a site listens on.
func (h *HTTP) Ports(protocol corev1.Protocol) []uint16 {
	var ports []uint16
	for _, l := range h.StoredListeners() {
		if l.Protocol.Transport() == protocol && !slices.Contains(ports, uint16(l.Port)) {
			ports = append(ports, uint16(l.Port))
		}
	}
	return ports
}

// Secrets lists once each the TLS Secrets of a site whose source is in namespace.
func (h *HTTP) Secrets(namespace string) []SecretRef {
	var refs []SecretRef
	add := func(ref SecretRef) {
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, name := range h.TLSSecrets {
		add(SecretRef{Namespace: namespace, Name: name})
	}
	for _, l := range h.StoredListeners() {
		for _, ref := range l.Certificates {
			add(ref)
		}
	}
	for backend := range h.Backends() {
		if backend.TLS != nil && backend.TLS.Certificate != nil {
			add(*backend.TLS.Certificate)
		}
	}
	return refs
}

// SecretUse says who is shown the certificate in one of a site's Secrets.
type SecretUse uint8

const (
	// ForSite is one of TLSSecrets, which may stand in for the certificate of the identity's name.
	ForSite SecretUse = iota
	// ForListeners is offered only by the listeners that name it, whose owner may not be the site's.
	ForListeners
	// ForBackends is offered to no client.
	ForBackends
)

// UseOf gives the widest use of one of Secrets.
func (h *HTTP) UseOf(ref SecretRef, namespace string) SecretUse {
	switch {
	case ref.Namespace == namespace && slices.Contains(h.TLSSecrets, ref.Name):
		return ForSite
	case slices.ContainsFunc(h.StoredListeners(), func(l Listener) bool { return slices.Contains(l.Certificates, ref) }):
		return ForListeners
	}
	return ForBackends
}

// ServesOwnName reports whether a site wants a certificate for its identity's name.
func (h *HTTP) ServesOwnName() bool {
	return slices.ContainsFunc(h.StoredListeners(), func(l Listener) bool {
		return l.Protocol.TerminatesTLS() && len(l.Certificates) == 0
	})
}

// Backends yields every backend of a site once, mirrors included, in the order of first use.
func (h *HTTP) Backends() iter.Seq[Backend] {
	var used []Backend
	site := h.migrated()
	unused := maps.Clone(site.Backends)
	visit(site.Listeners, func(*string, *Guard) {}, func(name *string, _ *Backend) {
		if backend, first := unused[*name]; first {
			used = append(used, backend)
			delete(unused, *name)
		}
	})
	return slices.Values(used)
}

// StoredListeners gives the site's listeners without a copy, to read where and how they listen.
// Their guards and backends may be only names: Listeners has those.
func (h *HTTP) StoredListeners() []Listener { return h.site().Listeners }

// Listeners gives a copy of the site's listeners, with their guards and backends in place.
func (h *HTTP) Listeners() []Listener { return h.site().resolve() }
