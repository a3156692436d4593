package v1alpha1

// Guard is what a caller's identity and address have to do with some traffic.
// A caller must pass both Access and Sources.
type Guard struct {
	// Access, if set, refuses everyone whom it does not name.
	Access *Access `json:"access,omitempty"`
	// Sources, if set, refuses callers by their address alone.
	Sources *Sources `json:"sources,omitempty"`
	// PassCapabilities are the app capabilities whose grants to the caller
	// reach the backend, in the header Tailscale-App-Capabilities.
	PassCapabilities []string `json:"passCapabilities,omitempty"`
	// Clients, if set, asks for a certificate. Only a listener that terminates TLS reads it.
	Clients *ClientValidation `json:"clients,omitempty"`

	RequestGuard `json:",inline"`
}

// ClientValidation refuses a TLS client without a certificate from some authorities.
type ClientValidation struct {
	// Authorities is a PEM bundle. An empty one admits nobody.
	Authorities string `json:"authorities"`
	// Optional admits the other clients too.
	Optional bool `json:"optional,omitempty"`
}

// Restricts reports whether the Guard can refuse a caller for its identity or address.
func (g Guard) Restricts() bool { return g.Access != nil || g.Sources != nil }

// Protects reports whether traffic must not fall from under the Guard to a rule that lacks it.
func (g Guard) Protects() bool { return g.Restricts() || g.Demands() || len(g.UserHeaders) > 0 }

// Access admits a caller that has any of its entries. With none it admits nobody.
type Access struct {
	// Users are login names in lower case, or *@domain. A tagged device has none.
	Users        []string `json:"users,omitempty"`
	Tags         []string `json:"tags,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	// Ranges are in CIDR notation. Only they can admit a caller from outside the tailnet.
	Ranges []string `json:"ranges,omitempty"`
}

// Sources are address ranges in CIDR notation.
type Sources struct {
	// Allow, unless it is empty, refuses every caller outside it.
	Allow []string `json:"allow,omitempty"`
	// Deny refuses every caller inside it, whatever Allow says.
	Deny []string `json:"deny,omitempty"`
}
