package headscale

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/control/ts2021"
	"tailscale.com/health"
	"tailscale.com/net/netmon"
	"tailscale.com/net/tsdial"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"
	"tailscale.com/util/eventbus"

	"github.com/towline-k8s/towline/lab/control/model"
)

// Node is a node as the API lists it.
type Node struct {
	ID, GivenName string
	IPAddresses   []netip.Addr
	Tags          []string
	Online        bool
	// Expiry is zero for a node that has none.
	Expiry time.Time
	// SubnetRoutes are those for which it is primary.
	AvailableRoutes, ApprovedRoutes, SubnetRoutes []netip.Prefix
}

// Call calls the v1 API as an administrator. body and reply are JSON, and may be nil.
func (s *Server) Call(ctx context.Context, method, path string, body, reply any) error {
	return s.request(ctx, method, "/api/v1"+path, body, reply)
}

func (s *Server) request(ctx context.Context, method, path string, body, reply any) (err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.plain+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.APIKey)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return decode(resp, reply)
}

func decode(resp *http.Response, reply any) error {
	defer func() { _ = resp.Body.Close() }()
	content, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %.200s", resp.Request.Method, resp.Request.URL.Path, resp.Status, content)
	}
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(content, reply)
}

// Version is what the server calls itself.
func (s *Server) Version(ctx context.Context) (string, error) {
	var reply struct{ Version string }
	err := s.request(ctx, "GET", "/version", nil, &reply)
	return reply.Version, err
}

// NewAPIKey makes a further key.
func (s *Server) NewAPIKey(ctx context.Context) (string, error) {
	var reply struct{ APIKey string }
	err := s.Call(ctx, "POST", "/apikey", map[string]time.Time{"expiration": time.Now().Add(time.Hour)}, &reply)
	return reply.APIKey, err
}

// ExpireAPIKey expires a key from NewAPIKey.
func (s *Server) ExpireAPIKey(ctx context.Context, apiKey string) error {
	return s.Call(ctx, "POST", "/apikey/expire", map[string]string{"prefix": strings.TrimPrefix(apiKey, "hskey-api-")[:12]}, nil)
}

// OAuthClient makes a credential for Tailscale's operator. It needs the API in Tailscale's style, which came after 0.29.
func (s *Server) OAuthClient(ctx context.Context) (id, secret string, err error) {
	body := map[string]any{"keyType": "client", "scopes": []string{"devices:core", "auth_keys"}, "tags": []string{model.OperatorTag}}
	var reply struct{ ID, Key string }
	if err := s.request(ctx, "POST", "/api/v2/tailnet/-/keys", body, &reply); err != nil {
		return "", "", fmt.Errorf("make an OAuth client, which needs a Headscale later than 0.29: %w", err)
	}
	return reply.ID, reply.Key, nil
}

// AuthKey makes a key for one machine, which without tags is a person's.
func (s *Server) AuthKey(ctx context.Context, tags ...string) (string, error) {
	return s.authKey(ctx, s.userID, tags)
}

// NewUser makes a further user, and a key for a node of theirs.
func (s *Server) NewUser(ctx context.Context, name string) (authKey string, err error) {
	id, err := s.createUser(ctx, name)
	if err != nil {
		return "", err
	}
	return s.authKey(ctx, id, nil)
}

func (s *Server) createUser(ctx context.Context, name string) (id string, err error) {
	var reply struct{ User struct{ ID string } }
	err = s.Call(ctx, "POST", "/user", map[string]string{"name": name}, &reply)
	return reply.User.ID, err
}

func (s *Server) authKey(ctx context.Context, userID string, tags []string) (string, error) {
	body := map[string]any{"expiration": time.Now().Add(time.Hour), "aclTags": tags}
	if len(tags) == 0 {
		body["user"] = userID
	}
	var reply struct{ PreAuthKey struct{ Key string } }
	err := s.Call(ctx, "POST", "/preauthkey", body, &reply)
	return reply.PreAuthKey.Key, err
}

// Nodes lists the nodes.
func (s *Server) Nodes(ctx context.Context) ([]Node, error) {
	var reply struct{ Nodes []Node }
	err := s.Call(ctx, "GET", "/node", nil, &reply)
	return reply.Nodes, err
}

// Node finds a node by its name.
func (s *Server) Node(ctx context.Context, name string) (Node, error) {
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return Node{}, err
	}
	if i := slices.IndexFunc(nodes, func(n Node) bool { return n.GivenName == name }); i >= 0 {
		return nodes[i], nil
	}
	return Node{}, fmt.Errorf("there is no node %q", name)
}

// ApproveRoutes replaces a node's approved routes.
func (s *Server) ApproveRoutes(ctx context.Context, id string, routes ...netip.Prefix) error {
	return s.Call(ctx, "POST", "/node/"+id+"/approve_routes", map[string][]netip.Prefix{"routes": routes}, nil)
}

// AddOfflineNode registers a machine that never connects.
func (s *Server) AddOfflineNode(ctx context.Context, hostname, tag string, routes ...netip.Prefix) (Node, error) {
	authKey, err := s.AuthKey(ctx, tag)
	if err != nil {
		return Node{}, err
	}
	var keys tailcfg.OverTLSPublicKeyResponse
	if err := s.request(ctx, "GET", fmt.Sprint("/key?v=", tailcfg.CurrentCapabilityVersion), nil, &keys); err != nil {
		return Node{}, err
	}
	monitor, bus := netmon.NewStatic(), eventbus.New()
	defer bus.Close()
	noise, err := ts2021.NewClient(ts2021.ClientOpts{
		ServerURL: "http://" + s.plain, PrivKey: key.NewMachine(), ServerPubKey: keys.PublicKey,
		Dialer: tsdial.NewDialer(monitor), NetMon: monitor, HealthTracker: health.NewTracker(bus), Logf: logger.Discard,
	})
	if err != nil {
		return Node{}, err
	}
	defer func() { _ = noise.Close() }()
	req := tailcfg.RegisterRequest{
		Version: tailcfg.CurrentCapabilityVersion, NodeKey: key.NewNode().Public(), Auth: &tailcfg.RegisterResponseAuth{AuthKey: authKey},
		Hostinfo: &tailcfg.Hostinfo{Hostname: hostname, RoutableIPs: routes},
	}
	resp, err := noise.Post(ctx, "/machine/register", req.NodeKey, req)
	if err != nil {
		return Node{}, err
	}
	if err := decode(resp, nil); err != nil {
		return Node{}, err
	}
	return s.Node(ctx, hostname)
}
