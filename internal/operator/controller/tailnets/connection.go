package tailnets

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/install/connect"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// connection is the client for one version of a Tailnet and its Secret, with
// the result of its latest check.
type connection struct {
	spec     tsv1.TailnetSpec
	settings map[string]string
	secret   map[string][]byte
	// Exactly one of net and fault is set.
	net   *tailnet.Tailnet
	fault *towlinev1.Problem

	mu       sync.Mutex
	checking bool
	checked  time.Time
	failure  error
	// accepted is true from a check that passes until one that is refused.
	accepted bool
}

func newConnection(resource *tsv1.Tailnet, secret *corev1.Secret, dial Connect) *connection {
	conn := &connection{spec: resource.Spec, settings: settingsOf(resource), secret: secret.Data}
	var err error
	if conn.net, err = dial(resource, secret); err != nil && !errors.As(err, &conn.fault) {
		conn.fault = &towlinev1.Problem{Reason: reason.InvalidOAuth, Message: err.Error()}
	}
	return conn
}

// proven reports whether the credential worked when the server last answered.
// Such a tailnet stays in use through an outage, as the operator's own does.
func (c *connection) proven() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.accepted
}

// lastCheck gives the result of the latest check, if there was one. When that is
// older than maxAge it starts another, which calls done. Checks run in the
// background, so that no number of hanging servers delays another's condition.
func (c *connection) lastCheck(ctx context.Context, maxAge time.Duration, done func()) (known bool, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.checking && time.Since(c.checked) >= maxAge {
		c.checking = true
		go func() {
			c.record(listAll(context.WithoutCancel(ctx), c.net))
			done()
		}()
	}
	return !c.checked.IsZero(), c.failure
}

func (c *connection) record(failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checking, c.checked, c.failure = false, time.Now(), failure
	if !tailnet.Is(failure, tailnet.Unavailable) {
		c.accepted = failure == nil
	}
}

// listAll shows that the credential reaches each kind of thing that the operator manages.
func listAll(ctx context.Context, net *tailnet.Tailnet) error {
	// Headscale, which has no Finder, has no scopes either. Elsewhere a name that no device has keeps the reply short.
	if net.Finder != nil {
		if _, err := net.Finder.FindDevices(ctx, tailnet.DeviceFilter{FQDN: "towline.invalid"}); err != nil {
			return err
		}
	}
	if _, err := net.SharedAddresses(ctx); err != nil {
		return err
	}
	// Keys are minted without a listing, so that matters only where it shows a fault of the credential.
	_, err := net.Keys(ctx)
	if err == nil || tailnet.Denied(err) {
		return err
	}
	// With no Finder, the server may not have answered anything yet.
	if net.Finder == nil {
		if _, unlisted := net.Devices(ctx); unlisted != nil {
			return err
		}
	}
	return nil
}

// settingsOf gives the annotations that a connection depends on.
func settingsOf(resource *tsv1.Tailnet) map[string]string {
	settings := maps.Clone(resource.Annotations)
	maps.DeleteFunc(settings, func(key, _ string) bool { return !strings.HasPrefix(key, connect.SettingPrefix) })
	return settings
}
