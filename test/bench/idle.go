package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/bench/usage"
)

const (
	heldMemory   = "KiB/connection, while open"
	keptMemory   = "KiB/connection, at the end of the wait"
	giveBackTime = "time waited for memory, s"

	kibibyte = 1 << 10
	mebibyte = 1 << 20
)

// idleConnections opens connections that each carry one request, and weighs the proxy before,
// while they are open, and after they have been closed.
func (t *trial) idleConnections(ctx context.Context) error {
	host, err := t.startProxy(ctx, "http", standaloneService(newName("idle"), t.subject.class))
	if err != nil {
		return err
	}
	proxy, err := t.processes(ctx, proxyPods)
	if err != nil {
		return err
	}
	empty, err := proxy.PSS()
	if err != nil {
		return err
	}
	scale := connectionScale{proxy, empty, t.idle}
	if err := t.holdConnections(ctx, host, scale); err != nil {
		return err
	}
	if err := t.confirmKernelPath(ctx, 0); err != nil {
		return err
	}
	for closed := time.Now(); ; {
		kept, err := scale.read()
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if waited := time.Since(closed); kept <= givenBackLimit || waited >= t.giveBack {
			t.record(keptMemory, kept)
			t.record(giveBackTime, waited.Seconds())
			return nil
		}
		time.Sleep(time.Second)
	}
}

// connectionScale shares a proxy's growth out among its connections.
type connectionScale struct {
	proxy       usage.Tree
	empty       float64
	connections int
}

// read returns KiB per connection.
func (s connectionScale) read() (float64, error) {
	now, err := s.proxy.PSS()
	return (now - s.empty) / kibibyte / float64(s.connections), err
}

func (t *trial) holdConnections(ctx context.Context, host string, scale connectionScale) error {
	addrs, err := t.laptop.LookupHost(ctx, host)
	if err != nil {
		return err
	}
	conns := make([]net.Conn, t.idle)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				_ = conn.Close()
			}
		}
	}()
	err = t.profiled(ctx, func() error {
		err := forEach(ctx, t.idle, func(ctx context.Context, i int) error {
			conn, err := t.laptop.DialContext(ctx, "tcp", netip.AddrPortFrom(addrs[0], 80).String())
			if err != nil {
				return err
			}
			conns[i] = conn
			return exchange(conn)
		})
		held, readErr := scale.read()
		t.record(heldMemory, held)
		return errors.Join(err, readErr)
	})
	if err != nil {
		return err
	}
	// A proxy that had dropped connections would have looked light.
	return forEach(ctx, t.idle, func(_ context.Context, i int) error { return exchange(conns[i]) })
}

// exchange makes one small request on a connection, and leaves it open.
func exchange(conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "GET "+smallBody+" HTTP/1.1\r\nHost: app\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("read the answer from %s: %w", conn.RemoteAddr(), err)
	}
	defer resp.Body.Close()
	return discard(resp.Body)
}
