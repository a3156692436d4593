package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// readRoots returns a bundle of certificate authorities: the given file, or
// else Mozilla's at the version in go.mod. The build machine's would make the
// image differ between machines, and might hold a company's own.
func readRoots(path string) (roots []byte, err error) {
	if path == "" {
		for root := range bundle.Roots() {
			// PEM cannot say that trust in a root ends at a date.
			if root.Constraint == nil {
				roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
			}
		}
		return roots, nil
	}
	if roots, err = os.ReadFile(path); err != nil {
		return nil, fmt.Errorf("reading the CA bundle: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(roots) || strings.Contains(string(roots), "PRIVATE KEY") {
		return nil, fmt.Errorf("%s holds no certificate, or also a key: set CA_ROOTS to a PEM file of certificates", path)
	}
	return roots, nil
}
