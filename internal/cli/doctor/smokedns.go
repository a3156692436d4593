package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// LookUpEnv gives the app the names to resolve. It answers in its log, which the tailnet cannot read.
	LookUpEnv = "LOOK_UP"
	// lookUpPatience outlasts a denial in the cache of cluster DNS.
	lookUpPatience = 35 * time.Second
	lookUpTimeout  = 5 * time.Second
)

// answer is a line of the app's log.
type answer struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses,omitempty"`
	Error     string   `json:"error,omitempty"`
}

// LookUp asks the Pod's resolver for names until ctx ends, and prints each answer that is new.
func LookUp(ctx context.Context, out io.Writer, names []string) {
	last := map[string]answer{}
	for len(names) > 0 {
		for _, name := range names {
			attempt, cancel := context.WithTimeout(ctx, lookUpTimeout)
			addresses, err := net.DefaultResolver.LookupHost(attempt, name+".")
			cancel()
			now := answer{Name: name, Addresses: slices.Sorted(slices.Values(addresses))}
			if err != nil {
				now.Error = err.Error()
			}
			if before := last[name]; now.Error != before.Error || !slices.Equal(now.Addresses, before.Addresses) {
				last[name] = now
				_ = json.NewEncoder(out).Encode(now) // The doctor then says that it has no answer.
			}
		}
		if wait.Sleep(ctx, smokePoll) != nil {
			return
		}
	}
}

// recordsIn gives the addresses of each name that the nameserver has.
func recordsIn(cm *corev1.ConfigMap) map[string][]string {
	var records wire.Records
	_ = json.Unmarshal([]byte(cm.Data[wire.RecordsKey]), &records) // What it cannot read, the nameserver does not serve.
	all := map[string][]string{}
	for _, family := range []map[string][]string{records.IP4, records.IP6} {
		for name, addresses := range family {
			name = strings.TrimSuffix(name, ".")
			all[name] = append(all[name], addresses...)
		}
	}
	return all
}

// sampleRecords picks a name under each domain, as each has a stub server of its own.
func (d *Doctor) sampleRecords() []string {
	cm := d.configMaps[wire.RecordsConfigMap]
	if cm == nil {
		return nil
	}
	records, byDomain := recordsIn(cm), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if domain := tailnet.DomainOf(name); len(records[name]) > 0 && byDomain[domain] == "" {
			byDomain[domain] = name
		}
	}
	return slices.Sorted(maps.Values(byDomain))
}

// checkDNS compares what the app has resolved with the nameserver's records.
func (s *smoke) checkDNS(ctx context.Context) Finding {
	switch {
	case s.configMaps[wire.RecordsConfigMap] == nil:
		return Finding{} // There is no DNSConfig.
	case len(s.lookUps) == 0:
		return Unchecked.saying("the nameserver has no record to look up: add an egress Service with tailscale.com/tailnet-fqdn")
	}
	for deadline := time.Now().Add(lookUpPatience); ; {
		records := &corev1.ConfigMap{}
		log, err := s.appLog(ctx)
		if err == nil {
			err = s.cluster.Get(ctx, s.ours(wire.RecordsConfigMap), records)
		}
		if err != nil {
			return Unchecked.saying("%v", err)
		}
		finding := judgeAnswers(s.lookUps, recordsIn(records), log)
		if finding.Verdict == OK || time.Now().After(deadline) || wait.Sleep(ctx, smokePoll) != nil {
			return finding
		}
	}
}

func (s *smoke) appLog(ctx context.Context) (string, error) {
	var pods corev1.PodList
	if err := s.cluster.List(ctx, &pods, client.InNamespace(s.Namespace), client.MatchingLabels{smokeLabel: s.name}); err != nil ||
		len(pods.Items) == 0 {
		return "", err
	}
	log, err := s.cluster.Pods.Pods(s.Namespace).GetLogs(pods.Items[0].Name, &corev1.PodLogOptions{Container: appContainer}).DoRaw(ctx)
	if err != nil {
		return "", fmt.Errorf("reading the app's log: %w", err)
	}
	return string(log), nil
}

// judgeAnswers makes a fault under only some domains a warning, as those may have been left out on purpose.
func judgeAnswers(names []string, records map[string][]string, log string) Finding {
	latest := map[string]answer{}
	for line := range strings.Lines(log) {
		var a answer
		if json.Unmarshal([]byte(line), &a) == nil {
			latest[a.Name] = a
		}
	}
	var resolved []string
	var fault Finding
	for _, name := range names {
		got, answered := latest[name]
		switch want := records[name]; {
		case !answered || len(want) == 0:
		case slices.ContainsFunc(got.Addresses, func(address string) bool { return slices.Contains(want, address) }):
			resolved = append(resolved, name)
		default:
			fault = Broken.saying("the nameserver has %s for %s, but a Pod gets %s%s: make the nameserver the stub server for %s, "+
				"and let network policies pass cluster DNS to it (docs/guides/cluster-dns.md)",
				strings.Join(want, ", "), name, strings.Join(got.Addresses, ", "), got.Error, tailnet.DomainOf(name))
		}
	}
	switch {
	case fault.Verdict == Absent && len(resolved) == 0:
		return Unchecked.saying("the app has resolved no record: its image may be older than this program")
	case fault.Verdict == Absent:
		return OK.saying("a Pod resolves %s through the cluster's resolver", someOf(resolved))
	case len(resolved) > 0:
		return fault.softened()
	}
	return fault
}
