package check

import (
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
)

// checkServiceQuota warns once for each tailnet whose quota the files come near, at the last of its objects.
func (c *Checker) checkServiceQuota() {
	quota := c.options.ServiceQuota
	if quota == 0 || c.options.Headscale != nil {
		return
	}
	tailnetOf, total := map[*object]string{}, map[string]int{}
	for claim, holder := range c.claims {
		if holder.shared && !holder.failed {
			tailnetOf[holder] = claim.tailnet
			total[claim.tailnet]++
		}
	}
	needed := map[string]int{}
	for _, o := range c.objects {
		name, shared := tailnetOf[o]
		if !shared {
			continue
		}
		if needed[name]++; needed[name] < total[name] || needed[name] < tailnet.QuotaWarningAt(quota) {
			continue
		}
		why := reason.ServiceQuotaNear
		if needed[name] > quota {
			why = reason.ServiceQuotaReached
		}
		c.addf(o, translate.Warning, string(why), groupField,
			"these files need %d Tailscale Services in a tailnet that may have %d in all, and an object beyond them may get no address: "+
				"%s; if it may have more, pass --service-quota", needed[name], quota, tailnet.QuotaAdvice)
	}
}
