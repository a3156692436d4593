package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	// keyLifetime is short because a replica whose key has expired asks for another.
	keyLifetime = time.Hour
	// reissueInterval paces a fleet's replacement keys, after one for each replica.
	reissueInterval = 30 * time.Second
	// longestReissuePause ends the doubling of that pause for a replica whose keys keep being refused.
	longestReissuePause = 5 * time.Minute
	// cleanupPatience is how long a new key or a removal waits for a control plane that fails to list or delete old keys.
	cleanupPatience = 30 * time.Second
)

// needsKey reports whether a replica has no working login and no untried key.
func needsKey(s stored, record state.Record, observed state.Replica) bool {
	offered := s.config.Node.AuthKey
	refused, asking := s.state.Data[wire.KeyReissue]
	if id := s.nodeID(); id != "" {
		// Asking proves nothing: older proxies, and Tailscale's, do so on any error at registration.
		return record.ID == id && record.Dead || asking && observed.LoggedOut(id)
	}
	if asking && (offered == "" || offered == string(refused)) {
		return true
	}
	// A running proxy whose Secret was lost writes its identity back.
	holdsIdentity := record.ID != "" && !record.Dead && observed.Report.Device.ID == record.ID
	return offered == "" && !holdsIdentity
}

// loss says why a replica is between two devices, or has not got its first.
// It lasts until the next login, so that the user's object shows the cause.
func loss(replica string, s stored, record state.Record, observed state.Replica) *towlinev1.Problem {
	_, asking := s.state.Data[wire.KeyReissue]
	pod := replica
	if observed.Pod != nil {
		pod = observed.Pod.Name // It is another in the pool.
	}
	switch id := s.nodeID(); {
	case record.Dead && (id == "" || id == record.ID), asking && id != "" && observed.LoggedOut(id):
		return state.DeviceGone(pod)
	case asking && id != "":
		return &towlinev1.Problem{Reason: reason.LoginFailing, Message: fmt.Sprintf(
			"Pod %s asks for a new auth key, but the control plane still knows its device, which is kept: "+
				"if this lasts, see the Pod's log, or delete the device in the control plane to have it replaced", pod)}
	case asking:
		return kube.Worst(refusal(observed), &towlinev1.Problem{Reason: reason.AuthKeyRefused, Message: fmt.Sprintf(
			"the control plane refused the login of Pod %s, which gets a new auth key", pod)})
	case id == "" && record.ID != "" && observed.Report.Device.ID == "":
		return &towlinev1.Problem{Reason: reason.StateLost, Message: fmt.Sprintf(
			"Secret %s has lost its device's identity; the device is being replaced", replica)}
	}
	return nil
}

// refusal gives the control plane's words against a replica's key or login, if the Pod has reported any.
func refusal(observed state.Replica) *towlinev1.Problem {
	if reported := observed.Report.Device.Problem; reported != nil && reported.Severity == towlinev1.Failure {
		return observed.Problem()
	}
	return nil
}

// issueKey puts a new auth key into config, and removes the device that the
// replica had, so that the new one gets the same name.
func (f *Fleet) issueKey(ctx context.Context, ordinal int, s stored, observed state.Replica, config *wire.Config) error {
	replica, tags := names.Replica(f.spec.Name, ordinal), f.WithOwnerTag(f.spec.Tags)
	previous := cmp.Or(s.nodeID(), f.ledger.Devices[ordinal].ID)
	_, asking := s.state.Data[wire.KeyReissue]
	request, refused := f.keyRequest(ordinal), asking && s.nodeID() == ""

	return f.pacer.Do(request, func() error {
		if refused && f.refusals.IsInBackOffSinceUpdate(request, time.Now()) {
			return f.loginFailing(replica, observed)
		}
		if err := CompareTailnet(ctx, f.net, f.ledger.Ledger); err != nil {
			return err
		}
		if err := f.confirmLost(ctx, ordinal, s, observed); err != nil {
			return err
		}
		if f.spec.Recorder != nil {
			if err := f.checkRecorderServer(ctx, replica); err != nil {
				return err
			}
		}
		if (asking || previous != "") && !f.reissueLimiter().Allow() {
			return f.loginFailing(replica, observed)
		}
		if err := f.clearKeys(ctx, replica); err != nil {
			return err
		}
		if err := f.deleteDevice(ctx, ordinal, s.state); err != nil {
			return err
		}
		if _, err := f.FreeName(ctx, f.net, f.spec.expectedName(ordinal)); err != nil {
			return err
		}
		key, err := f.net.MintKey(ctx, tailnet.KeyRequest{Tags: tags, Description: f.KeyDescription(replica), Lifetime: keyLifetime})
		if err != nil {
			return err
		}
		log.FromContext(ctx).Info("issued an auth key", "replica", replica, "keyID", key.ID, "replaces", previous)
		if refused {
			f.refusals.GC()
			f.refusals.Next(request, time.Now())
		}
		config.Node.AuthKey = string(key.Secret)
		revoke(&config.Settings, s, f.ledger.Devices[ordinal])
		return nil
	})
}

