package podspec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Hostname returns the Pod's short host name.
func Hostname(pod *corev1.Pod) string {
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), 63)], "-.")
}

// Hosts returns the Pod's /etc/hosts.
func Hosts(pod *corev1.Pod, addrs []netip.Addr, domain string) string {
	names := Hostname(pod)
	if pod.Spec.Subdomain != "" {
		names = fmt.Sprintf("%s.%s.%s.svc.%s %[1]s", names, pod.Spec.Subdomain, pod.Namespace, domain)
	}
	lines := []string{"127.0.0.1 localhost", "::1 localhost ip6-localhost ip6-loopback"}
	for _, addr := range addrs {
		lines = append(lines, addr.String()+" "+names)
	}
	for _, alias := range pod.Spec.HostAliases {
		lines = append(lines, alias.IP+" "+strings.Join(alias.Hostnames, " "))
	}
	return strings.Join(lines, "\n") + "\n"
}

// ResolvConf returns the Pod's /etc/resolv.conf. The lab's Nodes have no nameserver of their own,
// so the policy Default gets the cluster's, without the search list.
func ResolvConf(pod *corev1.Pod, server netip.Addr, domain string) string {
	var servers, searches, options []string
	if pod.Spec.DNSPolicy != corev1.DNSNone {
		servers = []string{server.String()}
	}
	if pod.Spec.DNSPolicy != corev1.DNSNone && pod.Spec.DNSPolicy != corev1.DNSDefault {
		searches = []string{pod.Namespace + ".svc." + domain, "svc." + domain, domain}
		options = []string{"ndots:5"}
	}
	if extra := pod.Spec.DNSConfig; extra != nil {
		servers = append(servers, extra.Nameservers...)
		searches = append(searches, extra.Searches...)
		for _, option := range extra.Options {
			options = slices.DeleteFunc(options, func(o string) bool { return strings.HasPrefix(o, option.Name+":") })
			text := option.Name
			if option.Value != nil {
				text += ":" + *option.Value
			}
			options = append(options, text)
		}
	}
	var conf strings.Builder
	for _, server := range servers {
		conf.WriteString("nameserver " + server + "\n")
	}
	if len(searches) > 0 {
		conf.WriteString("search " + strings.Join(searches, " ") + "\n")
	}
	if len(options) > 0 {
		conf.WriteString("options " + strings.Join(options, " ") + "\n")
	}
	return conf.String()
}
