package node

import (
	"slices"

	"tailscale.com/tailcfg"
)

// MergeGrants adds up grants by capability, and leaves its arguments unchanged.
// A rule that names both destinations counts once.
func MergeGrants(grants ...tailcfg.PeerCapMap) tailcfg.PeerCapMap {
	merged := tailcfg.PeerCapMap{}
	for _, granted := range grants {
		for capability, values := range granted {
			all := merged[capability]
			for _, value := range values {
				if !slices.Contains(all, value) {
					all = append(all, value)
				}
			}
			merged[capability] = all
		}
	}
	return merged
}
