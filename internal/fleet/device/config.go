package device

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/upstream"
)

// config is what the replica's config should be, given what it has stored.
func (f *Fleet) config(ordinal int, s stored, opts Options) wire.Config {
	config := wire.Config{
		Node: wire.Node{
			Version:   s.config.Node.Version,
			Hostname:  f.spec.Hostnames[ordinal],
			ServerURL: cmp.Or(f.net.LoginServer, wire.TailscaleServerURL),
			AuthKey:   s.config.Node.AuthKey,
			// Its spec.to says which routes it may use.
			AcceptRoutes: f.spec.Parent.Type == names.ParentTailnetEgress,

			StaticEndpoints: opts.Static.Choose(ordinal, s.config.Node.StaticEndpoints),
		},
		Settings: wire.Settings{
			Revoked:       s.config.Settings.Revoked,
			RevokedKey:    s.config.Settings.RevokedKey,
			Replicas:      int32(f.spec.Replicas),
			ACMEDirectory: f.ACMEDirectory,
			LogUpload:     f.LogUpload,
			AccessLog:     f.accessLog(),
		},
	}
	if f.spec.IsRelay() {
		config.Node.RelayServerPort, config.Node.RelayServerStaticEndpoints = wire.RelayPort, opts.RelayEndpoints[ordinal]
	}
	f.net.Configure(&config.Settings, f.spec.Tailnet, f.spec.GroupType == tsv1.ProxyGroupTypeIngress)
	f.configureAccounts(&config.Settings, s)
	if s.nodeID() != "" || f.otherServer(s.config) {
		config.Node.AuthKey = ""
	}
	if relay, known := f.relays.Load(f.spec.Tailnet); known && s.nodeID() == "" {
		config.Settings.LikelyRelay = relay.(int)
	}
	if opts.KeepClassSettings {
		return withClassSettings(config, s.config)
	}
	if f.spec.Class == nil {
		return config
	}
	class := f.spec.Class.Spec
	config.Node.AcceptRoutes = config.Node.AcceptRoutes || class.Tailscale != nil && class.Tailscale.AcceptRoutes
	config.Settings.Metrics, config.Settings.Debug = f.spec.Probes()
	if class.UseLetsEncryptStagingEnvironment {
		config.Settings.ACMEDirectory, config.Settings.ACMEStaging = f.ACMEStagingDirectory, true
	}
	return config
}

// withClassSettings gives config with those settings of stored that a ProxyClass decides.
func withClassSettings(config, stored wire.Config) wire.Config {
	have, was := &config.Settings, stored.Settings
	config.Node.AcceptRoutes, config.Node.StaticEndpoints = stored.Node.AcceptRoutes, stored.Node.StaticEndpoints
	have.Metrics, have.Debug, have.AccessLog = was.Metrics, was.Debug, was.AccessLog
	have.ACMEDirectory, have.ACMEStaging = cmp.Or(was.ACMEDirectory, have.ACMEDirectory), was.ACMEStaging
	return config
}

// otherServer reports whether a config was written for another control plane than the fleet's.
func (f *Fleet) otherServer(config wire.Config) bool {
	written := config.Node.Version != ""
	return written && cmp.Or(config.Node.ServerURL, wire.TailscaleServerURL) != cmp.Or(f.net.LoginServer, wire.TailscaleServerURL)
}

// accessLog is what the ProxyClass says, else the install's setting.
func (f *Fleet) accessLog() bool {
	if class := f.spec.Class; class != nil {
		if on, err := strconv.ParseBool(class.Annotations[names.AnnotationAccessLog]); err == nil {
			return on
		}
	}
	return f.AccessLog
}

// writeConfig takes no lock on the Secret: only the operator writes these
// keys, and a conflict with the proxy's own writes would lose a fresh key.
func (f *Fleet) writeConfig(ctx context.Context, s stored, config wire.Config) error {
	after := s.configSecret.DeepCopy()
	if err := config.WriteTo(after, f.spec.ConfigKeys()); err != nil {
		return err
	}
	if f.spec.Recorder != nil {
		if f.otherServer(s.config) {
			delete(after.Data, render.RecorderAuthKey)
		}
		offerToRecorder(after, config.Node.AuthKey)
	}
	if f.spec.GroupType == tsv1.ProxyGroupTypeKubeAPIServer {
		upstream.AddAPIServerConfig(after, s.state.Name, config.Node)
	}
	if equality.Semantic.DeepEqual(s.configSecret, after) {
		return nil
	}
	// With no data yet, the patch sets the whole map; merging keeps the proxy's keys all the same.
	if err := f.client.Patch(ctx, after, client.MergeFrom(s.configSecret)); err != nil {
		return fmt.Errorf("writing the config in Secret %s: %w", after.Name, err)
	}
	return nil
}
