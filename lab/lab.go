package lab

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/internal/cleanup"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// Domain is the MagicDNS suffix of a lab's first tailnet.
const Domain = "example-net.ts.net"

// The hub's addresses, which every Pod and client can reach. The control servers and authorities
// listen there, and so may a test's own servers.
var (
	HubIPv4 = netip.MustParseAddr("10.0.0.1")
	HubIPv6 = netip.MustParseAddr("fd00::1")
	// InternetIPv4 and InternetIPv6 stand for the internet: an exit node forwards to them, which it
	// does not to private addresses.
	InternetIPv4 = netip.MustParseAddr("203.0.113.1")
	InternetIPv6 = netip.MustParseAddr("2001:db8::1")
)

// hubRules let hosts find direct paths to each other for WireGuard, while any TCP between them has
// to go through the tailnet.
const hubRules = `table inet lab {
	chain forward {
		type filter hook forward priority filter
		meta l4proto tcp reject with tcp reset
	}
}`

var setUpHub = sync.OnceValue(func() error {
	if !sandbox.Inside() {
		return errors.New("not in the lab's sandbox: call lab.Main in TestMain, or lab.Enter in main")
	}
	var commands []string
	for _, address := range []netip.Addr{HubIPv4, HubIPv6, InternetIPv4, InternetIPv6} {
		commands = append(commands, fmt.Sprintf("address add %s dev lo", address))
	}
	return errors.Join(sandbox.Hub.IP(commands...), sandbox.Hub.Nft(hubRules))
})

// Options configure a Lab.
type Options struct {
	// WaitScale multiplies the product's long waits. It defaults to 0.1.
	WaitScale float64
	// Tailnet configures the first tailnet. Its Domain defaults to Domain.
	Tailnet control.Options
}

// Lab is a tailnet and its certificate authorities, to which clusters and clients are added.
type Lab struct {
	Tailnet *control.Server
	// Authority issues the certificates that clients trust. Staging issues ones that they do not.
	Authority, Staging *authority.Server

	waitScale float64
	cleanup   cleanup.Stack
	// failed, if set, says whether the clusters' objects are worth saving at the end.
	failed func() bool
}

// Start starts a lab, which takes a moment; clusters and clients take longer.
func Start(opts Options) (*Lab, error) {
	if err := setUpHub(); err != nil {
		return nil, err
	}
	l := &Lab{waitScale: cmp.Or(opts.WaitScale, 0.1)}
	if err := l.start(opts); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Lab) start(opts Options) (err error) {
	if l.Authority, err = l.newAuthority("authority"); err != nil {
		return err
	}
	if l.Staging, err = l.newAuthority("staging-authority"); err != nil {
		return err
	}
	opts.Tailnet.Domain = cmp.Or(opts.Tailnet.Domain, Domain)
	l.Tailnet, err = l.NewTailnet(opts.Tailnet)
	return err
}

// Close ends all that the lab started.
func (l *Lab) Close() error { return l.cleanup.Run() }

// NewTailnet starts a further control server. The lab sets Addrs, SetTXT and Logf.
// Tests and benchmarks share such a tailnet, so it has no quota of Services unless opts gives one.
func (l *Lab) NewTailnet(opts control.Options) (*control.Server, error) {
	logger, err := l.newLogger("control")
	if err != nil {
		return nil, err
	}
	opts.Addrs = []netip.Addr{HubIPv4, HubIPv6}
	opts.Logf = logger.Printf
	opts.ServiceQuota = cmp.Or(opts.ServiceQuota, math.MaxInt)
	opts.SetTXT = func(name, value string) {
		l.Authority.SetTXT(name, value)
		l.Staging.SetTXT(name, value)
	}
	server, err := control.Start(opts)
	if err != nil {
		return nil, err
	}
	logger.Printf("serving %s at %s", server.Domain(), server.URLs())
	l.cleanup.Add(server.Close)
	return server, nil
}

func (l *Lab) newAuthority(name string) (*authority.Server, error) {
	logger, err := l.newLogger(name)
	if err != nil {
		return nil, err
	}
	// One authority serves all the tests and benchmarks of a run, which are worth many weeks of a real install.
	limits := &authority.Limits{FailedValidations: authority.LetsEncrypt.FailedValidations}
	server, err := authority.Start(authority.Options{Addrs: []netip.Addr{HubIPv4, HubIPv6}, Limits: limits, Logf: logger.Printf})
	if err != nil {
		return nil, err
	}
	l.cleanup.Add(server.Close)
	return server, nil
}

// Trust is, in PEM, the whole system trust of every Pod and client.
func (l *Lab) Trust() []byte {
	return slices.Concat(l.Authority.RootPEM(), l.Authority.ListenerPEM(), l.Staging.ListenerPEM())
}

func (l *Lab) newLogger(name string) (*log.Logger, error) {
	file, err := os.OpenFile(filepath.Join(sandbox.RunDir(), name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	l.cleanup.Add(file.Close)
	return log.New(file, "", log.Ltime|log.Lmicroseconds), nil
}
