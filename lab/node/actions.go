package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/towline-k8s/towline/lab/node/bwrap"
)

func (c *container) runProbe(ctx context.Context, process *bwrap.Process, probe corev1.ProbeHandler) error {
	switch {
	case probe.HTTPGet != nil:
		return c.httpGet(ctx, probe.HTTPGet)
	case probe.Exec != nil:
		return execute(ctx, process, probe.Exec)
	case probe.TCPSocket != nil:
		to, err := c.target(probe.TCPSocket.Host, probe.TCPSocket.Port)
		if err != nil {
			return err
		}
		conn, err := c.worker.agent.host.Dial(ctx, "tcp", to)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return errors.New("the lab supports only httpGet, tcpSocket and exec probes")
}

func (c *container) runHook(ctx context.Context, process *bwrap.Process, hook *corev1.LifecycleHandler) error {
	ctx, cancel := whileRunning(ctx, process)
	defer cancel()
	switch {
	case hook.HTTPGet != nil:
		return c.httpGet(ctx, hook.HTTPGet)
	case hook.Exec != nil:
		return execute(ctx, process, hook.Exec)
	case hook.Sleep != nil:
		sleep(ctx, seconds(hook.Sleep.Seconds))
		return ctx.Err()
	}
	return errors.New("a hook must be httpGet, exec or sleep")
}

func execute(ctx context.Context, process *bwrap.Process, action *corev1.ExecAction) error {
	if output, err := process.Exec(ctx, action.Command); err != nil {
		return fmt.Errorf("%w: %q", err, output)
	}
	return nil
}

// httpGet asks from the Nodes' network, as a kubelet does.
func (c *container) httpGet(ctx context.Context, action *corev1.HTTPGetAction) error {
	to, err := c.target(action.Host, action.Port)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s://%s/%s", strings.ToLower(string(action.Scheme)), to, strings.TrimPrefix(action.Path, "/"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "kube-probe/lab")
	for _, header := range action.HTTPHeaders {
		request.Header.Set(header.Name, header.Value)
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // a kubelet does not verify either
		DialContext: func(_ context.Context, network, _ string) (net.Conn, error) {
			return c.worker.agent.host.Dial(ctx, network, to)
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 10<<10))
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %q", response.Status, body)
	}
	return err
}

func (c *container) target(host string, port intstr.IntOrString) (to netip.AddrPort, err error) {
	addr := c.worker.currentNetwork().Addrs[0]
	if host != "" {
		if addr, err = netip.ParseAddr(host); err != nil {
			return to, fmt.Errorf("the lab needs an address as host: %w", err)
		}
	}
	if port.Type == intstr.Int {
		return netip.AddrPortFrom(addr, uint16(port.IntVal)), nil
	}
	for _, declared := range c.spec.Ports {
		if declared.Name == port.StrVal {
			return netip.AddrPortFrom(addr, uint16(declared.ContainerPort)), nil
		}
	}
	return to, fmt.Errorf("the container has no port named %q", port.StrVal)
}
