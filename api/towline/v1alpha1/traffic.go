package v1alpha1

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// HTTP serves a Site, or the API server or an Issuer over HTTPS on port 443.
//
// +kubebuilder:validation:XValidation:rule="!has(self.site) || !has(self.apiServer)",message="the API server has no site"
type HTTP struct {
	Site        *Site `json:"site,omitempty"`
	EarlierSite `json:",inline"`
	// Domains are the hosts of the user's own that an Ingress has claimed.
	Domains []string `json:"domains,omitempty"`
	// APIServer serves the cluster's own API in place of a Site.
	APIServer APIServerMode `json:"apiServer,omitempty"`
	// Issuer serves single sign-on in place of a Site.
	Issuer *Issuer `json:"issuer,omitempty"`
	// Funnel also opens the site to the internet.
	Funnel bool `json:"funnel,omitempty"`
	// OnPodIP also serves the site to cluster clients, on the Pod's addresses.
	OnPodIP bool `json:"onPodIP,omitempty"`
	// TLSSecrets name TLS Secrets in the source's namespace. The operator
	// copies them in and lists the copies in the status.
	TLSSecrets []string `json:"tlsSecrets,omitempty"`
	// RetryCertificate ends the wait for the next order of a certificate whenever it takes a new value.
	RetryCertificate string `json:"retryCertificate,omitempty"`
}

// APIServerMode says whose credentials reach the Kubernetes API server.
// +kubebuilder:validation:Enum=Impersonate;PassThrough
type APIServerMode string

const (
	// APIServerImpersonate acts as the caller's tailnet identity.
	APIServerImpersonate APIServerMode = "Impersonate"
	// APIServerPassThrough sends the caller's own credentials and no others.
	APIServerPassThrough APIServerMode = "PassThrough"
)

// BackendProtocol is how a backend is spoken to.
// +kubebuilder:validation:Enum=HTTPS;H2C
type BackendProtocol string

const (
	// BackendHTTP is HTTP/1.1, and h2c for gRPC requests.
	BackendHTTP BackendProtocol = ""
	// BackendHTTPS is TLS without verification.
	BackendHTTPS BackendProtocol = "HTTPS"
	// BackendH2C is HTTP/2 without TLS, for all but upgrade requests.
	BackendH2C BackendProtocol = "H2C"
)

// Backend is one port of a Service.
type Backend struct {
	// Service is the Service's name, for messages and logs.
	Service string `json:"service"`
	// Namespace is the Service's. Empty means the source's.
	Namespace string `json:"namespace,omitempty"`
	// Port is the Service's port. It is 0 for a backend that was not found.
	Port int32 `json:"port,omitempty"`
	// Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
	// that has none. With none, requests get 503.
	Addresses []string `json:"addresses,omitempty"`
	// Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
	// over them, and go to the ClusterIP only if they cannot be dialled.
	Endpoints []string `json:"endpoints,omitempty"`
	// Affinity sends the requests or flows of one caller's address to one endpoint.
	Affinity bool `json:"affinity,omitempty"`
	// NodeLocal says that the ClusterIP drops what comes from a node without an
	// endpoint. It is then dialled only while Endpoints are missing or may be stale.
	NodeLocal bool            `json:"nodeLocal,omitempty"`
	Protocol  BackendProtocol `json:"protocol,omitempty"`
	// TLS, if set, makes connections use verified TLS, whatever Protocol says.
	TLS *BackendTLS `json:"tls,omitempty"`
	// Down is true while the Service has no ready endpoint.
	Down bool `json:"down,omitempty"`
}

// NeedsEndpoints reports whether the ClusterIP would serve the backend's callers wrongly. TCP and UDP use Endpoints only then.
func (b Backend) NeedsEndpoints() bool { return b.Affinity || b.NodeLocal }

// Unbalanced gives the backend without the fields that only choose among its Pods. It still leads to its Service.
func (b Backend) Unbalanced() Backend {
	b.Endpoints, b.Affinity, b.NodeLocal = nil, false, false
	return b
}

// Unbalanced gives a copy of the rule in which every backend is Unbalanced.
func (r Rule) Unbalanced() Rule {
	unbalance := func(_ *string, b *Backend) { *b = b.Unbalanced() }
	return rewrite([]Listener{{Rules: []Rule{r}}}, func(*string, *Guard) {}, unbalance)[0].Rules[0]
}

