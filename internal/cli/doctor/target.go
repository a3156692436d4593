package doctor

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// kinds has what kubectl takes for each kind, in lower case.
var kinds = map[status.Kind][]string{
	towlinev1.SourceService:    {"service", "services", "svc"},
	towlinev1.SourceIngress:    {"ingress", "ingresses", "ing"},
	towlinev1.SourceGateway:    {"gateway", "gateways", "gtw", "gw"},
	towlinev1.SourceConnector:  {"connector", "connectors", "cn"},
	towlinev1.SourceProxyGroup: {"proxygroup", "proxygroups", "pg"},
	status.KindOIDCClient:      {"oidcclient", "oidcclients"},
	towlinev1.SourceOperator:   {"operator"},

	towlinev1.SourceTailnetEgress: {"tailnetegress", "tailnetegresses", "te"},
}

// Target is an object as a user names it. Without a Kind, Name may also be its name in the tailnet.
type Target struct {
	Kind status.Kind
	Name string
	// URL is set if the user wrote one. Name is then its host.
	URL *url.URL
}

// ParseTarget reads KIND/NAME, KIND NAME, or a name alone, which may be a URL.
func ParseTarget(args []string) (Target, error) {
	typed := strings.Join(args, "/")
	if strings.Contains(typed, "://") && len(args) == 1 {
		return parseURL(typed)
	}
	parts := strings.Split(typed, "/")
	switch {
	case slices.Contains(parts, ""):
		return Target{}, fmt.Errorf("%q names no object: write KIND/NAME, such as ingress/web", typed)
	case len(parts) == 1:
		return Target{Name: names.CanonicalDNS(typed)}, nil
	case len(parts) > 2:
		return Target{}, errors.New("name one object, as KIND/NAME or KIND NAME, and give its namespace with -n")
	}
	// What follows a dot is the version and the group.
	word, _, _ := strings.Cut(strings.ToLower(parts[0]), ".")
	for kind, words := range kinds {
		if slices.Contains(words, word) {
			return Target{Kind: kind, Name: parts[1]}, nil
		}
	}
	for _, kind := range gateway.RouteKinds {
		if word == strings.ToLower(string(kind)) || word == gateway.Definitions[kind].Plural {
			return Target{Kind: status.Kind(kind), Name: parts[1]}, nil
		}
	}
	return Target{}, fmt.Errorf("%q is not a kind that is exposed: use service, ingress, gateway, httproute or another route, "+
		"tailnetegress, connector or proxygroup, and give a namespace with -n", parts[0])
}

// defaultPorts has the schemes that need no port. Any other but udp stands for TCP.
var defaultPorts = map[string]uint16{"https": 443, "wss": 443, "tls": 443, "http": 80, "ws": 80}

func parseURL(typed string) (Target, error) {
	address, err := url.Parse(typed)
	if err != nil {
		return Target{}, fmt.Errorf("write the object's URL as https://host/path, or name it as KIND/NAME: %w", errors.Unwrap(err))
	}
	address.User = nil
	switch {
	case address.Hostname() == "":
		return Target{}, errors.New("the URL has no host: write it as https://host/path")
	case portOf(address) == 0:
		return Target{}, errors.New("the URL needs a port from 1 to 65535, as in tcp://db:5432")
	}
	return Target{Name: names.CanonicalDNS(address.Hostname()), URL: address}, nil
}

// portOf gives 0 for a URL without a usable port.
func portOf(address *url.URL) uint16 {
	if address.Port() == "" {
		return defaultPorts[address.Scheme]
	}
	port, err := strconv.ParseUint(address.Port(), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

// Find gives the object that a Target names in the Doctor's namespace, or without one in any.
func (d *Doctor) Find(t Target) (towlinev1.Source, error) {
	if t.Kind == "" {
		return d.findByName(t.Name)
	}
	source := towlinev1.Source{Kind: t.Kind, Name: t.Name}
	if !slices.Contains([]status.Kind{towlinev1.SourceConnector, towlinev1.SourceProxyGroup, towlinev1.SourceOperator}, t.Kind) {
		source.Namespace = d.snapshot.Namespace
	}
	var found []towlinev1.Source
	for _, other := range d.snapshot.Sources() {
		if other.Kind == t.Kind && other.Name == t.Name {
			found = append(found, other)
		}
	}
	if exposed := slices.DeleteFunc(slices.Clone(found), func(s towlinev1.Source) bool { return !d.hasRow(s) }); len(exposed) > 0 {
		found = exposed
	}
	switch {
	case len(found) > 0:
		return theOne(t.Name, found)
	case d.snapshot.Hidden[t.Kind]:
		return source, fmt.Errorf("you may not list the kind of %s: check -n, or ask an administrator", source)
	case d.snapshot.Unserved[t.Kind]:
		return source, fmt.Errorf("this cluster has no kind %s: install its CRD", t.Kind)
	}
	return source, fmt.Errorf("there is no %s: check the name and -n, or see towline status -A", source)
}

func theOne(name string, found []towlinev1.Source) (towlinev1.Source, error) {
	if found = distinct(found); len(found) == 1 {
		return found[0], nil
	}
	var all []string
	for _, source := range found {
		all = append(all, source.String())
	}
	return towlinev1.Source{}, fmt.Errorf("%q could be %s: name one as KIND/NAME, with -n", name, someOf(all))
}

// findByName takes the surest kind of name that fits anything.
func (d *Doctor) findByName(name string) (towlinev1.Source, error) {
	for _, fits := range []func(status.Row) bool{
		func(row status.Row) bool {
			return row.Role != status.RoleEgress && (row.Hostname == name || slices.Contains(row.Addresses, name))
		},
		func(row status.Row) bool { return servesHost(row, func(host string) bool { return host == name }) },
		func(row status.Row) bool {
			return row.Name == name || row.Hostname == name || row.Target == name || tailnet.FirstLabel(row.Hostname) == name
		},
		func(row status.Row) bool {
			return servesHost(row, func(host string) bool { return strings.HasPrefix(host, "*.") && strings.HasSuffix(name, host[1:]) })
		},
	} {
		var found []towlinev1.Source
		for _, row := range d.rows {
			if fits(row) {
				found = append(found, row.Source())
			}
		}
		if len(found) > 0 {
			return theOne(name, found)
		}
	}
	if d.snapshot.Group(name) != nil {
		return groupSource(name), nil
	}
	where := "that you may see"
	if d.snapshot.Namespace != "" {
		where = "in namespace " + d.snapshot.Namespace
	}
	return towlinev1.Source{}, fmt.Errorf("nothing exposed %s is called %q: write KIND/NAME, check -n, or see towline status -A", where, name)
}

// servesHost reports whether a listener or a rule of a site is for a host that fits.
func servesHost(row status.Row, fits func(host string) bool) bool {
	if row.Exposure == nil || row.Exposure.Spec.HTTP == nil {
		return false
	}
	return slices.ContainsFunc(row.Exposure.Spec.HTTP.StoredListeners(), func(l towlinev1.Listener) bool {
		return fits(l.Host) || slices.ContainsFunc(l.Rules, func(r towlinev1.Rule) bool { return slices.ContainsFunc(r.Hosts, fits) })
	})
}
