package assertion

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/test/must"
)

func newSigner() *Signer { return must.Get(New(must.Get(signing.New()))) }

func TestATokenIsUsedAgainOnlyWhileMostOfItsLifeIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := newSigner(), map[string]bool{}
		for range 60 {
			token := must.Get(s.Token(&access.Identity{Node: "a"}, "web", "", nil))
			var said jwt.Claims
			must.Succeed(t, must.Get(jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})).UnsafeClaimsWithoutVerification(&said))
			if left := time.Until(said.Expiry.Time()); left < Lifetime-reuse || left > Lifetime {
				t.Fatalf("a token has %s left", left)
			}
			seen[token] = true
			time.Sleep(10 * time.Second)
		}
		if len(seen) != 10 {
			t.Errorf("%d tokens were signed in 10 minutes", len(seen))
		}
	})
}

func TestNoTwoCallersShareAToken(t *testing.T) {
	s, seen := newSigner(), map[string]int{}
	for i, c := range []struct {
		id          access.Identity
		host, route string
		only        []string
	}{
		{},
		{host: "a"},
		{route: "a"},
		{only: []string{"a"}},
		{id: access.Identity{Node: "a"}},
		{id: access.Identity{Login: "a"}},
		{id: access.Identity{Name: "a"}},
		{id: access.Identity{Tags: []string{"a"}}},
		{id: access.Identity{Tags: []string{"a", ""}}},
		{id: access.Identity{Grants: tailcfg.PeerCapMap{"a": nil}}},
		{id: access.Identity{Grants: tailcfg.PeerCapMap{"a": {"1"}}}},
		{id: access.Identity{Grants: tailcfg.PeerCapMap{"a": nil, "1": nil}}},
	} {
		token := must.Get(s.Token(&c.id, c.host, c.route, c.only))
		if earlier, shared := seen[token]; shared {
			t.Errorf("case %d has the token of case %d", i, earlier)
		}
		seen[token] = i
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	s := newSigner()
	for i := range MaxTokens + 10 {
		must.Get(s.Token(&access.Identity{Node: fmt.Sprint(i)}, "web", "", nil))
	}
	if len(s.tokens) > MaxTokens {
		t.Errorf("it has %d tokens", len(s.tokens))
	}
}
