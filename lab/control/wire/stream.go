package wire

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/util/zstdframe"

	"github.com/towline-k8s/towline/lab/control/model"
)

const (
	keepAliveInterval = 50 * time.Second

	// After an update a stream pauses, so that further changes go out together.
	// The pause doubles while changes keep coming.
	minPause = 5 * time.Millisecond
	maxPause = 160 * time.Millisecond
	// A map names every Service, so building and applying one takes time in
	// proportion. So does the pause, or a large tailnet would do nothing else.
	pausePerRecord = 150 * time.Microsecond
)

// stream is one device's open map request.
type stream struct {
	server   *Server
	id       model.Identity
	disco    key.DiscoPublic // new with each start of a client
	w        http.ResponseWriter
	host     string
	compress bool
	cancel   context.CancelFunc

	sent     model.NetMap
	question *question
}

func (s *Server) serveMap(w http.ResponseWriter, r *http.Request, req tailcfg.MapRequest) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	st := &stream{
		server: s, id: model.Identity{Machine: machineKey(r), Node: req.NodeKey}, disco: req.DiscoKey,
		w: w, host: r.Host, compress: req.Compress == "zstd", cancel: cancel,
	}
	if !req.Stream {
		st.answerOnce(req)
		return
	}
	disconnect, err := s.config.Tailnet.Connect(st.id)
	if err != nil {
		writeError(w, err)
		return
	}
	defer disconnect()
	defer s.adopt(st)()
	if err := st.run(ctx); ctx.Err() == nil {
		s.config.Logf("control: map stream of %s ended: %v", req.NodeKey.ShortString(), err)
	}
}

// adopt makes st the only stream of its machine until release is called.
func (s *Server) adopt(st *stream) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.streams[st.id.Machine]; old != nil {
		old.cancel()
		if old.disco != st.disco {
			s.overlaps = append(s.overlaps, st.id.Machine)
		}
	}
	s.streams[st.id.Machine] = st
	return func() {
		st.dropQuestion()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.streams[st.id.Machine] == st {
			delete(s.streams, st.id.Machine)
		}
	}
}

// Overlaps names a machine for each time that a second client connected as it while the first still was.
func (s *Server) Overlaps() []key.MachinePublic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.overlaps)
}

func (st *stream) answerOnce(req tailcfg.MapRequest) {
	err := st.server.config.Tailnet.ReportState(st.id, req)
	if err == nil && !req.OmitPeers {
		_, err = st.update()
	}
	if err != nil {
		writeError(st.w, err)
	}
}

// run keeps the device up to date until it leaves or is deleted.
func (st *stream) run(ctx context.Context) error {
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	pause := minPause
	for {
		changed, err := st.update()
		if err != nil {
			return err
		}
		if err := st.askForServices(); err != nil {
			return err
		}
		select {
		case <-time.After(max(pause, st.sizePause())):
		case <-ctx.Done():
			return ctx.Err()
		}

		select {
		case <-st.sent.Stale:
			if changed {
				pause = min(2*pause, maxPause)
			}
		default:
			pause = minPause
		}
		if err := st.idle(ctx, keepAlive.C); err != nil {
			return err
		}
	}
}

func (st *stream) sizePause() time.Duration {
	return time.Duration(len(st.sent.DNS.ExtraRecords)) * pausePerRecord
}

// idle waits until there may be something to send.
func (st *stream) idle(ctx context.Context, keepAlive <-chan time.Time) error {
	select {
	case <-st.sent.Stale:
	case <-st.question.overdue():
	case <-keepAlive:
		return st.send(&tailcfg.MapResponse{KeepAlive: true})
	case <-ctx.Done():
	}
	return ctx.Err()
}

// update sends what has changed since the last update, if anything has.
func (st *stream) update() (changed bool, err error) {
	next, err := st.server.config.Tailnet.NetMap(st.id)
	if err != nil {
		return false, err
	}
	reply := difference(st.sent, next)
	if st.sent.Self == nil {
		reply.Peers, reply.PeersChanged = reply.PeersChanged, nil
		reply.DERPMap, reply.Domain = st.server.config.DERPMap, st.server.config.Tailnet.Domain()
		reply.ControlTime = new(time.Now().UTC())
	}
	st.sent = next
	if reflect.ValueOf(reply).IsZero() {
		return false, nil
	}
	return true, st.send(&reply)
}

// difference returns the message that takes a client from one map to the next.
func difference(old, next model.NetMap) tailcfg.MapResponse {
	var reply tailcfg.MapResponse
	if !old.Self.Equal(next.Self) {
		reply.Node = next.Self
	}
	if !reflect.DeepEqual(old.DNS, next.DNS) {
		reply.DNSConfig = next.DNS
	}
	if old.Self == nil || !reflect.DeepEqual(old.Filter, next.Filter) {
		// "*" clears the old rules, which an empty list would leave in place.
		reply.PacketFilters = map[string][]tailcfg.FilterRule{"*": nil, "base": next.Filter}
	}

	gone := make(map[tailcfg.NodeID]*tailcfg.Node, len(old.Peers))
	for _, peer := range old.Peers {
		gone[peer.ID] = peer
	}
	needUsers := reply.Node != nil
	for _, peer := range next.Peers {
		if before := gone[peer.ID]; before != peer && !before.Equal(peer) {
			reply.PeersChanged = append(reply.PeersChanged, peer)
			needUsers = needUsers || before == nil || before.User != peer.User
		}
		delete(gone, peer.ID)
	}
	for id := range gone {
		reply.PeersRemoved = append(reply.PeersRemoved, id)
	}
	slices.Sort(reply.PeersRemoved)
	if needUsers {
		reply.UserProfiles = next.Users
	}
	return reply
}

// send writes one frame: a little-endian length, then JSON.
func (st *stream) send(reply *tailcfg.MapResponse) error {
	body, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	if st.compress {
		body = zstdframe.AppendEncode(nil, body, zstdframe.FastestCompression)
	}
	frame := append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)
	if _, err := st.w.Write(frame); err != nil {
		return err
	}
	return http.NewResponseController(st.w).Flush()
}
