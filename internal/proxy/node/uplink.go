package node

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/wait"
)

// The library notices a silent uplink only after two minutes. These waits are deadlines on answers, and are not scaled.
const (
	// uplinkPeriod is how often a device that hears nothing pings its relay.
	uplinkPeriod = 10 * time.Second
	// uplinkTimeout is how long each round waits for an answer.
	uplinkTimeout = 4 * time.Second
	// uplinkRounds without any answer, after the relay's silence, make the uplink lost.
	uplinkRounds = 3
	// redialRounds is how many rounds a new connection to the relay is given.
	redialRounds = 4
	// maxPinged bounds the recent peers that a round pings, and the needed ones.
	maxPinged = 8
)

// uplink is the ways in which a device hears from the tailnet.
type uplink interface {
	// relayAnswers and othersAnswer return at the latest when the context ends.
	relayAnswers(context.Context) bool
	othersAnswer(context.Context) bool
	redial()
}

// judgeUplink calls tell with each change until the context ends. The control plane and
// peers are asked only while the relay is silent, and one answer from any of them is enough.
func judgeUplink(ctx context.Context, link uplink, tell func(lost bool)) {
	for silent := 0; ; {
		next := time.Now().Add(uplinkPeriod)
		asked := []func(context.Context) bool{link.relayAnswers}
		if silent > 0 {
			asked = append(asked, link.othersAnswer)
		}
		heard := anyAnswers(ctx, asked)
		switch {
		case ctx.Err() != nil:
			return
		case heard:
			if silent > uplinkRounds {
				tell(false)
			}
			silent = 0
			_ = wait.Sleep(ctx, time.Until(next)) // The next round sees to the context.
		default:
			if silent++; silent == uplinkRounds+1 {
				tell(true)
			}
			if silent%redialRounds == 0 {
				link.redial()
			}
		}
	}
}

// anyAnswers takes all of uplinkTimeout to say no.
func anyAnswers(ctx context.Context, asked []func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, uplinkTimeout)
	defer cancel()
	answered := make(chan struct{}, 1)
	var asking sync.WaitGroup
	for _, ask := range asked {
		asking.Go(func() {
			if ask(ctx) {
				raise(answered)
				cancel()
			}
		})
	}
	<-ctx.Done()
	asking.Wait()
	return len(answered) > 0
}

func (s *instance) watchUplink(ctx context.Context) {
	judgeUplink(ctx, &instanceUplink{instance: s}, func(lost bool) {
		if lost {
			slog.Warn("the uplink is lost: the control plane, the relay and the peers do not answer")
		} else {
			slog.Info("the uplink is back")
		}
		s.uplinkLost.Store(lost)
		s.node.poke()
	})
}

type instanceUplink struct {
	*instance
	// home is the last relay that the device was known to use. The library forgets it when it reaches none.
	home int
}

func (u *instanceUplink) redial() { u.server.RedialRelays() }

// relayAnswers is true for a device that does not run, whose status has its own cause.
func (u *instanceUplink) relayAnswers(ctx context.Context) bool {
	const noted, look = 6 * time.Second, 100 * time.Millisecond
	if !u.node.Status().Running {
		return true
	}
	if u.home = cmp.Or(u.server.NearestRelay(), u.home); u.home == 0 {
		u.home = u.server.Presence().HomeDERP
	}
	since := time.Now().Add(-noted)
	heard := func() bool { return u.server.RelayHeard(u.home).After(since) }
	if u.home != 0 && !heard() {
		u.server.PingRelay(u.home)
	}
	for !heard() {
		if wait.Sleep(ctx, look) != nil {
			return false
		}
	}
	return true
}

// othersAnswer asks only the peers that the device has had a session with, or needs.
// Any other might be a proxy in the same cluster, which answers without an uplink.
func (u *instanceUplink) othersAnswer(ctx context.Context) bool {
	peers, received := u.contacts()
	if needed := u.node.opts.Needed; needed != nil {
		addrs := needed()
		rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
		peers = append(peers, addrs[:min(len(addrs), maxPinged)]...)
	}
	asked := []func(context.Context) bool{u.server.ControlAnswers}
	for _, addr := range peers {
		asked = append(asked, func(ctx context.Context) bool { return u.server.PeerAnswers(ctx, addr) })
	}
	if anyAnswers(ctx, asked) {
		return true
	}
	_, now := u.contacts()
	return now > received
}

// contacts gives an address of each of the latest peers, and the bytes that all have sent.
func (u *instanceUplink) contacts() (addrs []netip.Addr, received uint64) {
	nm := u.server.NetMapWithPeers()
	if nm == nil {
		return nil, 0
	}
	u.cached.mu.Lock()
	peers := slices.DeleteFunc(slices.Clone(nm.Peers), func(peer tailcfg.NodeView) bool {
		return peer.Addresses().Len() == 0 || !u.cached.contacts.Contains(peer.StableID())
	})
	u.cached.mu.Unlock()
	handshakes := make(map[netip.Addr]time.Time, len(peers))
	for _, peer := range peers {
		addr := peer.Addresses().At(0).Addr()
		handshake, bytes := u.server.Session(peer.Key())
		addrs, handshakes[addr], received = append(addrs, addr), handshake, received+bytes
	}
	slices.SortFunc(addrs, func(a, b netip.Addr) int { return handshakes[b].Compare(handshakes[a]) })
	return addrs[:min(len(addrs), maxPinged)], received
}
