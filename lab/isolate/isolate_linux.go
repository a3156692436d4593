// Package isolate runs a test program again in user and network namespaces of
// its own, for tests of links, routes and rules that need no lab.
package isolate

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const envInside = "TOWLINE_TEST_ISOLATED"

// Inside reports whether Command started this process.
func Inside() bool { return os.Getenv(envInside) != "" }

// Command runs this program with other arguments. As any user but 0 it has no capabilities.
func Command(ctx context.Context, user int, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), envInside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

// Raise gives a link of the calling thread's namespace its addresses, and sets it up.
func Raise(name string, prefixes ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("finding link %s: %w", name, err)
	}
	for _, prefix := range prefixes {
		addr, err := netlink.ParseAddr(prefix)
		if err == nil {
			addr.Flags = unix.IFA_F_NODAD
			err = netlink.AddrAdd(link, addr)
		}
		if err != nil {
			return fmt.Errorf("giving %s the address %s: %w", name, prefix, err)
		}
	}
	return netlink.LinkSetUp(link)
}
