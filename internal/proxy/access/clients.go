package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

var (
	errNoAuthority   = errors.New("the authorities for client certificates are not PEM certificates")
	errNoCertificate = errors.New("the client sent no certificate")
)

// Clients is a compiled towlinev1.ClientValidation. It never changes, and nil asks for no certificate.
type Clients struct {
	authorities *x509.CertPool
	optional    bool
}

// compileClients admits nobody if the authorities cannot be read.
func compileClients(spec *towlinev1.ClientValidation) (*Clients, error) {
	if spec == nil {
		return nil, nil
	}
	c := &Clients{authorities: x509.NewCertPool()}
	if !c.authorities.AppendCertsFromPEM([]byte(spec.Authorities)) {
		return c, errNoAuthority
	}
	c.optional = spec.Optional
	return c, nil
}

// Verify judges the chain that a client has sent. It gives the leaf if an authority vouches for it, and an error if the client is refused.
func (c *Clients) Verify(chain []*x509.Certificate) (*x509.Certificate, error) {
	if c == nil {
		return nil, nil
	}
	err := errNoCertificate
	if len(chain) > 0 {
		options := x509.VerifyOptions{
			Roots: c.authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		for _, intermediate := range chain[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if _, err = chain[0].Verify(options); err == nil {
			return chain[0], nil
		}
	}
	if c.optional {
		return nil, nil
	}
	return nil, err
}

// Demand makes a server ask for a certificate, and call verify in each handshake, resumed or not.
func (c *Clients) Demand(config *tls.Config, verify func(chain []*x509.Certificate) error) {
	if c == nil {
		return
	}
	config.ClientCAs, config.ClientAuth = c.authorities, tls.RequireAnyClientCert
	if c.optional {
		config.ClientAuth = tls.RequestClientCert
	}
	config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state.PeerCertificates) }
}
