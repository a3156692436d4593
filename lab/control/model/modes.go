package model

import "time"

// Scope says where a setting applies, so that parallel tests can share a
// tailnet. It is a Service name ("svc:web"), a tag ("tag:prod"), a client ID
// where a method says so, or [Everywhere]. A Service name beats a tag, and a
// tag beats Everywhere.
type Scope = string

// Everywhere is the scope of the whole tailnet.
const Everywhere Scope = "*"

// Approval says whether something needs an administrator.
type Approval int

// The kinds of approval. The default is automatic.
const (
	AutoApproval Approval = iota
	ManualApproval
)

// CertMode says when a Service's host may get a certificate for its name.
type CertMode int

// The certificate modes. The first is the default.
const (
	// CertWhenConfigured grants the name to each approved host that has the
	// Service in its serve config or advertises it.
	CertWhenConfigured CertMode = iota
	// CertWhenAdvertised grants it only while the host advertises the Service.
	CertWhenAdvertised
	// CertNever never grants it.
	CertNever
)

type scoped[T any] map[Scope]T

// get returns the value of the narrowest scope that has one.
func (s scoped[T]) get(name string, tags []string) T {
	if v, ok := s[name]; ok {
		return v
	}
	for _, tag := range tags {
		if v, ok := s[tag]; ok {
			return v
		}
	}
	return s[Everywhere]
}

type modes struct {
	serviceApproval, routeApproval, deviceApproval scoped[Approval]

	cert          scoped[CertMode]
	https         scoped[bool]
	failoverDelay scoped[time.Duration]
	spoiledKeys   scoped[int]
	dialect       Dialect
}

func newModes(config Config) modes {
	return modes{
		serviceApproval: scoped[Approval]{},
		routeApproval:   scoped[Approval]{},
		deviceApproval:  scoped[Approval]{},
		cert:            scoped[CertMode]{},
		https:           scoped[bool]{Everywhere: config.Headscale == nil},
		failoverDelay:   scoped[time.Duration]{Everywhere: config.FailoverDelay},
		spoiledKeys:     scoped[int]{},
	}
}

// SetServiceApproval sets how hosts are approved, by Service or the host's tag.
func (t *Tailnet) SetServiceApproval(scope Scope, mode Approval) {
	t.change(func() { t.modes.serviceApproval[scope] = mode })
}

// SetRouteApproval sets how routes and exit nodes are approved, by the router's
// tag. It affects only routes that are advertised afterwards.
func (t *Tailnet) SetRouteApproval(scope Scope, mode Approval) {
	t.change(func() { t.modes.routeApproval[scope] = mode })
}

// SetDeviceApproval sets, by tag, whether a new device whose key is not
// preauthorized has to wait for [Tailnet.AuthorizeDevice].
func (t *Tailnet) SetDeviceApproval(scope Scope, mode Approval) {
	t.change(func() { t.modes.deviceApproval[scope] = mode })
}

// SetCertMode sets when hosts get a Service's name, by Service or the host's tag.
func (t *Tailnet) SetCertMode(scope Scope, mode CertMode) {
	t.change(func() { t.modes.cert[scope] = mode })
}

// SetHTTPS turns certificates on or off, by the device's tag. They start on, except
// in the model of Headscale.
func (t *Tailnet) SetHTTPS(scope Scope, enabled bool) {
	t.change(func() { t.modes.https[scope] = enabled })
}

// SetFailoverDelay sets how long a disconnected primary keeps its addresses,
// by Service or the primary's tag.
func (t *Tailnet) SetFailoverDelay(scope Scope, delay time.Duration) {
	t.change(func() { t.modes.failoverDelay[scope] = delay })
}

// SpoilKeys makes the next n auth keys be born invalid. The scope is the ID of
// the client that asks for them, or one of their tags.
func (t *Tailnet) SpoilKeys(scope Scope, n int) {
	t.change(func() { t.modes.spoiledKeys[scope] = n })
}
