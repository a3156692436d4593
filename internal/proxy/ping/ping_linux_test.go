package ping

import (
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
)

const envIsolated = "PING_TEST_ISOLATED"

// TestEcho runs in a network namespace of its own, where it may set the sysctl.
func TestEcho(t *testing.T) {
	if os.Getenv(envIsolated) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^TestEcho$")
		cmd.Env = append(os.Environ(), envIsolated+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		t.Fatal(err)
	}
	if Echo(netip.IPv6Loopback(), time.Second) == nil {
		t.Error("it needs no ping socket")
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 0"), 0); err != nil {
		t.Fatal(err)
	}
	for addr, answers := range map[string]bool{"127.0.0.1": true, "::1": true, "192.0.2.1": false} {
		if err := Echo(netip.MustParseAddr(addr), 5*time.Second); (err == nil) != answers {
			t.Errorf("%s: %v", addr, err)
		}
	}
}
