package translate

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// ReasonInvalidOIDCClient is the reason of every finding about an OIDCClient.
const ReasonInvalidOIDCClient = "InvalidOIDCClient"

// All clients are stored in one Exposure. These bound them in bytes, so that no namespace crowds out the others.
const (
	maxClientsOfNamespace = 32 << 10
	maxClients            = 768 << 10
)

// SingleSignOn has the form of the Helm value of that name. It is off without a ProxyGroup.
type SingleSignOn struct {
	ProxyGroup, Hostname, Address string
	Tags                          []string
	// Namespaces may have OIDCClients. "*" stands for all.
	Namespaces []string
}

// ServedBy reports whether a group is the one that serves the issuer.
func (s SingleSignOn) ServedBy(group *tsv1.ProxyGroup) bool {
	return s.ProxyGroup != "" && group.Name == s.ProxyGroup && group.Spec.Type == tsv1.ProxyGroupTypeIngress
}

// ProxyGroup translates what a group exposes of its own: the issuer with these clients, the API server, or nothing.
func ProxyGroup(group *tsv1.ProxyGroup, clients []towlinev1.OIDCClient, d Defaults) Result {
	settings := d.SingleSignOn
	if !settings.ServedBy(group) {
		return APIServer(group, d)
	}
	issuer := &towlinev1.Issuer{}
	for _, registered := range Register(clients, d) {
		if registered.Client != nil {
			issuer.Clients = append(issuer.Clients, *registered.Client)
		}
	}
	r := &report{form: FormIssuer}
	r.refuseGuard(group, "single sign-on", "set spec.allow in each OIDCClient")
	spec := newSpec(towlinev1.SourceProxyGroup, group)
	spec.Fleet, spec.Tailnet = group.Name, group.Spec.Tailnet
	// Another cluster would have other keys.
	spec.Shared = &towlinev1.Shared{
		Hostname: settings.Hostname, Address: settings.Address, Tags: slices.Clone(settings.Tags), Exclusive: true,
	}
	spec.HTTP = &towlinev1.HTTP{Issuer: issuer, RetryCertificate: certificateRetry(group)}
	return r.result(spec)
}

// Registration is the translation of an OIDCClient.
type Registration struct {
	Object *towlinev1.OIDCClient
	// Client is what is valid of it, or nil. An entry with a mistake is left out, which only ever refuses more.
	Client *towlinev1.IssuerClient
	// Findings are all errors.
	Findings []Finding
}

// Register translates the clients that are not being deleted. The oldest come first, and so keep their place.
func Register(clients []towlinev1.OIDCClient, d Defaults) []Registration {
	var all []Registration
	for i := range clients {
		if clients[i].DeletionTimestamp == nil {
			all = append(all, OIDCClient(&clients[i], d))
		}
	}
	slices.SortFunc(all, func(a, b Registration) int {
		return cmp.Or(a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time), cmp.Compare(a.Object.ClientID(), b.Object.ClientID()))
	})
	total, ofNamespace := 0, map[string]int{}
	for i := range all {
		registered, namespace := &all[i], all[i].Object.Namespace
		if registered.Client == nil {
			continue
		}
		encoded, _ := json.Marshal(registered.Client) // It has only strings.
		if total+len(encoded) <= maxClients && ofNamespace[namespace]+len(encoded) <= maxClientsOfNamespace {
			total, ofNamespace[namespace] = total+len(encoded), ofNamespace[namespace]+len(encoded)
			continue
		}
		r := &report{}
		r.addf(Error, ReasonInvalidOIDCClient, "spec", "the issuer holds %d KiB of clients for a namespace and %d KiB in all, and is full: "+
			"delete a client, or allow a group in place of many users", maxClientsOfNamespace>>10, maxClients>>10)
		registered.Client, registered.Findings = nil, append(r.findings, registered.Findings...)
	}
	return all
}

