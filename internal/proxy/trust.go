package proxy

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

// trusted is the private authority that this process has taken on.
var trusted struct {
	sync.Mutex
	pem string
}

// trustAuthority adds the control plane's private authority to the process's
// system roots. A device trusts it without this, except when it times relays over
// HTTPS for want of UDP. Go reads those roots once, at the first handshake, so this
// must precede the first login. It is not for the pool, where it would reach every device.
func trustAuthority(scratch, pem string) {
	trusted.Lock()
	defer trusted.Unlock()
	if pem == "" || pem == trusted.pem {
		return
	}
	trusted.pem = pem
	dir := filepath.Join(scratch, "control.ca")
	err := errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "ca.crt"), []byte(pem), 0o600),
		os.Setenv("SSL_CERT_DIR", cmp.Or(os.Getenv("SSL_CERT_DIR"), "/etc/ssl/certs")+":"+dir),
	)
	if err != nil {
		slog.Error("cannot trust the control plane's authority", "error", err)
	}
}
