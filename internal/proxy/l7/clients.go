package l7

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

// clientCertificateHeader has Envoy's name and form. Like every X-Forwarded header, a caller cannot set it.
const clientCertificateHeader = "X-Forwarded-Client-Cert"

var refuseCertificate = &refusal{http.StatusForbidden, "this host needs a client certificate that it trusts: connect again with one"}

// clientCertificate is what a connection's client has presented, and the latest verdict on it.
type clientCertificate struct {
	mu    sync.Mutex
	chain []*x509.Certificate
	judge *access.Clients
	// stated is the value of clientCertificateHeader, if the chain is verified.
	stated string
	err    error
}

// configFor notes a handshake's server name, and asks for a certificate if its listener does.
func (s *Site) configFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c, ok := hello.Conn.(*conn)
	if !ok {
		return nil, nil
	}
	c.serverName = names.CanonicalDNS(hello.ServerName)
	clients := s.table.Load().clientsOf(c)
	if clients == nil {
		return nil, nil
	}
	config := s.tls.Clone()
	clients.Demand(config, func(chain []*x509.Certificate) error {
		c.certificate.chain = chain
		_, err := c.certificate.verdict(clients)
		return err
	})
	return config, nil
}

func (t *table) clientsOf(c *conn) *access.Clients {
	if l := t.handshaker(c); l != nil {
		return l.guard.Clients()
	}
	return nil
}

// handshaker gives the listener that a connection's handshake is for, or nil.
func (t *table) handshaker(c *conn) *listener {
	if p := t.find(c.arrival.Port); p != nil {
		return p.listener(c.serverName)
	}
	return nil
}

// verdict verifies the chain again whenever the listener has changed, as the handshake may have been under other authorities, or none.
func (c *clientCertificate) verdict(clients *access.Clients) (stated string, err error) {
	if clients == nil {
		return "", nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judge != clients {
		var leaf *x509.Certificate
		leaf, c.err = clients.Verify(c.chain)
		c.judge, c.stated = clients, stateCertificate(leaf)
	}
	return c.stated, c.err
}

func stateCertificate(leaf *x509.Certificate) string {
	if leaf == nil {
		return ""
	}
	escaped := url.QueryEscape(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})))
	return fmt.Sprintf(`Hash=%x;Cert="%s"`, sha256.Sum256(leaf.Raw), strings.ReplaceAll(escaped, "+", "%20"))
}

// checkCertificate ends a connection that the listener would no longer take, so that its client is asked anew.
func (x *exchange) checkCertificate() *refusal {
	var err error
	if x.statedCertificate, err = x.conn.certificate.verdict(x.listener.guard.Clients()); err != nil {
		x.out.Header().Set("Connection", "close")
		return refuseCertificate
	}
	return nil
}
