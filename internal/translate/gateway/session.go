package gateway

import (
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// session reads a rule's sessionPersistence. Unless it has a name, each rule has a token of its own.
func (c *compiler) session(given *gatewayv1.SessionPersistence, field string) *towlinev1.Session {
	if given == nil {
		return nil
	}
	kind := ptr.Deref(given.Type, gatewayv1.CookieBasedSessionPersistence)
	lifetime := ptr.Deref(ptr.Deref(given.CookieConfig, gatewayv1.CookieConfig{}).LifetimeType, gatewayv1.SessionCookieLifetimeType)
	out := &towlinev1.Session{
		Name:   ptr.Deref(given.SessionName, "towline-session-"+names.Hash(10, c.route.Ref().String(), field)),
		Header: kind == gatewayv1.HeaderBasedSessionPersistence, Permanent: lifetime == gatewayv1.PermanentCookieLifetimeType,
		Salt: names.Hash(20, "session", string(c.gateway.UID)),
	}
	if timeout := c.duration(given.AbsoluteTimeout, field+".absoluteTimeout"); timeout != nil && timeout.Duration > 0 {
		out.Lifetime = timeout
	}
	switch {
	case !out.Header && kind != gatewayv1.CookieBasedSessionPersistence:
		c.invalid.warnf(reasonUnsupported, field+".type", "sessions of type %.300q are not supported: write Cookie or Header", kind)
	case headerFix(strings.ToLower(out.Name)) != "":
		c.invalid.warnf(reasonUnsupported, field+".sessionName",
			"%.300q cannot name a session: use letters, digits and hyphens, and no name of one of HTTP's own headers", out.Name)
	case out.Permanent && out.Lifetime == nil, !out.Permanent && lifetime != gatewayv1.SessionCookieLifetimeType:
		c.invalid.warnf(reasonUnsupported, field+".cookieConfig",
			"lifetimeType is %.300q: write Session, or Permanent together with an absoluteTimeout", lifetime)
	}
	return out
}
