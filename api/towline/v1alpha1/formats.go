package v1alpha1

import (
	"slices"
)

// Schema is the newest version of the Exposure that this release understands.
// Proxies report it. Those of version 2 report none.
const Schema = SchemaWideEgress

// The versions that brought something which an older proxy must not be given.
const (
	SchemaGuards      = 3
	SchemaWideEgress  = 4
	SchemaNewerGuards = 4
	SchemaIssuer      = 4
)

// NeededSchema gives the version that a proxy must understand to serve the
// spec as it is written, guards included, or 0 if every proxy does.
func (s *ExposureSpec) NeededSchema() int {
	if s.WideEgress != nil {
		return SchemaWideEgress
	}
	if s.HTTP != nil && s.HTTP.hasNewerGuards() {
		return SchemaNewerGuards
	}
	if s.Issuer() != nil {
		return SchemaIssuer
	}
	if s.Forward != nil && s.Forward.Restricts() || s.HTTP != nil && (s.HTTP.Site != nil || s.HTTP.HasSources()) {
		return SchemaGuards
	}
	return 0
}

// HasSources reports whether a site has a guard by address ranges, which proxies of version 2 ignore.
func (h *HTTP) HasSources() (found bool) {
	site := h.site()
	visit(site.Listeners, func(name *string, guard *Guard) {
		found = found || guard.Sources != nil || site.Guards[*name].Sources != nil
	}, func(*string, *Backend) {})
	return found
}

// EarlierSite is how versions 1 and 2 stored a site. HTTP's methods read it
// as a Site, and the operator replaces it with one once the proxies can read that.
type EarlierSite struct {
	// Routing, if set, is served in place of Routes and Plain.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Routing *Routing `json:"routing,omitempty"`
	// Routes are served over HTTPS on port 443.
	Routes []Route `json:"routes,omitempty"`
	// Plain says what port 80 does with Routes.
	Plain PlainMode `json:"plain,omitempty"`
}

// Routing is a site of version 2, whose listeners hold their own guards and backends.
type Routing struct {
	Listeners []Listener `json:"listeners,omitempty"`
	// AccessDigest has no effect.
	AccessDigest string `json:"accessDigest,omitempty"`
}

// Route is a rule of version 1.
type Route struct {
	// Host is empty for every host.
	Host    string  `json:"host,omitempty"`
	Path    string  `json:"path"`
	Exact   bool    `json:"exact,omitempty"`
	Backend Backend `json:"backend"`
}

// Migrate stores the site in the newest version.
func (h *HTTP) Migrate() {
	if h.APIServer == "" && h.Issuer == nil {
		h.Site, h.EarlierSite = h.migrated(), EarlierSite{}
	}
}

// migrated is site with each guard and backend in its table.
func (h *HTTP) migrated() *Site {
	if site := h.site(); site != h.Site {
		return NewSite(site.Listeners...)
	}
	return h.Site
}

// site gives the Site that is served. An earlier form comes first: beside a
// Site, it was written later, by an earlier release after a rollback. Its
// listeners keep their own guards and backends, so reading it migrates nothing.
// The API server, an Issuer and a site with no routes have only a listener on port 443.
func (h *HTTP) site() *Site {
	switch {
	case h.Routing != nil:
		return &Site{Listeners: h.Routing.Listeners}
	case h.Site != nil && len(h.Routes) == 0:
		return h.Site
	}
	return &Site{Listeners: h.Plain.Listeners(Listener{Protocol: ListenHTTPS, Port: 443, Rules: RulesOf(h.Routes)})}
}

// RulesOf gives a rule for each route, in order of precedence. The last of two equal routes wins.
func RulesOf(routes []Route) (rules []Rule) {
	for _, route := range slices.Backward(routes) {
		rule := Rule{Match: Match{Path: route.Path}, Targets: []Target{{Weight: 1, Backend: route.Backend}}}
		if route.Host != "" {
			rule.Hosts = []string{route.Host}
		}
		if route.Exact {
			rule.Match.PathType = PathExact
		}
		rules = append(rules, rule)
	}
	SortRules(rules)
	return rules
}
