package laptop

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// enterScript mounts the laptop's /etc over the real one and runs its arguments. tailscaled
// rewrites resolv.conf, and must find only the laptop's there.
const enterScript = `#!/bin/sh -e
export HOME="${0%/*}"
export PATH="$HOME/bin:$PATH" SSL_CERT_FILE="$HOME/trust.pem" CURL_CA_BUNDLE="$HOME/trust.pem"
mount --rbind /etc "$HOME/real-etc"
mount --bind "$HOME/etc" /etc
exec "$@"
`

// Command returns a command that runs on the laptop: with its network, DNS settings and system
// trust, and with `tailscale` in PATH.
func (l *Laptop) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := l.Netns.Command(ctx, "unshare", append([]string{"--mount", filepath.Join(l.stateDir, "enter"), program}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TS_NO_LOGS_NO_SUPPORT=true"}
	return cmd
}

// Run runs a Command and returns its standard output.
func (l *Laptop) Run(ctx context.Context, program string, args ...string) (string, error) {
	return sandbox.Output(l.Command(ctx, program, args...))
}

// SetNameserver gives the laptop a resolver, as an exit node needs. Turn off --accept-dns first.
func (l *Laptop) SetNameserver(addr netip.Addr) error {
	return os.WriteFile(filepath.Join(l.stateDir, "etc", "resolv.conf"), fmt.Appendln(nil, "nameserver", addr), 0o644)
}

// writeFiles makes what Command needs. The laptop's /etc has its own files for resolving names, and
// links to the few real ones that ordinary tools read.
func (l *Laptop) writeFiles(ctx context.Context, trust []byte) error {
	cli, err := programs.Tailscale.Path(ctx)
	if err != nil {
		return err
	}
	files := map[string]string{
		"enter":             enterScript,
		"trust.pem":         string(trust),
		"bin/tailscale":     fmt.Sprintf("#!/bin/sh\nexec %q --socket=%q \"$@\"\n", cli, l.Local.Socket),
		"etc/hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"etc/nsswitch.conf": "hosts: files dns\n",
		"etc/resolv.conf":   "",
	}
	var errs []error
	for _, dir := range []string{"bin", "etc", "real-etc"} {
		errs = append(errs, os.MkdirAll(filepath.Join(l.stateDir, dir), 0o755))
	}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(l.stateDir, name), []byte(content), 0o755))
	}
	for _, name := range []string{
		"alternatives", "chromium.d", "fonts", "group", "iproute2", "ld.so.cache", "passwd", "protocols", "services", "ssl",
	} {
		errs = append(errs, os.Symlink(filepath.Join(l.stateDir, "real-etc", name), filepath.Join(l.stateDir, "etc", name)))
	}
	return errors.Join(errs...)
}
