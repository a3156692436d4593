package issuer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

const claimGroups = "groups"

// registered are the claims of JWTs and OpenID Connect, which no grant sets.
var registered = strings.Fields(`iss sub aud exp nbf iat jti auth_time nonce acr amr azp at_hash c_hash s_hash sid sub_jwk
	act may_act cnf client_id scope events _claim_names _claim_sources groups
	name given_name family_name middle_name nickname preferred_username profile picture website gender birthdate zoneinfo locale
	email email_verified phone_number phone_number_verified address updated_at`)

// user is who logs in, as one client sees them.
type user struct {
	access.Identity
	granted
}

// granted is what the tailnet's policy adds to a user's identity.
type granted struct {
	Groups []string                   `json:"groups"`
	Claims map[string]json.RawMessage `json:"claims"`
}

// grant is one value of the capability.
type grant struct {
	// Clients are client IDs, in which * stands for any text. Nil means all.
	Clients []string `json:"clients"`
	granted
}

// admit gives the user at an address, or says to them why they cannot log in.
func (i *Issuer) admit(source netip.Addr, spec *towlinev1.IssuerClient) (who user, err error) {
	source = source.Unmap()
	who.Identity, err = i.identify(source)
	switch {
	case err != nil || !slices.Contains(who.Addresses, source):
		return user{}, errors.New("the caller is not a device of the tailnet: log in from one, and not through a subnet router or Funnel")
	case len(who.Tags) > 0 || who.Login == "" || who.UserID == 0:
		return user{}, fmt.Errorf("device %s is tagged, and so has no user: log in from a device of your own", who.Node)
	}
	if who.granted, err = readGrants(who.Grants[sso.Capability], spec.ID); err != nil {
		return user{}, fmt.Errorf("a grant of %s is unreadable (%w): correct it in the tailnet's policy", sso.Capability, err)
	}
	inGroup := func(group string) bool { return slices.Contains(who.Groups, group) }
	if allow := spec.Allow; allow != nil && !slices.ContainsFunc(allow.Users, who.IsUser) && !slices.ContainsFunc(allow.Groups, inGroup) {
		return user{}, fmt.Errorf("%s, with the groups [%s], may not log in to %s: ask to be added to spec.allow of its OIDCClient",
			who.Login, strings.Join(who.Groups, ", "), spec.ID)
	}
	return who, nil
}

// readGrants adds up the grants for a client. A misspelt field is an error, since without
// its clients a grant would be for all. The control plane promises no order, so none counts.
func readGrants(values []tailcfg.RawMessage, clientID string) (granted, error) {
	sum := granted{Groups: []string{}, Claims: map[string]json.RawMessage{}}
	for _, value := range values {
		var g grant
		decoder := json.NewDecoder(strings.NewReader(string(value)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&g); err != nil {
			return sum, err
		}
		if g.Clients != nil && !slices.ContainsFunc(g.Clients, func(pattern string) bool {
			matches, _ := path.Match(pattern, clientID) // A malformed pattern matches nothing.
			return matches
		}) {
			continue
		}
		sum.Groups = append(sum.Groups, g.Groups...)
		for name, claim := range g.Claims {
			if err := sum.addClaim(name, claim); err != nil {
				return sum, err
			}
		}
	}
	slices.Sort(sum.Groups)
	sum.Groups = slices.Compact(sum.Groups)
	return sum, nil
}

// addClaim joins two lists of strings. Other values of one claim must agree.
func (g *granted) addClaim(name string, value json.RawMessage) error {
	// Go's JSON decoder, which many apps use, takes "Email" for "email".
	if slices.ContainsFunc(registered, func(taken string) bool { return strings.EqualFold(taken, name) }) {
		slog.Warn("a grant cannot set a registered claim", "capability", sso.Capability, "claim", name)
		return nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, value); err != nil {
		return err
	}
	had, repeated := g.Claims[name]
	if !repeated || bytes.Equal(had, compact.Bytes()) {
		g.Claims[name] = compact.Bytes()
		return nil
	}
	var before, more []string
	if json.Unmarshal(had, &before) != nil || json.Unmarshal(value, &more) != nil {
		return fmt.Errorf("two grants give claim %.100q different values, which are not lists of strings", name)
	}
	joined, err := json.Marshal(slices.Compact(slices.Sorted(slices.Values(append(before, more...)))))
	g.Claims[name] = joined
	return err
}

// info gives every claim, whatever the scopes: the user has no consent to withhold, and apps differ in what they ask for.
func (u user) info() *oidc.UserInfo {
	info := &oidc.UserInfo{Subject: strconv.FormatInt(int64(u.UserID), 10)}
	info.PreferredUsername, info.Name, info.Picture = u.Login, u.Name, u.ProfilePic
	// Logins such as alice@github, or on Headscale alice, are no addresses.
	if _, domain, _ := strings.Cut(u.Login, "@"); strings.Contains(domain, ".") {
		info.Email, info.EmailVerified = u.Login, true
	}
	for name, value := range u.Claims {
		info.AppendClaims(name, value)
	}
	info.AppendClaims(claimGroups, u.Groups)
	return info
}
