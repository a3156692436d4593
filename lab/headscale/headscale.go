// Package headscale gives tests a Headscale server: the real one when
// HEADSCALE_BIN names its program, else the lab's control server in its
// Headscale mode. Both sit behind TLS from a private authority, and are driven
// through the v1 API alone, so a test cannot tell them apart.
package headscale

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/internal/cleanup"
)

const (
	// BinVariable names the real program.
	BinVariable = "HEADSCALE_BIN"
	// Domain is the server's base_domain.
	Domain = "nodes.example.com"
	// Zone names the shared addresses of docs/operate/headscale.md.
	Zone = "k8s.example.com"
)

// Range holds the shared addresses of docs/operate/headscale.md.
var Range = netip.MustParsePrefix("100.100.0.0/24")

// Options configure a Server.
type Options struct {
	// Addr is where it serves. It must be loopback, or inside the lab.
	Addr netip.Addr
	// Log is the file for the real server's output.
	Log string
	// AutoApprove and SplitDNS are as in model.Headscale.
	AutoApprove map[netip.Prefix][]string
	SplitDNS    map[string]netip.Addr
	// Capabilities are granted by the policy.
	Capabilities []Capability
	// PolicyFile, if set, is the whole policy, in place of AutoApprove, Capabilities and the rule that allows all traffic.
	PolicyFile []byte
}

// ForTowline gives the Options of a server that is set up as in docs/operate/headscale.md.
func ForTowline(addr netip.Addr, log string) Options {
	return Options{
		Addr: addr, Log: log,
		AutoApprove: map[netip.Prefix][]string{Range: {"tag:k8s"}},
		SplitDNS:    map[string]netip.Addr{Zone: Range.Addr().Next()},
	}
}

// Capability is a grant of one app capability. From and To are selectors.
type Capability struct {
	Name     tailcfg.PeerCapability
	Value    tailcfg.RawMessage
	From, To string
}

// Server is a running Headscale. Its policy allows all traffic, and defines
// the tags of model.DefaultPolicy.
type Server struct {
	// URL is its server_url, and CA in PEM the authority that vouches for it.
	URL string
	CA  []byte
	// APIKey is the key that the Server's own methods use.
	APIKey string
	// WriteExtraRecords replaces the file at dns.extra_records_path.
	WriteExtraRecords func(content []byte) error
	// Faults disturb the calls to the API at URL. The control protocol is encrypted, and out of their reach.
	Faults fault.Injector

	uplink uplink
	// plain is the address behind the TLS front.
	plain   string
	userID  string
	cleanup cleanup.Stack
}

// Start starts a server with no nodes.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Headscale: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, opts Options) error {
	front, err := s.openFront(opts.Addr)
	if err != nil {
		return err
	}
	if program := os.Getenv(BinVariable); program != "" {
		err = s.startReal(ctx, program, opts)
	} else {
		err = s.startModel(opts)
	}
	if err != nil {
		return err
	}
	s.relay(front)
	s.userID, err = s.createUser(ctx, control.DefaultUser)
	return err
}

func (s *Server) startModel(opts Options) (err error) {
	var file model.PolicyFile
	if opts.PolicyFile != nil {
		if file, err = model.ParsePolicyFile(opts.PolicyFile); err != nil {
			return err
		}
		opts.AutoApprove = file.AutoApprovers.Routes
	}
	s.APIKey = rand.Text()
	server, err := control.Start(control.Options{
		Addrs: []netip.Addr{opts.Addr}, Domain: Domain, FailoverDelay: 10 * time.Second,
		Headscale: &model.Headscale{Version: "v0.29.2", APIKey: s.APIKey, AutoApprove: opts.AutoApprove, SplitDNS: opts.SplitDNS},
	})
	if err != nil {
		return err
	}
	s.cleanup.Add(server.Close)
	for _, c := range opts.Capabilities {
		if err := server.AddGrants(control.Grant{Src: []string{c.From}, Dst: []string{c.To},
			Caps: tailcfg.PeerCapMap{c.Name: {c.Value}}}); err != nil {
			return err
		}
	}
	s.plain = strings.TrimPrefix(server.URL(), "http://")
	s.WriteExtraRecords = func(content []byte) error {
		var records []tailcfg.DNSRecord
		if err := json.Unmarshal(content, &records); err != nil {
			return err
		}
		server.SetExtraRecords(records)
		return nil
	}
	if opts.PolicyFile != nil {
		return server.SetPolicyFile(file)
	}
	return nil
}

// Values are the Helm values that install Towline on the server, with a key of its API, Range and Zone.
func (s *Server) Values(apiKey string) string {
	return fmt.Sprintf("{controlPlane: headscale, loginServer: %q, headscale: {apiKey: %q, ca: %q, addressRange: %s, dns: {zone: %s}}}",
		s.URL, apiKey, s.CA, Range, Zone)
}

// Close stops the server.
func (s *Server) Close() error { return s.cleanup.Run() }
