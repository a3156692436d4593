package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"github.com/towline-k8s/towline/lab/internal/thread"
)

// Netns is a named network namespace. It forwards packets of both families.
type Netns struct{ name string }

// Hub is the namespace that the program itself runs in.
var Hub = Netns{name: "hub"}

// NewNetns makes a namespace that has only its loopback interface.
func NewNetns(name string) (Netns, error) {
	if !Inside() {
		return Netns{}, errors.New("not in the lab's sandbox: call lab.Main in TestMain, or lab.Enter in main")
	}
	if err := run("ip", "netns", "add", name); err != nil {
		return Netns{}, err
	}
	n := Netns{name: name}
	return n, n.initialise()
}

func (n Netns) initialise() error {
	err := n.Do(func() error {
		for name, value := range map[string]string{
			"ipv4/ip_forward":          "1",
			"ipv6/conf/all/forwarding": "1",
			// Duplicate address detection would keep each new link silent for a second or two.
			"ipv6/conf/all/accept_dad":     "0",
			"ipv6/conf/default/accept_dad": "0",
			// These would be inherited from the machine.
			"ipv4/conf/all/rp_filter":     "0",
			"ipv4/conf/default/rp_filter": "0",
		} {
			if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return n.IP("link set lo up")
}

// Name is what `ip netns` calls the namespace.
func (n Netns) Name() string { return n.name }

// Path is the file that stands for the namespace.
func (n Netns) Path() string { return "/run/netns/" + n.name }

// Close drops the name. The namespace goes when its last process and socket have.
func (n Netns) Close() error { return run("ip", "netns", "delete", n.name) }

// Command returns a command that runs in the namespace.
func (n Netns) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + n.Path(), "--", program}, args...)...)
}

// IP runs commands of ip(8), such as "route add default via 10.0.0.1".
func (n Netns) IP(commands ...string) error {
	return n.feed(strings.Join(commands, "\n"), "ip", "-batch", "-")
}

// Nft loads nftables rules.
func (n Netns) Nft(rules string) error { return n.feed(rules, "nft", "--file", "-") }

func (n Netns) feed(input, program string, args ...string) error {
	cmd := n.Command(context.Background(), program, args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	if _, err := Output(cmd); err != nil {
		return fmt.Errorf("%w\ngiven:\n%s", err, input)
	}
	return nil
}

// Do runs f on a thread in the namespace. Sockets that f opens stay there, but goroutines that it
// starts run in the hub.
func (n Netns) Do(f func() error) error {
	ns, err := os.Open(n.Path())
	if err != nil {
		return fmt.Errorf("open the network namespace %s: %w", n.name, err)
	}
	defer func() { _ = ns.Close() }()
	return thread.Borrow(func() error {
		if err := thread.Enter(ns); err != nil {
			return fmt.Errorf("enter the network namespace %s: %w", n.name, err)
		}
		return f()
	})
}

// DialContext connects from the namespace to an IP address and port.
func (n Netns) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// The standard library would resolve a name on other threads, and so in the hub.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("dial %s from %s: %w", address, n.name, err)
	}
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen is net.Listen in the namespace.
func (n Netns) Listen(network, address string) (listener net.Listener, err error) {
	err = n.Do(func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// ListenPacket is net.ListenPacket in the namespace.
func (n Netns) ListenPacket(network, address string) (conn net.PacketConn, err error) {
	err = n.Do(func() error {
		conn, err = net.ListenPacket(network, address)
		return err
	})
	return conn, err
}

// Output runs cmd and returns its standard output. An error includes its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}

func run(program string, args ...string) error {
	_, err := Output(exec.Command(program, args...))
	return err
}
