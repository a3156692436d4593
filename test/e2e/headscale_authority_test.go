package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/towline-k8s/towline/lab/headscale"
)

// checkRotation follows the steps in docs/operate/headscale.md.
func (h headscaleScene) checkRotation() {
	published := &corev1.ConfigMap{}
	h.get(published, h.ours("towline-ca"))
	old := published.Data["ca.crt"]
	roots, err := cert.ParseCertsPEM([]byte(old))
	check(h.t, err)
	if got := roots[0].PermittedDNSDomains; len(got) != 2 || !slices.Contains(got, headscaleZone) || !slices.Contains(got, headscale.Domain) {
		h.t.Errorf("the root is for %v", got)
	}
	rotate := func(step string) {
		h.kubectl("-n", h.cluster.Namespace, "annotate", "--overwrite", "secret", "towline-ca", "towline.dev/rotate="+step)
	}

	rotate("start")
	h.awaitObject(published, h.ours("towline-ca"), func() bool { return published.Data["next.crt"] != "" })
	both, next := published.Data["ca.crt"], published.Data["next.crt"]
	h.awaitEvent(&corev1.ConfigMap{}, h.ours("towline-ca"), "RotationUnfinished")
	h.awaitPrinted("doctor -n headscale ingress/first", 0, "warning +authority +ConfigMap towline-ca has a new root")
	h.eventually(func(ctx context.Context) error { return h.shakeHands(ctx, old) })
	h.laptop.Roots.AppendCertsFromPEM([]byte(next))

	rotate("finish")
	h.eventually(func(ctx context.Context) error {
		check(h.t, h.shakeHands(h.t.Context(), both))
		return h.shakeHands(ctx, next)
	})
	h.eventually(func(ctx context.Context) error {
		published = &corev1.ConfigMap{}
		if err := h.cluster.Client.Get(ctx, h.key(published, h.ours("towline-ca")), published); err != nil || published.Data["ca.crt"] == next {
			return err
		}
		return errors.New("the old root is still published")
	})
}

// shakeHands connects to the first site as a client that trusts only some roots.
func (h headscaleScene) shakeHands(ctx context.Context, roots string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "first." + headscaleZone}
	config.RootCAs.AppendCertsFromPEM([]byte(roots))
	conn, err := h.laptop.DialContext(ctx, "tcp", config.ServerName+":443")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return tls.Client(conn, config).HandshakeContext(ctx)
}
