package dnsconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// rank orders the Exposures that could answer for one name. Their addresses
// cannot be mixed, since each may serve different ports.
type rank int

const (
	answeringIngress rank = iota // it serves cluster clients itself
	egressPath
	silentIngress
)

// claim is an Exposure's offer to answer for a name.
type claim struct {
	name     string
	rank     rank
	exposure *towlinev1.Exposure
}

// buildRecords gives each name to its best claim that has any address. Among
// equals a ready one wins, and then the oldest, so that a newcomer cannot draw
// a working name away.
func buildRecords(exposures []towlinev1.Exposure, addresses func(*towlinev1.Exposure) ([]string, error)) (wire.Records, error) {
	all := claims(exposures)
	slices.SortFunc(all, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), trueFirst(state.Serves(a.exposure), state.Serves(b.exposure)),
			kube.ByAge(a.exposure, b.exposure))
	})
	records := wire.Records{Version: wire.RecordsVersion, IP4: map[string][]string{}, IP6: map[string][]string{}}
	for _, c := range all {
		if c.name == "" || hasRecord(records, c.name) {
			continue
		}
		found, err := addresses(c.exposure)
		if err != nil {
			return records, fmt.Errorf("finding the addresses of %s: %w", c.exposure.Spec.Source, err)
		}
		addRecord(records, c.name, found)
	}
	return records, nil
}

func hasRecord(records wire.Records, name string) bool {
	return records.IP4[name] != nil || records.IP6[name] != nil
}

func addRecord(records wire.Records, name string, addresses []string) {
	for _, text := range addresses {
		if addr, err := netip.ParseAddr(text); addr.Is4() {
			records.IP4[name] = append(records.IP4[name], text)
		} else if err == nil {
			records.IP6[name] = append(records.IP6[name], text)
		}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func claims(exposures []towlinev1.Exposure) []claim {
	siteAt := sharedSites(exposures)
	var all []claim
	for i := range exposures {
		switch e := &exposures[i]; {
		case e.DeletionTimestamp != nil:
		case e.Spec.Egress != nil:
			all = append(all, claim{cmp.Or(e.Spec.Egress.FQDN, siteAt[tailnetAddress{e.Spec.Tailnet, e.Spec.Egress.IP}]), egressPath, e})
		case e.Spec.HTTP == nil || e.Spec.HTTP.APIServer != "" || e.Spec.Device == nil:
		case e.Spec.HTTP.OnPodIP:
			all = append(all, claim{e.Status.FQDN, answeringIngress, e})
		default:
			all = append(all, claim{e.Status.FQDN, silentIngress, e})
		}
	}
	return all
}

type tailnetAddress struct{ tailnet, ip string }

// sharedSites gives the names of Ingresses on groups, by address.
func sharedSites(exposures []towlinev1.Exposure) map[tailnetAddress]string {
	sites := map[tailnetAddress]string{}
	for i := range exposures {
		if e := &exposures[i]; e.Spec.HTTP != nil && e.Spec.Shared != nil && e.DeletionTimestamp == nil {
			for _, ip := range e.Status.Addresses {
				sites[tailnetAddress{e.Spec.Tailnet, ip}] = e.Status.FQDN
			}
		}
	}
	return sites
}
