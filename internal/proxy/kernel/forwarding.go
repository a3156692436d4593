package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const ipv6Forwarding = "/proc/sys/net/ipv6/conf/all/forwarding"

// ForwardIPv6 turns IPv6 forwarding on in the Pod, unless it is on already or
// the node has no IPv6. Only a privileged container can: NET_ADMIN is enough
// for IPv4, whose switch is within reach of netlink, but /proc/sys is read-only.
func ForwardIPv6() error {
	value, err := os.ReadFile(ipv6Forwarding)
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(string(value)) != "0" {
		return nil
	}
	if err := os.WriteFile(ipv6Forwarding, []byte("1"), 0); err != nil {
		return fmt.Errorf("turning on IPv6 forwarding, which takes a privileged container: %w", err)
	}
	return nil
}
