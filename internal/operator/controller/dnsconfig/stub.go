package dnsconfig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	lookUpTimeout = 3 * time.Second
	// staleAnswers outlasts an old answer in the cache of cluster DNS.
	staleAnswers = 35 * time.Second
	// maxDomains bounds the look-ups of one check.
	maxDomains = 4
)

// checkStub asks the operator's own resolver, which is that of any Pod, for a record under each
// domain. One that resolves is enough, as the other domains may have been left out on purpose.
// It gives nil while a failure is too new to tell from a cached answer.
func (r *reconciler) checkStub(ctx context.Context, ip string) (*metav1.Condition, error) {
	const conditionType = tsv1.ConditionClusterDNSReady
	records, err := r.readRecords(ctx)
	if err != nil {
		return nil, err
	}
	samples := sample(records)
	resolves := func(name string) bool {
		ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
		defer cancel()
		found, _ := net.DefaultResolver.LookupHost(ctx, name+".") // A failure of any kind is one that Pods meet too.
		return slices.ContainsFunc(found, func(address string) bool { return slices.Contains(records[name], address) })
	}
	switch {
	case len(samples) == 0:
		r.failingSince = time.Time{}
		return &metav1.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: tsv1.ReasonNoRecords,
			Message: "the nameserver has no record to look up yet"}, nil
	case slices.ContainsFunc(samples, resolves):
		r.failingSince = time.Time{}
		return new(kube.Condition(conditionType, true, tsv1.ReasonStubServerFound, "the cluster's DNS gives the nameserver's answers")), nil
	case r.failingSince.IsZero():
		r.failingSince = time.Now()
	}
	if time.Since(r.failingSince) < r.fleets.Scale.Of(staleAnswers) {
		return nil, nil
	}
	return new(kube.Condition(conditionType, false, tsv1.ReasonStubServerMissing, fmt.Sprintf(
		"the cluster's DNS does not give the nameserver's answer for %s: make %s the stub server for %s, "+
			"and let network policies pass cluster DNS to it", samples[0], ip, tailnet.DomainOf(samples[0])))), nil
}

// readRecords gives the addresses of each name that the nameserver has.
func (r *reconciler) readRecords(ctx context.Context) (map[string][]string, error) {
	stored := &corev1.ConfigMap{}
	if err := r.client.Get(ctx, r.fleets.Key(wire.RecordsConfigMap), stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var records wire.Records
	_ = json.Unmarshal([]byte(stored.Data[wire.RecordsKey]), &records) // What it cannot read, the nameserver does not serve.
	all := map[string][]string{}
	for _, family := range []map[string][]string{records.IP4, records.IP6} {
		for name, addresses := range family {
			name = strings.TrimSuffix(name, ".")
			all[name] = append(all[name], addresses...)
		}
	}
	return all, nil
}

// sample picks a name under each of the domains that have the most records.
func sample(records map[string][]string) []string {
	byDomain := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		domain := tailnet.DomainOf(name)
		byDomain[domain] = append(byDomain[domain], name)
	}
	domains := slices.Sorted(maps.Keys(byDomain))
	slices.SortStableFunc(domains, func(a, b string) int { return len(byDomain[b]) - len(byDomain[a]) })
	var names []string
	for _, domain := range domains[:min(len(domains), maxDomains)] {
		names = append(names, byDomain[domain][0])
	}
	return names
}

var errUnchecked = errors.New("cluster DNS has not been checked")

// stubReady is the condition as a gauge, which is absent while that is unknown.
func (r *reconciler) stubReady(ctx context.Context) (int, error) {
	configs, err := liveConfigs(ctx, r.client)
	switch {
	case err != nil || len(configs) == 0:
	case meta.IsStatusConditionTrue(configs[0].Status.Conditions, tsv1.ConditionClusterDNSReady):
		return 1, nil
	case meta.IsStatusConditionFalse(configs[0].Status.Conditions, tsv1.ConditionClusterDNSReady):
		return 0, nil
	}
	return 0, errors.Join(err, errUnchecked)
}
