package authority

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"path"
	"strings"
	"time"
)

const (
	defaultPollInterval = 6 * time.Hour
	// minWindow keeps a window valid for clients that count in whole seconds.
	minWindow = 2 * time.Second
)

// RenewNow makes the renewal information (ARI) of every certificate issued so
// far for name say that it is overdue. Later certificates are not affected.
func (s *Server) RenewNow(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.finalized {
		order := s.store.GetOrderByID(id)
		order.RLock()
		if cert := order.CertificateObject; cert != nil && cert.Cert.VerifyHostname(name) == nil {
			s.overdue[cert.ID] = true
		}
		order.RUnlock()
	}
}

// SetPollInterval sets how soon clients are told to ask for renewal information
// again. It starts at six hours, like Let's Encrypt's.
func (s *Server) SetPollInterval(interval time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pollInterval = interval
}

type window struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// renewalWindow opens at two thirds of a certificate's life and lasts 2% of it.
// Pebble's own is two days wide, so a short-lived certificate would be due at once.
func renewalWindow(cert *x509.Certificate) window {
	life := cert.NotAfter.Sub(cert.NotBefore)
	start := cert.NotAfter.Add(-life / 3)
	return window{start, start.Add(max(life/50, minWindow))}
}

func (s *Server) renewalInfo(w http.ResponseWriter, r *http.Request) {
	_, encoded, _ := strings.Cut(path.Base(r.URL.Path), ".")
	serial, err := base64.RawURLEncoding.DecodeString(encoded)
	cert := s.store.GetCertificateBySerial(new(big.Int).SetBytes(serial))
	if err != nil || cert == nil {
		writeProblem(w, http.StatusNotFound, "malformed", "no such certificate")
		return
	}
	suggested := renewalWindow(cert.Cert)
	s.mu.Lock()
	if s.overdue[cert.ID] {
		now := time.Now().UTC()
		suggested = window{now.Add(-2 * time.Hour), now.Add(-time.Hour)}
	}
	setRetryAfter(w, s.pollInterval)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		Window window `json:"suggestedWindow"`
	}{suggested})
}
