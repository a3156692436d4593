package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
)

// Leaf is a namespace whose default routes lead over a veth pair to its router.
type Leaf struct {
	Netns
	router Netns
}

// NewLeaf makes a namespace with the given addresses on its eth0. The router's end of the link has
// the leaf's name, and the first address of each subnet.
func NewLeaf(name string, router Netns, addresses ...netip.Prefix) (Leaf, error) {
	ns, err := NewNetns(name)
	if err != nil {
		return Leaf{}, err
	}
	near := []string{fmt.Sprintf("link add name %s up type veth peer name eth0 netns %s", name, name)}
	far := []string{"link set eth0 up"}
	for _, address := range addresses {
		gateway := address.Masked().Addr().Next()
		near = append(near, fmt.Sprintf("address replace %s/%d dev %s", gateway, address.Bits(), name)+noDAD(gateway))
		far = append(far,
			fmt.Sprintf("address add %s dev eth0", address)+noDAD(gateway),
			fmt.Sprintf("route replace default via %s", gateway))
	}
	if err := router.IP(near...); err != nil {
		return Leaf{}, errors.Join(err, ns.Close())
	}
	leaf := Leaf{Netns: ns, router: router}
	if err := ns.IP(far...); err != nil {
		return Leaf{}, errors.Join(err, leaf.Close())
	}
	return leaf, nil
}

// Close removes the link, the router's routes over it, and the namespace.
func (l Leaf) Close() error {
	return errors.Join(l.router.IP("link delete dev "+l.name), l.Netns.Close())
}

// noDAD makes an IPv6 address usable at once.
func noDAD(address netip.Addr) string {
	if address.Is6() {
		return " nodad"
	}
	return ""
}
