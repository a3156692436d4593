package egress

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"tailscale.com/net/tsaddr"
)

// FuzzViaName checks that a name leads only to the host that it spells out, as tenants' limits assume.
func FuzzViaName(f *testing.F) {
	for _, name := range []string{
		"10-1-2-3-via-7", "10-1-2-3-via-0x1f.example.ts.net", "10-1-2-3-via-010.", "10-1-2-3-via-4294967296",
		"010-1-2-3-via-7", "10-1-2-300-via-7", "10-1-2-3-via-7\n", "db.10-1-2-3-via-7.example.ts.net",
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		addr, ok := ViaAddress(name)
		if !ok {
			return
		}
		host := strings.ReplaceAll(tsaddr.UnmapVia(addr).String(), ".", "-")
		if !tsaddr.TailscaleViaRange().Contains(addr) || !strings.HasPrefix(name, host+"-via-") {
			t.Fatalf("%q leads to %s", name, addr)
		}
		label, _, _ := strings.Cut(name, ".")
		for _, same := range []string{label, fmt.Sprintf("%s-via-%d", host, binary.BigEndian.Uint32(addr.AsSlice()[8:]))} {
			if got, _ := ViaAddress(same); got != addr {
				t.Errorf("%q leads to %s, and %q to %s", name, addr, same, got)
			}
		}
	})
}
