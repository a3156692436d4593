package laptop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	magicDNS       = "100.100.100.100:53"
	connectTimeout = 5 * time.Second
)

// Resolver asks MagicDNS. Give it rooted names, which end in a dot.
func (l *Laptop) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return l.Netns.DialContext(ctx, network, magicDNS)
	}}
}

// LookupHost resolves a name through MagicDNS, IPv4 first. A single label is taken to be in the
// tailnet's domain, and an address stands for itself.
func (l *Laptop) LookupHost(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if !strings.Contains(host, ".") {
		_, domain, _ := strings.Cut(l.FQDN, ".")
		host += "." + domain
	}
	addresses, err := l.Resolver().LookupNetIP(ctx, "ip", strings.TrimSuffix(host, ".")+".")
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, err
}

// DialContext connects over TCP or UDP. It tries only the first address that suits the network, so
// that no failure hides behind a second attempt.
func (l *Laptop) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := l.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	for _, ip := range addresses {
		if ip.Is4() && !strings.HasSuffix(network, "6") || ip.Is6() && !strings.HasSuffix(network, "4") {
			return l.Netns.DialContext(ctx, network, net.JoinHostPort(ip.String(), port))
		}
	}
	return nil, fmt.Errorf("%s has no address for %s among %v", host, network, addresses)
}

// Get returns the body at url. Any status but 200 is an error.
func (l *Laptop) Get(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := l.HTTP.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("get %s: %s: %.200q", url, resp.Status, body)
	}
	return string(body), err
}

// Transport returns a new transport that connects and verifies as the laptop does, and unlike
// HTTP keeps connections open.
func (l *Laptop) Transport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return l.DialContext(ctx, network, address)
		},
		TLSClientConfig:     &tls.Config{RootCAs: l.Roots},
		TLSHandshakeTimeout: 2 * connectTimeout,
		ForceAttemptHTTP2:   true,
	}
}

func (l *Laptop) setUpHTTP(trust []byte) error {
	l.Roots = x509.NewCertPool()
	if !l.Roots.AppendCertsFromPEM(trust) {
		return errors.New("the system trust holds no certificate")
	}
	transport := l.Transport()
	transport.DisableKeepAlives = true
	l.HTTP = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}
