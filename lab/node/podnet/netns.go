// Package podnet is the lab's network plugin: it gives each Pod a network namespace, joined to the
// Nodes' namespace by a veth pair with host routes.
package podnet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/towline-k8s/towline/lab/internal/thread"
)

// Namespace is an open network namespace.
type Namespace struct {
	file *os.File
}

func newNamespace() (*Namespace, error) {
	ns := &Namespace{}
	err := thread.Borrow(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("creating a network namespace: %w", err)
		}
		ns.file, err = os.Open(thread.Netns)
		return err
	})
	return ns, err
}

// Do runs f on a thread in the namespace. Sockets that f opens and processes that it starts stay
// there. Goroutines that it starts are outside.
func (n *Namespace) Do(f func() error) error {
	return thread.Borrow(func() error {
		if err := thread.Enter(n.file); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return f()
	})
}

// Dial connects from inside the namespace.
func (n *Namespace) Dial(ctx context.Context, network string, to netip.AddrPort) (conn net.Conn, err error) {
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, to.String())
		return err
	})
	return conn, err
}

// Sysctl sets one of the namespace's net.* parameters.
func (n *Namespace) Sysctl(name, value string) error {
	return n.Do(func() error {
		path := filepath.Join("/proc/sys", strings.ReplaceAll(name, ".", "/"))
		if err := os.WriteFile(path, []byte(value), 0); err != nil {
			return fmt.Errorf("setting sysctl %s to %q: %w", name, value, err)
		}
		return nil
	})
}

// netlink returns a handle that works on the namespace from any thread.
func (n *Namespace) netlink() (handle *netlink.Handle, err error) {
	err = n.Do(func() error {
		handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	return handle, err
}
