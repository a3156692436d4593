package doctor

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/net/tsaddr"
)

// machine is the one on which doctor runs.
type machine struct {
	// addresses are those that it has on a tailnet, IPv4 first.
	addresses []netip.Addr
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	lookUp    func(ctx context.Context, host string) ([]string, error)
	// roots are nil for the system's.
	roots *x509.CertPool
}

// thisMachine looks for addresses as Tailscale's clients set them up. Carriers and
// clusters use the same IPv4 range, but for whole subnets.
func thisMachine() machine {
	m := machine{dial: (&net.Dialer{}).DialContext, lookUp: net.DefaultResolver.LookupHost}
	addrs, _ := net.InterfaceAddrs() // Without them, nothing says that it is on a tailnet.
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.String())
		if err == nil && tsaddr.IsTailscaleIP(prefix.Addr()) && (prefix.IsSingleIP() || prefix.Addr().Is6()) {
			m.addresses = append(m.addresses, prefix.Addr())
		}
	}
	slices.SortFunc(m.addresses, netip.Addr.Compare)
	return m
}

func (m machine) onTailnet() bool { return len(m.addresses) > 0 }

// whyNoCall says why this machine cannot stand in for a caller, or is nil. It sends nothing
// where the proxy does not know it, since the address could be a stranger's on another tailnet.
func (p *path) whyNoCall(a admission) error {
	switch {
	case !p.machine.onTailnet():
		return errors.New("it needs a machine on the tailnet; --from asks about a caller without one")
	case a.err == nil && (len(a.Callers) == 0 || a.request.From == ""):
		return errors.New("the proxy does not know this machine, which is on another tailnet or has no grant")
	case a.err == nil && !a.Callers[0].Arrives:
		return fmt.Errorf("the tailnet's policy does not let this machine reach port %d", a.request.Port)
	case a.err == nil && a.Callers[0].Denied && !a.fetches():
		return errors.New("an access rule refuses this machine")
	case a.request.Protocol != corev1.ProtocolTCP || a.request.Port == 0:
		return errors.New("it needs a TCP port")
	case a.mutual:
		return errors.New("it needs a client certificate")
	case p.row.Hostname == "":
		return errors.New("it needs a name in the tailnet")
	}
	return nil
}

// call tries the first hops from this machine. name is what is known of that hop already.
func (p *path) call(ctx context.Context, a admission, name Finding) (caller, _ Finding) {
	if err := p.whyNoCall(a); err != nil {
		return notTried(err), name
	}
	host := p.row.Hostname
	if a.URL != nil {
		host = a.URL.Hostname()
	}
	lookUp, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	resolved, _ := p.machine.lookUp(lookUp, host) // A failure resolves nothing.
	addresses := p.row.Addresses
	if len(addresses) == 0 {
		// The object tells only its name. What is not on a tailnet is not the proxy.
		addresses = slices.DeleteFunc(slices.Clone(resolved), func(text string) bool {
			addr, err := netip.ParseAddr(text)
			return err != nil || !tsaddr.IsTailscaleIP(addr)
		})
	}
	if !slices.ContainsFunc(resolved, func(text string) bool { return slices.Contains(addresses, text) }) {
		name = Warning.saying("%s, but this machine resolves %s to %s", name.Text, host, cmp.Or(someOf(resolved), "nothing")).
			fixedBy("turn on MagicDNS and accept the tailnet's DNS here; a domain of your own needs a record")
	}
	if len(addresses) == 0 {
		return notTried(errors.New("it needs the name's address")), name
	}
	caller = p.machine.visit(ctx, a, net.JoinHostPort(addresses[0], strconv.Itoa(int(a.request.Port))))
	if a.err != nil && a.URL == nil {
		return caller.softened(), name // Nothing says that this machine is meant to get through.
	}
	return caller, name
}

// visit connects, and sends a request only for a URL that the user has named, with a method that changes nothing.
func (m machine) visit(ctx context.Context, a admission, address string) Finding {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	raw, err := m.dial(ctx, "tcp", address)
	if err != nil {
		return Broken.saying("this machine cannot connect to %s: %v", address, err).fixedBy("check that the tailnet's policy grants it access " +
			"and that tailscale ping reaches the proxy; a Linux client may need tailscale set --accept-routes")
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn, seen := raw, "this machine connects to "+address
	if a.secure {
		secured := tls.Client(raw, &tls.Config{ServerName: (&url.URL{Host: a.request.Host}).Hostname(), RootCAs: m.roots})
		err := secured.HandshakeContext(ctx)
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			return Warning.saying("%s, but does not trust the certificate's authority", seen).fixedBy("add its root to this machine's")
		} else if err != nil {
			return Broken.saying("%s, but TLS fails: %v", seen, err).fixedBy("use a name that the certificate has, and a port that serves TLS")
		}
		conn, seen = secured, seen+", and trusts the certificate"
	}
	if !a.fetches() || a.request.Method != http.MethodGet && a.request.Method != http.MethodHead {
		return OK.saying("%s", seen)
	}
	return fetchOver(conn, a, seen)
}

func fetchOver(conn net.Conn, a admission, seen string) Finding {
	request := &http.Request{Method: a.request.Method, URL: a.URL, Host: a.URL.Host, Close: true,
		Header: http.Header{"User-Agent": {"towline-doctor"}}}
	maps.Copy(request.Header, a.Header)
	var response *http.Response
	err := request.Write(conn)
	if err == nil {
		response, err = http.ReadResponse(bufio.NewReader(conn), request)
	}
	if err != nil {
		return Broken.saying("%s, but gets no answer: %v", seen, err).fixedBy("check the URL's scheme, and the app's log")
	}
	seen = fmt.Sprintf("%s; %s gets %s", seen, request.Method, response.Status)
	if response.StatusCode < http.StatusBadRequest {
		return OK.saying("%s", seen)
	}
	// The proxy's own answers are one line of plain text, which names the cause.
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		line, _ := bufio.NewReader(io.LimitReader(response.Body, maxQuoted)).ReadString('\n')
		seen += fmt.Sprintf(" (%q)", strings.TrimSpace(line))
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return Broken.saying("%s", seen).fixedBy("if no later hop fails, see the app's log")
	}
	return Warning.saying("%s", seen)
}

// maxQuoted bounds what is shown of an error's body.
const maxQuoted = 200
