package certs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/towline-k8s/towline/internal/wait"
)

const adviceTimeout = 10 * time.Second

// advice is an authority's renewal information (ARI, RFC 9773). The zero value is none.
type advice struct {
	Window struct{ Start, End time.Time } `json:"suggestedWindow"`
	// askAt is when the authority wants to be asked again.
	askAt time.Time
}

// advice asks once when to renew a certificate. The library's own call would
// retry for seconds, holding up a renewal that is due anyway.
func (a *authority) advice(ctx context.Context, cert *certificate) (advice, error) {
	if !a.knows(cert) {
		return advice{}, nil
	}
	id, err := acme.ARIUniqueIdentifier(cert.Leaf)
	if err != nil {
		return advice{}, fmt.Errorf("identifying the certificate: %w", err)
	}
	return attempt(ctx, adviceTimeout, func(ctx context.Context) (advice, error) {
		directory, err := a.client.GetDirectory(ctx)
		if err != nil || directory.RenewalInfo == "" {
			return advice{}, err
		}
		return fetchAdvice(ctx, a.client.HTTPClient, strings.TrimSuffix(directory.RenewalInfo, "/")+"/"+id)
	})
}

func fetchAdvice(ctx context.Context, client *http.Client, url string) (advice, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return advice{}, err
	}
	req.Header.Set("User-Agent", userAgent)
	resp, err := client.Do(req)
	if err != nil {
		return advice{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return advice{}, fmt.Errorf("%s answered %s", url, resp.Status)
	}
	got := advice{askAt: retryAfter(resp.Header.Get("Retry-After"), time.Now())}
	if err := json.NewDecoder(io.LimitReader(resp.Body, 4<<10)).Decode(&got); err != nil {
		return advice{}, fmt.Errorf("reading %s: %w", url, err)
	}
	return got, nil
}

// renewal is the plan for replacing one certificate.
type renewal struct {
	cert *certificate
	at   time.Time
	// askAt is when to ask the authority for advice.
	askAt time.Time
}

// defaultRenewal is at two thirds of the lifetime.
func defaultRenewal(cert *certificate) renewal { return renewal{cert: cert, at: cert.lifeLeft(3)} }

// firstRenewal plans for a certificate just issued. It keeps a pause between
// orders, whatever the authority's lifetimes and advice.
func firstRenewal(cert *certificate, scale wait.Scale) renewal {
	plan := defaultRenewal(cert)
	plan.askAt = time.Now().Add(scale.Of(minAdviceInterval))
	if plan.at.Before(plan.askAt) {
		plan.at = plan.askAt
	}
	return plan
}

// follow takes the authority's advice, which may be none.
func (r *renewal) follow(got advice, scale wait.Scale) {
	delay := scale.Of(adviceInterval)
	if !got.askAt.IsZero() {
		delay = min(delay, max(time.Until(got.askAt), scale.Of(minAdviceInterval)))
	}
	r.askAt = time.Now().Add(delay)

	start, end := got.Window.Start, got.Window.End
	if inside := r.at.After(start) && r.at.Before(end); !inside && !start.IsZero() && end.After(start) {
		// A random time spreads the authority's load. No advice may let the certificate lapse.
		r.at = earliest(start.Add(rand.N(end.Sub(start))), r.cert.lifeLeft(10))
	}
}

// keepUntil reports whether the stored certificate is good, and if so when to
// look at it again.
func (st *step) keepUntil(ctx context.Context) (time.Time, bool) {
	cert, scale := st.stored, st.m.opts.Scale
	if !cert.covers(st.fqdn) || st.authority.distrusts(cert) {
		return time.Time{}, false
	}
	plan := st.renewal
	if !plan.cert.same(cert) {
		plan = defaultRenewal(cert)
	}
	if !time.Now().Before(plan.askAt) {
		got, err := st.authority.advice(ctx, cert)
		if err != nil {
			st.m.opts.Log.V(1).Info("No renewal information", "site", st.site.name, "cause", err)
		}
		plan.follow(got, scale)
		st.note(func(i *issuance) { i.renewal = plan })
	}
	return earliest(plan.at, plan.askAt), time.Now().Before(plan.at)
}
