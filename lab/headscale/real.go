package headscale

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// config turns off all that would reach another host: the public DERP map,
// the update check, public nameservers and log upload.
const config = `
server_url: %[2]s
listen_addr: %[3]s
metrics_listen_addr: ""
grpc_listen_addr: 127.0.0.1:0
unix_socket: %[1]s/headscale.sock
noise: {private_key_path: %[1]s/noise.key}
database: {type: sqlite, sqlite: {path: %[1]s/db.sqlite, write_ahead_log: true}}
prefixes: {v4: 100.64.0.0/11, v6: "fd7a:115c:a1e0::/48", allocation: sequential}
policy: {mode: file, path: %[1]s/policy.json}
disable_check_updates: true
logtail: {enabled: false}
derp:
  urls: []
  auto_update_enabled: false
  server:
    enabled: true
    region_id: 999
    region_code: lab
    region_name: Lab
    ipv4: %[4]s
    ipv6: none
    stun_listen_addr: %[3]s
    private_key_path: %[1]s/derp.key
    automatically_add_embedded_derp_region: true
dns:
  magic_dns: true
  base_domain: ` + Domain + `
  override_local_dns: false
  extra_records_path: %[1]s/records.json
  nameservers: {global: [], split: %[5]s}
`

const policy = `{"tagOwners": %s, "autoApprovers": {"routes": %s}, "grants": [%s],
	"acls": [{"action": "accept", "src": ["*"], "dst": ["*:*", "10.0.0.0/8:*"]}]}`

func (s *Server) startReal(ctx context.Context, program string, opts Options) error {
	dir, err := os.MkdirTemp("", "headscale-")
	if err != nil {
		return err
	}
	s.cleanup.Add(func() error { return os.RemoveAll(dir) })
	write := func(name string, content []byte) error { return os.WriteFile(filepath.Join(dir, name), content, 0o600) }
	s.WriteExtraRecords = func(content []byte) error { return write("records.json", content) }
	if s.plain, err = freeAddress(opts.Addr); err != nil {
		return err
	}
	split, approvers := map[string][]netip.Addr{}, map[string][]string{}
	for zone, server := range opts.SplitDNS {
		split[zone] = []netip.Addr{server}
	}
	for within, tags := range opts.AutoApprove {
		approvers[within.String()] = tags
	}
	var grants []string
	for _, c := range opts.Capabilities {
		grants = append(grants, fmt.Sprintf(`{"src": [%q], "dst": [%q], "app": {%q: [%s]}}`, c.From, c.To, c.Name, c.Value))
	}
	if opts.PolicyFile == nil {
		opts.PolicyFile = fmt.Appendf(nil, policy, encode(model.DefaultPolicy().TagOwners), encode(approvers), strings.Join(grants, ", "))
	}
	err = errors.Join(
		write("config.yaml", fmt.Appendf(nil, config, dir, s.URL, s.plain, opts.Addr, encode(split))),
		write("policy.json", opts.PolicyFile),
		s.WriteExtraRecords([]byte("[]")),
	)
	if err != nil {
		return err
	}

	command := func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, append([]string{"--config", filepath.Join(dir, "config.yaml")}, args...)...)
		cmd.Env = []string{"HOME=" + dir}
		return cmd
	}
	process, err := sandbox.Start(command(context.WithoutCancel(ctx), "serve"), opts.Log)
	if err != nil {
		return err
	}
	s.cleanup.Add(func() error { process.Kill(); return nil })
	return process.Await(ctx, func(ctx context.Context) error {
		if _, err := s.Version(ctx); err != nil {
			return err
		}
		key, err := sandbox.Output(command(ctx, "apikeys", "create"))
		s.APIKey = strings.TrimSpace(key)
		return err
	})
}

func encode[T string | netip.Addr](lists map[string][]T) []byte {
	encoded, _ := json.Marshal(lists) // strings and addresses always encode
	return encoded
}

func freeAddress(addr netip.Addr) (string, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(addr, 0).String())
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