// revoke tells a replica to drop the device in its Secret, else the recorded one, which its running proxy may write back.
func revoke(settings *wire.Settings, s stored, record state.Record) {
	switch id := s.nodeID(); {
	case id != "":
		settings.Revoked, settings.RevokedKey = id, wire.MachineKey(s.state)
	case record.ID != "" && !settings.Revokes(record.ID, record.MachineKey):
		settings.Revoked, settings.RevokedKey = record.ID, record.MachineKey
	}
}

// keyRequest names what a replica's key is asked for, so that a corrected request is not held back.
func (f *Fleet) keyRequest(ordinal int) string {
	return "key/" + names.Replica(f.spec.Name, ordinal) + "/" + strings.Join(f.WithOwnerTag(f.spec.Tags), ",")
}

func (f *Fleet) loginFailing(replica string, observed state.Replica) *towlinev1.Problem {
	cause := "Pod " + replica + " keeps losing its login"
	if said := refusal(observed); said != nil {
		cause = said.Message
	}
	return &towlinev1.Problem{Reason: reason.LoginFailing, Message: fmt.Sprintf(
		"%s; new keys are issued %s to %s apart: check that the tailnet accepts keys for %s",
		cause, f.Scale.Of(reissueInterval), f.Scale.Of(longestReissuePause), strings.Join(f.WithOwnerTag(f.spec.Tags), ", "))}
}

func (f *Fleet) reissueLimiter() *rate.Limiter {
	known, _ := f.reissues.LoadOrStore(f.spec.Name, rate.NewLimiter(rate.Every(f.Scale.Of(reissueInterval)), f.spec.Replicas))
	limiter := known.(*rate.Limiter)
	limiter.SetBurst(f.spec.Replicas)
	return limiter
}

// clearKeys is deleteKeys before a new key or a removal. Only a passing failure holds
// those back, since an old key that stays can be used once, and for an hour.
func (f *Fleet) clearKeys(ctx context.Context, replica string) error {
	err := f.deleteKeys(ctx, replica)
	if _, failed := errors.AsType[*tailnet.Error](err); !failed {
		f.uncleared.Delete(replica)
		return err
	}
	since, _ := f.uncleared.LoadOrStore(replica, time.Now())
	if tailnet.Is(err, tailnet.Unavailable) && time.Since(since.(time.Time)) < cleanupPatience {
		return err
	}
	log.FromContext(ctx).V(1).Info("leaving unused auth keys to expire", "replica", replica, "cause", err.Error())
	return nil
}

// deleteKeys removes a replica's unused keys. They are found by description,
// so a key whose reply was lost, or that a crash kept from being stored, goes too.
func (f *Fleet) deleteKeys(ctx context.Context, replica string) error {
	keys, err := f.net.Keys(ctx)
	if err != nil {
		return err
	}
	ordinal, _ := names.Ordinal(f.spec.Name, replica)
	offered := &corev1.Secret{}
	if err := f.client.Get(ctx, f.Key(f.spec.ConfigSecretName(ordinal)), offered); client.IgnoreNotFound(err) != nil {
		return err
	}
	config, _, _ := wire.ReadConfig(offered) // An unreadable one offers no key.
	for _, key := range keys {
		if key.Description == f.KeyDescription(replica) || (key.Prefix != "" && strings.HasPrefix(config.Node.AuthKey, key.Prefix)) {
			if err := f.net.DeleteKey(ctx, key.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
