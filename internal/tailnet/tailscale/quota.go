package tailscale

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// The status and the words with which Tailscale refuses a Service beyond the quota are not known.
var (
	quotaWords = regexp.MustCompile(`(?i)quota|allowance|upgrade|(too many|limit|maximum).*\bservices|services? limit`)
	otherCause = regexp.MustCompile(`(?i)rate.?limit|requests|permission|scope|\b(tags?|ports?|addrs|annotations?)\b`)
)

// asQuota gives the error for a Service that could not be created: one of kind
// QuotaReached if the answer says so, or names no cause while the tailnet has its allowance.
func (c *Client) asQuota(ctx context.Context, action string, err error) error {
	said, ok := errors.AsType[answer](err)
	if !ok || said.status == http.StatusUnauthorized || isNameClash(said.message) {
		return err
	}
	verdict := "the tailnet has reached its quota of Services"
	other := otherCause.MatchString(said.message)
	if said.status != http.StatusPaymentRequired && (other || !quotaWords.MatchString(said.message)) {
		passing := said.status >= http.StatusInternalServerError || said.status == http.StatusTooManyRequests
		if passing || said.message == "" || other {
			return err
		}
		if listed, _ := c.SharedAddresses(ctx); len(listed) < tailnet.DefaultServiceQuota {
			return err
		}
		verdict = "the tailnet may have reached its quota of Services"
	}
	return tailnet.Cannot(tailnet.QuotaReached, action, fmt.Sprintf("%v; %s: %s", said, verdict, tailnet.QuotaAdvice))
}
