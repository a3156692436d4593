package podnet

import (
	"net/netip"
	"slices"
	"testing"
)

func TestPoolRotates(t *testing.T) {
	p := newPool(netip.MustParsePrefix("10.0.0.0/29"))
	var got []byte
	take := func() netip.Addr {
		addr, err := p.take()
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, addr.As4()[3])
		return addr
	}
	take()
	p.release(take())
	for range 4 {
		take()
	}
	if want := []byte{2, 3, 4, 5, 6, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if addr, err := p.take(); err == nil {
		t.Errorf("a full pool gave %s", addr)
	}
}