// OIDCClient translates one client.
func OIDCClient(c *towlinev1.OIDCClient, d Defaults) Registration {
	r := &report{}
	invalid := func(field, format string, args ...any) {
		r.addf(Error, ReasonInvalidOIDCClient, field, format, args...)
	}
	if s := d.SingleSignOn; s.ProxyGroup != "" && !slices.Contains(s.Namespaces, c.Namespace) && !slices.Contains(s.Namespaces, anything) {
		invalid("metadata.namespace", "namespace %s may not have OIDCClients: have it added to the Helm value singleSignOn.namespaces",
			c.Namespace)
		return Registration{Object: c, Findings: r.findings}
	}
	if !isDNSName(c.SecretName()) {
		invalid("spec.secretName", "%q cannot be the name of a Secret: create the client again, with a lower-case DNS name in spec.secretName",
			clip(c.SecretName()))
	}
	if r.refuseGuard(c, "an OIDCClient", "list the users in spec.allow"); len(r.findings) > 0 {
		return Registration{Object: c, Findings: r.findings}
	}

	client := &towlinev1.IssuerClient{ID: c.ClientID(), UID: c.UID}
	allowedHosts := d.Tenants.of(c.Namespace).AllowedRedirectHosts
	for i, uri := range c.Spec.RedirectURIs {
		field := "spec.redirectURIs[" + strconv.Itoa(i) + "]"
		switch host, err := redirectHost(uri); {
		case err != nil:
			invalid(field, "redirect URI %q %v", clip(uri), err)
		case !permits(allowedHosts, host, matchesName):
			invalid(field, "namespace %s may not send users to %q, and %s: have the host added to allowedRedirectHosts in the Helm value tenants",
				c.Namespace, clip(host), allowance(allowedHosts))
		default:
			client.RedirectURIs = append(client.RedirectURIs, uri)
		}
	}
	if allow := c.Spec.Allow; allow != nil {
		client.Allow = &towlinev1.AllowedUsers{Groups: slices.Clone(allow.Groups)}
		for i, user := range allow.Users {
			if userPattern.MatchString(user) {
				client.Allow.Users = append(client.Allow.Users, strings.ToLower(user))
			} else {
				invalid("spec.allow.users["+strconv.Itoa(i)+"]",
					"%q is not a user: write a login such as alice@example.com, on Headscale alice@, or *@example.com", clip(user))
			}
		}
		if len(allow.Users)+len(allow.Groups) == 0 {
			invalid("spec.allow", "spec.allow names nobody, so every user is refused: list users or groups, or remove it")
		}
	}
	if len(c.Spec.RedirectURIs) == 0 {
		invalid("spec.redirectURIs", "there is no redirect URI: list the app's callback URL in spec.redirectURIs")
	}
	if len(client.RedirectURIs) == 0 {
		client = nil
	}
	return Registration{Object: c, Client: client, Findings: r.findings}
}

// redirectHost checks a redirect URI, and gives its host. It refuses what a browser may read otherwise than Go does.
func redirectHost(uri string) (string, error) {
	parsed, err := url.Parse(uri)
	switch {
	case strings.Contains(uri, "*"):
		return "", errors.New("has a wildcard, but must match exactly: list each URL in full")
	case strings.Contains(uri, "#"):
		return "", errors.New("has a fragment: remove the # and what follows it")
	case err != nil, !strings.HasPrefix(uri, "https://") && !strings.HasPrefix(uri, "http://"), parsed.Hostname() == "", parsed.User != nil,
		strings.Contains(parsed.Host, "%"),
		strings.ContainsFunc(uri, func(c rune) bool { return c <= ' ' || c >= unicode.MaxASCII || c == '\\' }):
		return "", errors.New("is not a URL of the web: write it like https://app.example-net.ts.net/callback, in ASCII and without spaces")
	}
	return names.CanonicalDNS(parsed.Hostname()), nil
}
