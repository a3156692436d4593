package l7

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// verifiedPools gives the pools for one way to verify a backend. No other way
// shares them, so a connection is never reused without its own check.
func (c compiler) verifiedPools(in *towlinev1.BackendTLS) (*tlsPools, error) {
	key := fmt.Sprintf("%q %q %q %q %v", in.ServerName, in.DNSNames, in.URIs, in.Authorities, in.Certificate)
	pools := c.verified[key]
	if pools == nil {
		pools = c.reusable[key]
	}
	if pools == nil {
		config, err := verifying(in)
		if err != nil {
			return nil, err
		}
		if ref, find := in.Certificate, c.clientCertificate; ref != nil && find != nil {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return find(*ref) }
		}
		pools = newTLSPools(c.transports.dial, config)
	}
	if c.verified == nil {
		c.verified = map[string]*tlsPools{}
	}
	c.verified[key] = pools
	return pools, nil
}

func verifying(in *towlinev1.BackendTLS) (*tls.Config, error) {
	config := &tls.Config{ServerName: in.ServerName, MinVersion: tls.VersionTLS12}
	if in.Authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(in.Authorities)) {
			return nil, errors.New("the backend's certificate authorities are not PEM certificates")
		}
	}
	if len(in.DNSNames)+len(in.URIs) > 0 {
		// crypto/tls can only check for the server name, so its check is replaced.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if err := verifyNames(state.PeerCertificates, config.RootCAs, in); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		}
	}
	return config, nil
}

// verifyNames checks a chain, which a client is always sent, and its alternative names.
func verifyNames(chain []*x509.Certificate, roots *x509.CertPool, want *towlinev1.BackendTLS) error {
	leaf, options := chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	if slices.ContainsFunc(want.DNSNames, func(name string) bool { return leaf.VerifyHostname(name) == nil }) ||
		slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return slices.Contains(want.URIs, uri.String()) }) {
		return nil
	}
	return errors.New("the certificate has none of the required subject alternative names")
}
