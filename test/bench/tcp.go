package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/towline-k8s/towline/test/bench/usage"
)

// direction is a way to move bytes between the laptop and the app. The proxy sees only TCP.
type direction struct {
	name string
	// request starts a transfer that outlasts any trial.
	request string
	move    func(net.Conn, []byte) (int, error)
}

const petabyte = "1000000000000000"

var directions = []direction{
	{"upload", "POST /sink HTTP/1.1\r\nHost: app\r\nContent-Length: " + petabyte + "\r\n\r\n", net.Conn.Write},
	{"download", "GET /bytes?n=" + petabyte + " HTTP/1.1\r\nHost: app\r\n\r\n", net.Conn.Read},
}

func (d direction) rate() string { return d.name + ", Gbit/s" }
func (d direction) cost() string { return d.name + ", CPU s/GB" }

func (t *trial) tcpThroughput(ctx context.Context) error {
	host, err := t.startProxy(ctx, "http", standaloneService(newName("stream"), t.subject.class))
	if err != nil {
		return err
	}
	proxy, err := t.processes(ctx, proxyPods)
	if err != nil {
		return err
	}
	return t.profiled(ctx, func() error {
		for _, way := range directions {
			if err := t.stream(ctx, path{dial: t.laptop.DialContext, host: host}, way, proxy); err != nil {
				return fmt.Errorf("%s: %w", way.name, err)
			}
		}
		// Only with offloads does the device carry packets that exceed its MTU.
		return t.confirmKernelPath(ctx, tailnetMTU)
	})
}

// path is a way to the app's port 80. label goes before the names of its figures.
type path struct {
	label string
	dial  dialFunc
	host  string
}

func (t *trial) stream(ctx context.Context, p path, way direction, proxy usage.Tree) error {
	conn, err := p.dial(ctx, "tcp", net.JoinHostPort(p.host, "80"))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, way.request); err != nil {
		return err
	}
	// The warm-up fills the buffers on the way, which would otherwise count as moved.
	if _, err := way.moveFor(conn, t.transfer/10); err != nil {
		return err
	}
	before, beforeErr := proxy.CPU()
	moved, err := way.moveFor(conn, t.transfer)
	after, afterErr := proxy.CPU()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	if moved == 0 {
		return fmt.Errorf("nothing moved in %s", t.transfer)
	}
	gigabytes := float64(moved) / 1e9
	t.record(p.label+way.rate(), 8*gigabytes/t.transfer.Seconds())
	t.record(p.label+way.cost(), (after-before).Seconds()/gigabytes)
	return nil
}

// moveFor returns the number of bytes that were moved in the time given.
func (d direction) moveFor(conn net.Conn, duration time.Duration) (moved int64, err error) {
	buffer := make([]byte, 256<<10)
	for err = conn.SetDeadline(time.Now().Add(duration)); err == nil; {
		var n int
		n, err = d.move(conn, buffer)
		moved += int64(n)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return moved, nil
	}
	return moved, err
}
