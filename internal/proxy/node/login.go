package node

import (
	"context"
	"log/slog"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	// machineKeyTimeout bounds one wait for the machine key to be stored.
	machineKeyTimeout = 5 * time.Second
	// haltedRetry is how often a halted device asks whether the tailnet still demands logs.
	haltedRetry = time.Minute
	// keyTimeout is how long an auth key is tried against errors that do not name it.
	keyTimeout = 5 * time.Minute
)

// login is the device's side of its exchange with the operator about auth keys.
type login struct {
	// asked is true while the state Secret asks for a new key.
	asked bool
	// loggedOut is true once the control plane has told this process that the stored login is over.
	loggedOut bool
	// refused is the key that the control plane turned down, and reason what it said.
	refused, reason string
	// spent is the key that this process last logged in with.
	spent string
}

// usable reports whether a key is worth trying.
func (l login) usable(key string) bool { return key != "" && key != l.refused }

// settleLogin starts, stops or restarts tsnet, as the identity and config demand.
func (n *Node) settleLogin(ctx context.Context, config wire.Config) error {
	if s := n.instance.Load(); s != nil {
		n.judgeLogin(s)
	}
	key, held := config.Node.AuthKey, n.store.Identity()
	if config.Node.ServerURL == "" {
		key = "" // The library would take it to its default server, whichever issued it.
	}
	answered := n.login.loggedOut && n.login.usable(key) && key != n.login.spent
	if held.NodeID != "" && (config.Settings.Revokes(held.NodeID, held.MachineKey) || answered) {
		slog.Info("dropping the device's identity to log in afresh", "id", held.NodeID)
		n.stop()
		n.store.Forget()
		n.cache.Discard()
		n.login.loggedOut = false
	}

	want := instanceConfig{
		controlURL: config.Node.ServerURL, authority: config.Settings.ControlCA, authKey: key,
		uploadLogs: config.Settings.LogUpload && !n.opts.NeverUploadLogs,
	}
	if s := n.instance.Load(); s != nil {
		if !n.outdated(s, want) {
			return nil
		}
		n.stop()
	}
	if identity := n.store.Identity(); identity.NodeID != "" {
		// An identity belongs to the control plane that issued it.
		want.authKey = ""
		if identity.ControlURL != "" {
			want.controlURL = identity.ControlURL
		}
	} else if !n.login.usable(key) {
		return nil
	} else if err := n.storeMachineKey(ctx); err != nil {
		return err
	}
	var s *instance
	var err error
	n.opts.AroundStart(func() { s, err = n.startInstance(want, config.Node.Hostname) })
	if err != nil {
		return err
	}
	n.login.spent = want.authKey
	n.instance.Store(s)
	n.poke()
	return nil
}

// outdated reports whether only a new instance can do what is wanted.
func (n *Node) outdated(s *instance, want instanceConfig) bool {
	if s.config.uploadLogs != want.uploadLogs || s.readyFor(want.authority) || s.outlivedCache() {
		return true
	}
	if s.halted() {
		remaining := n.opts.Scale.Of(haltedRetry) - time.Since(s.started)
		time.AfterFunc(remaining, n.poke)
		return remaining <= 0
	}
	// A withdrawn key may only mean that the login has just succeeded.
	return n.store.Identity().NodeID == "" && want.authKey != "" && s.config != want
}

// judgeLogin asks for a key when the control plane has said no, and takes
// the request back when the login works after all. Neither silence nor an outage is a no.
func (n *Node) judgeLogin(s *instance) {
	hasIdentity := n.store.Identity().NodeID != ""
	reason, rejected := s.rejection(hasIdentity)
	switch {
	case rejected && !hasIdentity:
		n.stop()
		n.ask(s.config.authKey, reason)
	case rejected:
		n.login.loggedOut = true
		n.ask("", reason)
	case n.login.asked && s.liveMap() != nil:
		n.login = login{spent: n.login.spent}
		n.opts.State.Set(map[string][]byte{wire.KeyReissue: nil})
	case n.login.asked && s.config.authKey != "" && hasIdentity:
		// The store took the request back when it saved the new identity.
		n.login = login{spent: n.login.spent}
	}
}

func (n *Node) ask(refusedKey, reason string) {
	if !n.login.asked || n.login.refused != refusedKey {
		slog.Warn("asking the operator for a new auth key", "reason", reason)
	}
	n.login.asked, n.login.refused, n.login.reason = true, refusedKey, reason
	n.opts.State.Set(map[string][]byte{wire.KeyReissue: append([]byte{}, refusedKey...)})
}

func (n *Node) storeMachineKey(ctx context.Context) error {
	if err := n.store.EnsureMachineKey(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, machineKeyTimeout)
	defer cancel()
	return n.opts.State.Sync(ctx)
}
