package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/lab/authority"
)

// takeoverArgs is the command line, with a values file that points Towline at the lab's authority.
func (s *scene) takeoverArgs(flags ...string) []string {
	s.t.Helper()
	args := []string{"takeover", "--details", "--namespace", s.cluster.Namespace, "--timeout", (2 * *patience).String()}
	if !slices.Contains(flags, "--rollback") {
		file := filepath.Join(s.t.TempDir(), "values.yaml")
		check(s.t, os.WriteFile(file, fmt.Appendf(nil,
			`{serviceQuota: 0, operatorConfig: {extraEnv: [{name: TOWLINE_WAIT_SCALE, value: "%v"}, {name: TOWLINE_ACME_DIRECTORY_URL, value: %q}]}}`,
			*waitScale, s.cluster.ACMEDirectory()), 0o600))
		args = append(args, "--values", file)
	}
	return append(args, flags...)
}

// takeover runs the real program, and shows each line of its output to watch,
// which may be nil. The program is killed if that returns false.
func (s *scene) takeover(watch func(line string) bool, flags ...string) (output string, exitCode int) {
	s.t.Helper()
	cmd := s.typed(s.t.Context(), s.takeoverArgs(flags...)...)
	pipe, err := cmd.StdoutPipe()
	check(s.t, err)
	cmd.Stderr = cmd.Stdout
	check(s.t, cmd.Start())
	var plain, timed strings.Builder
	for start, lines := time.Now(), bufio.NewScanner(pipe); lines.Scan(); {
		fmt.Fprintln(&plain, lines.Text())
		fmt.Fprintf(&timed, "%3.0fs %s\n", time.Since(start).Seconds(), lines.Text())
		if watch != nil && !watch(lines.Text()) {
			_ = cmd.Process.Kill()
		}
	}
	_ = cmd.Wait() // The exit code says it all.
	s.t.Logf("towline takeover %s\n%s", strings.Join(flags, " "), &timed)
	return plain.String(), cmd.ProcessState.ExitCode()
}

// takeoverEnds runs the program to its end, which must have the code and print each text.
func (s *scene) takeoverEnds(code int, texts []string, flags ...string) string {
	s.t.Helper()
	output, got := s.takeover(nil, flags...)
	if got != code || !containsAll(output, texts) {
		s.t.Fatalf("the exit code is %d, want %d with %q", got, code, texts)
	}
	return output
}

// killTakeover kills the program when it prints a text.
func (s *scene) killTakeover(text string, flags ...string) {
	s.t.Helper()
	if _, code := s.takeover(func(line string) bool { return !strings.Contains(line, text) }, flags...); code != -1 {
		s.t.Fatalf("it ended with %d before it could be killed at %q", code, text)
	}
}

// belongings lists what a switch must keep: devices, Tailscale Services,
// certificates and their orders, cluster IPs and node ports.
func (s *scene) belongings() map[string]string {
	s.t.Helper()
	all := map[string]string{}
	for _, d := range s.tailnet.Devices() {
		all["device "+d.ID] = fmt.Sprint(d.Name, " ", d.IPv4, " ", d.IPv6, " ", d.Tags)
	}
	for _, service := range s.tailnet.Services() {
		all[service.Name] = fmt.Sprint(service.Addrs, service.Tags, service.Ports, service.Annotations)
	}
	for _, order := range theLab.Authority.Orders(authority.AnyName) {
		if strings.HasSuffix(order.Name, "."+s.tailnet.Domain()) {
			all["orders for "+order.Name] += "+"
		}
	}
	var secrets corev1.SecretList
	var services corev1.ServiceList
	check(s.t, s.cluster.Client.List(s.t.Context(), &secrets, client.InNamespace(s.cluster.Namespace)))
	check(s.t, s.cluster.Client.List(s.t.Context(), &services, client.InNamespace(s.cluster.Namespace)))
	for _, secret := range secrets.Items {
		if hash := wire.CertificateHash(&secret); hash != "" && strings.HasSuffix(secret.Name, s.tailnet.Domain()) {
			all["certificate "+secret.Name] = hash
		}
	}
	for _, service := range services.Items {
		if service.Name == install.APIProxyName {
			continue // Upstream's operator serves the API from its own Pod.
		}
		all["Service "+service.Name] = fmt.Sprint(service.UID, service.Spec.ClusterIPs)
		for _, port := range service.Spec.Ports {
			all["Service "+service.Name] += fmt.Sprint(" ", port.NodePort)
		}
	}
	return all
}

// settledBelongings waits until upstream has stopped ordering certificates. It orders
// one for each request that waited for the first, also if the client has given up.
func (s *scene) settledBelongings() map[string]string {
	s.t.Helper()
	const quiet = 15 * time.Second
	s.eventually(func(context.Context) error {
		for _, order := range theLab.Authority.Orders(authority.AnyName) {
			if strings.HasSuffix(order.Name, "."+s.tailnet.Domain()) && time.Since(order.Time) < quiet {
				return fmt.Errorf("%s was ordered %s ago", order.Name, time.Since(order.Time))
			}
		}
		return nil
	})
	return s.belongings()
}

func (s *scene) checkKept(before map[string]string, after string) {
	s.t.Helper()
	if diff := cmp.Diff(before, s.belongings()); diff != "" {
		s.t.Errorf("changed by %s (-before +after):\n%s", after, diff)
	}
}

// awaitProxies waits until every proxy and nameserver runs an image with the text in its name.
func (s *scene) awaitProxies(image string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.cluster.Client.List(ctx, &pods, client.InNamespace(s.cluster.Namespace)); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				if c.Name != "recorder" && !strings.HasPrefix(c.Image, image) {
					return fmt.Errorf("container %s of Pod %s runs %s", c.Name, pod.Name, c.Image)
				}
			}
		}
		return nil
	})
}

// checkNothingOfOurs fails if an object in the operator's namespace, or a CRD, speaks of Towline.
func (s *scene) checkNothingOfOurs() {
	s.t.Helper()
	const each = `jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.labels} {.metadata.annotations} {.metadata.finalizers}{"\n"}{end}`
	s.eventually(func(context.Context) error {
		listing := s.kubectl("-n", s.cluster.Namespace, "get", "-o", each,
			"pods,statefulsets,deployments,secrets,configmaps,services,serviceaccounts,roles,rolebindings,"+
				"poddisruptionbudgets,leases,crds,clusterroles,ingressclasses")
		for line := range strings.Lines(listing) {
			if strings.Contains(strings.ToLower(line), "towline") {
				return fmt.Errorf("left behind: %s", line)
			}
		}
		return nil
	})
}

// measureGaps puts steady traffic on each path during a switch, and logs the longest time without an answer.
func (s *scene) measureGaps(paths []servedPath, during string, run func()) {
	s.t.Helper()
	loads := map[string]*traffic{}
	for _, path := range paths {
		loads[path.name] = s.startProbes(250*time.Millisecond, path.probe)
	}
	run()
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		s.awaitMore(loads[name], 4)
	}
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		result := loads[name].end()
		s.t.Logf("%s, %-19s longest gap %4.1f s, %d of %d requests failed",
			during, name+":", result.longestGap.Seconds(), len(result.broken), len(result.broken)+result.served)
	}
}
