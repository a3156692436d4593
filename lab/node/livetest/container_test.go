package livetest

import (
	"strings"
	"testing"
)

func TestRestrictedContainer(t *testing.T) {
	s := newSpace(t, pod("app", `
  securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 2000, sysctls: [
    {name: net.ipv4.ip_unprivileged_port_start, value: "0"}, {name: net.ipv4.ping_group_range, value: "0 2147483647"}]},
  volumes: [{name: scratch, emptyDir: {}}],
  initContainers: [{name: init, image: shell, args: [-c, "id -u > /scratch/init; grep CapEff /proc/self/status"], volumeMounts: [{name: scratch, mountPath: /scratch}]}],
  `+appContainer+`, args: ["-http=$(PORT)"],
    env: [{name: PORT, value: "80"}, {name: IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}],
    volumeMounts: [{name: scratch, mountPath: /var/lib/scratch}],
    securityContext: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}]`))
	ips := s.await("app", "Running", ready).Status.PodIPs

	s.must(holds(s.logs("app"), "CapEff:\t0000000000000000"))
	s.must(holds(s.shell("app", `env; echo "init=$(cat /var/lib/scratch/init)"; echo "host=$(uname -n)"; cat /proc/1/status "$SSL_CERT_FILE"
		cat /var/run/secrets/kubernetes.io/serviceaccount/namespace; touch /tmp/file 2>&1; true`),
		"IPS="+ips[0].IP+","+ips[1].IP, "EXTRA=everywhere", "KUBERNETES_SERVICE_PORT=443", "init=1000", "host=app",
		"CapEff:\t0000000000000000", "trusted"+s.name, "Read-only file system"))
	s.awaitReachable("app", "http://localhost:80")
}

func TestCapabilities(t *testing.T) {
	run := func(name, security, script string) string {
		return pod(name, `restartPolicy: Never, containers: [{name: c, image: shell, args: [-c, "`+script+`"], securityContext: {`+security+`}}]`)
	}
	const nft, sysctl = "nft add table inet test", "echo 1 > /proc/sys/net/ipv4/ip_forward"
	s := newSpace(t, run("admin", "capabilities: {drop: [ALL], add: [NET_ADMIN]}", nft)+
		run("plain", "", nft)+
		run("user", "runAsUser: 1000, capabilities: {add: [NET_ADMIN]}", nft)+
		run("privileged", "privileged: true", sysctl)+
		run("unprivileged", "capabilities: {add: [NET_ADMIN]}", sysctl))
	s.await("admin", "Succeeded")
	s.await("privileged", "Succeeded")
	for name, complaint := range map[string]string{"plain": "not permitted", "user": "not permitted", "unprivileged": "Read-only"} {
		s.await(name, "Failed")
		s.must(holds(s.logs(name), complaint))
	}
}

func TestTUNDevice(t *testing.T) {
	s := newSpace(t, pod("tun", `restartPolicy: Never, volumes: [{name: tun, hostPath: {path: /dev/net/tun}}],
  containers: [{name: c, image: shell, command: [ip, tuntap, add, mode, tun], volumeMounts: [{name: tun, mountPath: /dev/net/tun}],
    securityContext: {capabilities: {drop: [ALL], add: [NET_ADMIN]}}}]`))
	s.await("tun", "Succeeded")
}

func TestRefusals(t *testing.T) {
	s := newSpace(t, pod("image", `containers: [{name: c, image: unknown}]`)+
		pod("root", `securityContext: {runAsNonRoot: true}, containers: [{name: c, image: shell}]`)+
		pod("sysctl", `securityContext: {sysctls: [{name: net.ipv4.ip_forward, value: "1"}]}, containers: [{name: c, image: shell}]`))
	s.await("image", "Pending", "ErrImagePull")
	s.await("root", "Pending", "CreateContainerConfigError", "runAsNonRoot")
	s.await("sysctl", "Failed", "SysctlForbidden")
	s.kubectl("delete", "pods", "--all", "--timeout=20s")
}

func TestVolumes(t *testing.T) {
	s := newSpace(t, pod("app", `volumes: [{name: secret, secret: {secretName: late}},
    {name: token, projected: {sources: [{serviceAccountToken: {path: token, audience: tailnet}}, {configMap: {name: absent, optional: true}}]}}],
  `+appContainer+`, volumeMounts: [{name: secret, mountPath: /etc/secret}, {name: token, mountPath: /token}]}]`))
	s.await("app", "Pending", "Secret late")
	for _, value := range []string{"first", "second"} {
		s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {key: ` + value + `}}`)
		s.await("app", ready, "restarts=0")
		s.eventually(func() error { return holds(s.shell("app", "cat /etc/secret/key"), value) })
	}
	claims := s.shell("app", `cut -d. -f2 /token/token | tr _- /+ | base64 -d 2>&1; true`)
	if !strings.Contains(claims, `"aud":["tailnet"]`) {
		t.Errorf("the token's claims lack the audience: %s", claims)
	}
}
