package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// systemRoots lists where Debian, Fedora, openSUSE, and Alpine or macOS keep their bundle.
var systemRoots = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// readRoots returns the path and content of a bundle of certificate
// authorities: the given one, or else this machine's.
func readRoots(path string) (string, []byte, error) {
	for _, candidate := range systemRoots {
		if _, err := os.Stat(candidate); path == "" && err == nil {
			path = candidate
		}
	}
	if path == "" {
		return "", nil, errors.New("this machine has no CA bundle: install ca-certificates, or set CA_ROOTS to a PEM file")
	}
	roots, err := os.ReadFile(path)
	if err != nil {
		return "", nil, fmt.Errorf("reading the CA bundle: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(roots) {
		return "", nil, fmt.Errorf("%s holds no certificate: set CA_ROOTS to a PEM file", path)
	}
	return path, roots, nil
}
