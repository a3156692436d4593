package doctor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/wait"
)

// visitTimeout bounds one request to the app.
const visitTimeout = 5 * time.Second

// visit fetches the app by its tailnet address. A machine that is on no tailnet
// sends nothing, since that address could be a stranger's behind the same carrier.
func (s *smoke) visit(ctx context.Context, row status.Row, deadline time.Time) Finding {
	if !s.machine.onTailnet() || len(row.Addresses) == 0 {
		return Unchecked.saying("this machine has no tailnet address: run this on one that has, to send a request")
	}
	url := "http://" + row.Hostname
	if s.HTTPS {
		url = "https://" + row.Hostname
	}
	for {
		// News of the device takes a moment to reach this machine.
		err := s.fetch(ctx, url, row.Addresses[0])
		if err == nil {
			return OK.saying("the app answers this machine at %s (%s)", url, row.Addresses[0])
		}
		if time.Now().After(deadline) || wait.Sleep(ctx, smokePoll) != nil {
			return Broken.saying(
				"the app does not answer at %s: check that this machine is on the same tailnet, that the tailnet policy grants it access, "+
					"and that network policies let the proxy reach the app: %v", row.Addresses[0], err)
		}
	}
}

func (s *smoke) fetch(ctx context.Context, url, address string) error {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// It needs no MagicDNS, and takes no proxy from the environment.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, network, hostPort string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(hostPort)
		return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(address, port))
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 200))
	if err == nil && string(body) != s.name {
		return fmt.Errorf("the answer is %s %q", response.Status, body)
	}
	return err
}
