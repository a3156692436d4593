// Package podnet is the lab's network plugin: it gives each Pod a network namespace, joined to the
// Nodes' namespace by a veth pair with host routes.
package podnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const threadNetns = "/proc/thread-self/ns/net"

// Namespace is an open network namespace.
type Namespace struct {
	file *os.File
}

func newNamespace() (*Namespace, error) {
	ns := &Namespace{}
	err := onThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("creating a network namespace: %w", err)
		}
		ns.file, err = os.Open(threadNetns)
		return err
	})
	return ns, err
}

// Do runs f on a thread in the namespace. Sockets that f opens and processes that it starts stay
// there. Goroutines that it starts are outside.
func (n *Namespace) Do(f func() error) error {
	return onThread(func() error {
		if err := enter(n.file); err != nil {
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

// onThread runs f on a thread of its own, and afterwards puts that thread back in its namespace.
func onThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("the function ended its goroutine")
		defer func() { result <- err }()
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread is what /proc/self shows, so it must not move. Holding it
			// forces the next goroutine onto another.
			defer runtime.UnlockOSThread()
			err = onThread(f)
			return
		}
		home, openErr := os.Open(threadNetns)
		if openErr != nil {
			err = openErr
			return
		}
		defer func() { _ = home.Close() }()
		err = f()
		// A thread that cannot go home stays locked, and the runtime ends it.
		if enter(home) == nil {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}

// enter goes through SyscallConn so that a concurrent Close cannot hand it another file's number.
func enter(ns *os.File) error {
	raw, err := ns.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(err, setErr)
}