// Unbalance makes every backend Unbalanced, and does the same to a forward's ports. It also
// drops a WideEgress's callers, so that no Pod's address is left which needs an operator to follow it.
func (s *ExposureSpec) Unbalance() {
	if s.WideEgress != nil {
		s.WideEgress.Callers = nil
	}
	if s.Forward != nil {
		for i := range s.Forward.Ports {
			port := &s.Forward.Ports[i]
			port.Endpoints, port.Affinity, port.NodeLocal = nil, false, false
		}
	}
	if s.HTTP != nil && s.HTTP.Site != nil {
		for name, backend := range s.HTTP.Site.Backends {
			s.HTTP.Site.Backends[name] = backend.Unbalanced()
		}
	}
}

// Forward relays TCP and UDP from the tailnet to a Service.
type Forward struct {
	// Ports are the Service's declared ports.
	Ports []ForwardPort `json:"ports,omitempty"`
	// Hosts receive, on the same port, flows that Ports does not cover. Each
	// is an address or a DNS name. A shared address has none.
	Hosts []string `json:"hosts,omitempty"`
	// Cleared are the only addresses to which a name among Hosts may lead. The
	// operator takes them from the status's Resolved, and leaves out those of
	// other namespaces.
	Cleared []string `json:"cleared,omitempty"`
	// Guard applies to every connection and UDP flow.
	Guard `json:",inline"`
	// ProxyProtocol sends a PROXY protocol v2 header on each TCP connection.
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`
	// Down is true while the Service has no ready endpoint. A shared address
	// is then not advertised, so that another cluster takes over.
	Down bool `json:"down,omitempty"`
}

// ForwardPort is one port on the tailnet and where it leads.
type ForwardPort struct {
	Protocol corev1.Protocol `json:"protocol"`
	Port     int32           `json:"port"`
	// Addresses are ip:port pairs, as in Backend.
	Addresses []string `json:"addresses,omitempty"`
	// Endpoints are ip:port pairs behind the ClusterIP. They are listed only with Affinity or NodeLocal.
	Endpoints []string `json:"endpoints,omitempty"`
	// Affinity sends the flows of one caller's address to one endpoint.
	Affinity bool `json:"affinity,omitempty"`
	// NodeLocal is as in Backend.
	NodeLocal bool `json:"nodeLocal,omitempty"`
}

// Backend gives where the port leads.
func (p ForwardPort) Backend() Backend {
	return Backend{Addresses: p.Addresses, Endpoints: p.Endpoints, Affinity: p.Affinity, NodeLocal: p.NodeLocal}
}

// Egress relays TCP and UDP from the cluster to one tailnet target.
type Egress struct {
	// IP is the target's address. Exactly one of IP and FQDN is set.
	IP string `json:"ip,omitempty"`
	// FQDN is the target's name, in lower case and without the final dot.
	FQDN string `json:"fqdn,omitempty"`
	// Ports are the declared ports. A private fleet forwards the others too,
	// where its namespace allows the redirect rule that this needs.
	Ports []EgressPort `json:"ports,omitempty"`
	// DeclaredOnly keeps a private fleet to Ports.
	DeclaredOnly bool `json:"declaredOnly,omitempty"`
}

// EgressPort is one port of an egress target.
type EgressPort struct {
	Name     string          `json:"name,omitempty"`
	Protocol corev1.Protocol `json:"protocol"`
	// Port is the port that clients dial, and the port on the target.
	Port int32 `json:"port"`
	// PodPort is where a group's Pods listen for it: unique in the group, and
	// kept across edits. A private fleet listens on Port itself.
	PodPort int32 `json:"podPort,omitempty"`
}

// Router makes each device a subnet router, exit node or app connector.
type Router struct {
	// Routes are the advertised prefixes; an app connector's starting set.
	Routes       []string `json:"routes,omitempty"`
	ExitNode     bool     `json:"exitNode,omitempty"`
	AppConnector bool     `json:"appConnector,omitempty"`
}

// Prefixes gives all that the router advertises. It leaves out the routes that it cannot read, and gives the first such error.
func (r *Router) Prefixes() (prefixes []netip.Prefix, fault error) {
	routes := r.Routes
	if r.ExitNode {
		routes = slices.Concat(routes, []string{"0.0.0.0/0", "::/0"})
	}
	for _, text := range routes {
		if route, err := netip.ParsePrefix(text); err == nil && route == route.Masked() {
			prefixes = append(prefixes, route)
		} else if fault == nil {
			fault = fmt.Errorf("route %q is not a CIDR without host bits", text)
		}
	}
	return prefixes, fault
}
