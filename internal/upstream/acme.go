package upstream

import "cmp"

// ACMEAccounts is the Secret with the keys of the ACME accounts that ingress groups share.
const ACMEAccounts = "tailscale-acme-accounts"

// ACMEAccountKey is the key of ACMEAccounts for a Tailnet resource, or with "" for the operator's own tailnet.
func ACMEAccountKey(tailnet string) string {
	return cmp.Or(tailnet, "_default") + ".acme-account.key.pem"
}
