package tailnet

import (
	"fmt"
	"strconv"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
)

// DefaultServiceQuota is the allowance of Services that Tailscale has published. Its API tells no tailnet's own.
const DefaultServiceQuota = 10

// QuotaAdvice says how to do with fewer Services, or to get more.
const QuotaAdvice = "serve several hosts or paths under one name, take objects off their ProxyGroup, " +
	"delete Services that are not in use, or ask Tailscale for more"

// ParseQuota reads a setting of the quota. The empty one means DefaultServiceQuota.
func ParseQuota(text string) (int, error) {
	if text = strings.TrimSpace(text); text == "" {
		return DefaultServiceQuota, nil
	}
	quota, err := strconv.Atoi(text)
	if err != nil || quota < 0 {
		return 0, fmt.Errorf("is %.40q: give the number of Services that the tailnet may have, or 0 for no warning", text)
	}
	return quota, nil
}

// QuotaWarningAt is the number of Services from which a quota is near.
func QuotaWarningAt(quota int) int { return quota - max(1, quota/5) }

// CheckQuota warns while the Services that were last seen are near the quota.
// A tailnet that has more than that is evidently allowed more.
func (t *Tailnet) CheckQuota() *towlinev1.Problem {
	used := t.SeenAddresses.Len()
	if t.ServiceQuota == 0 || used < QuotaWarningAt(t.ServiceQuota) || used > t.ServiceQuota {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.ServiceQuotaNear, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the tailnet uses %d of its %d Tailscale Services, and an object beyond them may get no address: "+QuotaAdvice+"; "+
			"if it may have more, set the Helm value serviceQuota, or towline.dev/service-quota on its Tailnet", used, t.ServiceQuota)}
}
