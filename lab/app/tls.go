package app

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/towline-k8s/towline/lab/internal/selfsigned"
)

// SelfSignedTLS returns a server configuration with a new certificate that nobody trusts.
func SelfSignedTLS() (*tls.Config, error) {
	cert, err := selfsigned.New(x509.Certificate{DNSNames: []string{"lab-app"}})
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2", "http/1.1"}}, nil
}
