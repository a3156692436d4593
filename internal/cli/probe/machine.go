package probe

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"runtime"
	"sync"

	"tailscale.com/control/ts2021"
	"tailscale.com/health"
	"tailscale.com/net/netmon"
	"tailscale.com/net/tsdial"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"
	"tailscale.com/util/eventbus"
	"tailscale.com/util/zstdframe"
	"tailscale.com/version"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// machine speaks the control protocol and nothing else. It has no data path, so
// no peer can reach it or be reached, and it sends no logs. Its keys are never stored.
type machine struct {
	// id is set once the API has listed it.
	id    string
	key   key.MachinePrivate
	node  key.NodePublic
	disco key.DiscoPublic
	noise *ts2021.Client
	bus   *eventbus.Bus
	// disconnect ends the stream of network maps, if there is one.
	disconnect func()

	mu       sync.Mutex
	hostinfo tailcfg.Hostinfo
	offered  tailcfg.C2NVIPServicesResponse
	told     told
}

// told is what the network maps have said of the machine itself. self is nil before the first.
type told struct {
	self        *tailcfg.Node
	certDomains []string
	locked      bool
	// err is why the stream has ended.
	err error
}

func (p *Probe) newMachine(ctx context.Context, hostname string, advertised []netip.Prefix) (*machine, error) {
	var server tailcfg.OverTLSPublicKeyResponse
	if err := p.api.fetch(ctx, fmt.Sprint(p.LoginServer, "/key?v=", tailcfg.CurrentCapabilityVersion), &server); err != nil {
		return nil, fmt.Errorf("asking for the server's key: %w", err)
	}
	m := &machine{
		key: key.NewMachine(), node: key.NewNode().Public(), disco: key.NewDisco().Public(), bus: eventbus.New(), disconnect: func() {},
		hostinfo: tailcfg.Hostinfo{Hostname: hostname, RoutableIPs: advertised, OS: runtime.GOOS, IPNVersion: version.Long()},
	}
	monitor := netmon.NewStatic()
	var err error
	m.noise, err = ts2021.NewClient(ts2021.ClientOpts{
		ServerURL: p.LoginServer, PrivKey: m.key, ServerPubKey: server.PublicKey, ExtraRootCAs: p.api.roots,
		Dialer: tsdial.NewDialer(monitor), NetMon: monitor, HealthTracker: health.NewTracker(m.bus), Logf: logger.Discard,
	})
	if err != nil {
		m.bus.Close()
		return nil, err
	}
	return m, nil
}

func (m *machine) close() {
	m.disconnect()
	_ = m.noise.Close()
	m.bus.Close()
}

func (m *machine) post(ctx context.Context, path string, body any) (reply, error) {
	return readReply(m.noise.Post(ctx, path, m.node, body))
}

func (m *machine) describe() *tailcfg.Hostinfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hostinfo.Clone()
}

// register logs in, with no key as a device that restarts does. A refusal that comes with the status 200 is an error.
func (m *machine) register(ctx context.Context, authKey tailnet.Secret) (reply, error) {
	request := tailcfg.RegisterRequest{Version: tailcfg.CurrentCapabilityVersion, NodeKey: m.node, Hostinfo: m.describe()}
	if authKey != "" {
		request.Auth = &tailcfg.RegisterResponseAuth{AuthKey: string(authKey)}
	}
	got, err := m.post(ctx, "/machine/register", request)
	if err != nil || !got.ok() {
		return got, err
	}
	var response tailcfg.RegisterResponse
	switch err = got.decode(&response); {
	case response.Error != "":
		err = fmt.Errorf("the login is refused with %q", shorten(response.Error))
	case response.AuthURL != "":
		err = errors.New("the control plane asks for a login by browser")
	}
	return got, err
}

func (m *machine) mapRequest() tailcfg.MapRequest {
	return tailcfg.MapRequest{
		Version: tailcfg.CurrentCapabilityVersion, NodeKey: m.node, DiscoKey: m.disco, Hostinfo: m.describe(), Compress: "zstd",
	}
}

// update tells the control plane of the machine's state, which the request for a stream does not.
func (m *machine) update(ctx context.Context) error {
	request := m.mapRequest()
	request.OmitPeers = true
	got, err := m.post(ctx, "/machine/map", request)
	if err == nil && !got.ok() {
		err = fmt.Errorf("a device's update is answered with %s", got)
	}
	return err
}

// offer configures a Service on port 443, and advertises it if active. The control plane then asks for it.
func (m *machine) offer(ctx context.Context, name tailcfg.ServiceName, active bool) error {
	https, _ := tailcfg.ParseProtoPortRanges([]string{"tcp:443"}) // It is well formed.
	m.mu.Lock()
	m.hostinfo.ServicesHash = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, name, active)))
	m.offered = tailcfg.C2NVIPServicesResponse{
		VIPServices: []*tailcfg.VIPService{{Name: name, Ports: https, Active: active}}, ServicesHash: m.hostinfo.ServicesHash,
	}
	m.mu.Unlock()
	return m.update(ctx)
}

// connect follows the network maps until disconnect, and so is online.
func (m *machine) connect(ctx context.Context) error {
	if err := m.update(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	m.disconnect = func() { cancel(); <-ended }
	go func() {
		defer close(ended)
		err := m.follow(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.told.err = fmt.Errorf("the stream of network maps has ended: %w", err)
	}()
	return nil
}

func (m *machine) view() told {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.told
}

func (m *machine) follow(ctx context.Context) error {
	request := m.mapRequest()
	request.Stream, request.KeepAlive = true, true
	response, err := m.noise.Post(ctx, "/machine/map", m.node, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the control plane answers %d", response.StatusCode)
	}
	for {
		next, err := readMap(response.Body)
		if err != nil {
			return err
		}
		m.note(next)
		if ping := next.PingRequest; ping != nil && ping.Types == "c2n" {
			if err := m.answer(ctx, ping); err != nil {
				return err
			}
		}
	}
}

// readMap reads one frame: a little-endian length, then compressed JSON.
func readMap(stream io.Reader) (next tailcfg.MapResponse, err error) {
	var size uint32
	if err := binary.Read(stream, binary.LittleEndian, &size); err != nil {
		return next, err
	}
	frame, err := io.ReadAll(io.LimitReader(stream, int64(min(size, maxReply))))
	if err == nil {
		frame, err = zstdframe.AppendDecode(nil, frame, zstdframe.MaxDecodedSize(maxReply))
	}
	if err == nil {
		err = json.Unmarshal(frame, &next)
	}
	return next, err
}

func (m *machine) note(next tailcfg.MapResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if next.Node != nil {
		m.told.self = next.Node
	}
	if next.DNSConfig != nil {
		m.told.certDomains = next.DNSConfig.CertDomains
	}
	if next.TKAInfo != nil {
		m.told.locked = !next.TKAInfo.Disabled
	}
}

// answer tells which Services the machine offers, and leaves any other question of the control plane open.
func (m *machine) answer(ctx context.Context, ping *tailcfg.PingRequest) error {
	question, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(ping.Payload)))
	if err != nil || question.URL.Path != "/vip-services" {
		return err
	}
	m.mu.Lock()
	body, _ := json.Marshal(m.offered) // It holds only names and ports.
	m.mu.Unlock()
	answer := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, ping.URL, bytes.NewReader(answer))
	if err == nil {
		_, err = readReply(m.noise.Do(request))
	}
	return err
}
