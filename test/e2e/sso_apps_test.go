package e2e_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
)

// Pods see the machine's /usr, and so Debian's Apache.
const (
	apacheProgram = "/usr/sbin/apache2"
	apacheModules = "/usr/lib/apache2/modules"
)

func needSignOnPrograms(t *testing.T) {
	t.Helper()
	for _, program := range []string{"chromium", apacheProgram} {
		_, missing := exec.LookPath(program)
		if _, err := os.Stat(apacheModules + "/mod_auth_openidc.so"); err != nil || missing != nil {
			t.Fatal("install the browser and the app with: sudo apt-get install chromium apache2-bin libapache2-mod-auth-openidc")
		}
	}
	check(t, programs.Prepare(t.Context(), programs.OAuth2Proxy))
}

const apacheConfig = `
ServerName apache
Listen 8080
PidFile /tmp/pid
DefaultRuntimeDir /tmp
ErrorLog "|/bin/cat"
LoadModule mpm_event_module %[1]s/mod_mpm_event.so
LoadModule authn_core_module %[1]s/mod_authn_core.so
LoadModule authz_core_module %[1]s/mod_authz_core.so
LoadModule authz_user_module %[1]s/mod_authz_user.so
LoadModule include_module %[1]s/mod_include.so
LoadModule auth_openidc_module %[1]s/mod_auth_openidc.so
DocumentRoot /site
OIDCProviderMetadataURL ${ISSUER}/.well-known/openid-configuration
OIDCClientID ${CLIENT_ID}
OIDCClientSecret ${CLIENT_SECRET}
OIDCCABundlePath %[2]s
OIDCRedirectURI %[3]s
OIDCCryptoPassphrase only-for-this-test
OIDCXForwardedHeaders X-Forwarded-Proto X-Forwarded-Host
OIDCPKCEMethod S256
OIDCRemoteUserClaim preferred_username
OIDCHTTPTimeoutShort 60
<Location />
  AuthType openid-connect
  Require claim groups:staff
  Options +Includes +FollowSymLinks
  ForceType text/html
  SetOutputFilter INCLUDES
</Location>
`

const apachePage = `user=<!--#echo var="REMOTE_USER" --> groups=<!--#echo var="OIDC_CLAIM_groups" --> ` +
	`team=<!--#echo var="OIDC_CLAIM_team" --> sub=<!--#echo var="OIDC_CLAIM_sub" -->`

// relyingPod runs the image of an app's name, with the settings from its OIDCClient's Secret.
func relyingPod(name string, args ...string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  volumes: [{name: oidc, secret: {secretName: %[1]s-oidc}}, {name: site, configMap: {name: site}}]
  containers:
    - name: app
      image: %[1]s
      args: ["%[2]s"]
      env:
        - {name: ISSUER, valueFrom: {secretKeyRef: {name: %[1]s-oidc, key: issuer}}}
        - {name: CLIENT_ID, valueFrom: {secretKeyRef: {name: %[1]s-oidc, key: client-id}}}
        - {name: CLIENT_SECRET, valueFrom: {secretKeyRef: {name: %[1]s-oidc, key: client-secret}}}
      volumeMounts: [{name: oidc, mountPath: /oidc}, {name: site, mountPath: /site}]
      readinessProbe: {periodSeconds: 1, tcpSocket: {port: 8080}}`, name, strings.Join(args, `", "`))
}

// startApps runs Apache with mod_auth_openidc as "apache", and oauth2-proxy as "gate".
func (s signOn) startApps(secret *corev1.Secret) {
	gate, err := programs.OAuth2Proxy.Path(s.t.Context())
	check(s.t, err)
	s.cluster.Agent.SetImage("apache", node.Image{Program: apacheProgram, User: 65532})
	s.cluster.Agent.SetImage("gate", node.Image{Program: gate, User: 65532})
	roots, gateArgs := "${SSL_CERT_FILE}", []string{
		"--provider=oidc", "--oidc-issuer-url=$(ISSUER)", "--client-id=$(CLIENT_ID)", "--client-secret=$(CLIENT_SECRET)",
		"--redirect-url=" + s.at("gate", "/oauth2/callback"), "--code-challenge-method=S256", "--insecure-oidc-skip-nonce=false",
		"--email-domain=*", "--cookie-secret=" + strings.Repeat("t", 32), "--http-address=:8080", "--upstream=static://200",
	}
	if secret.Data["ca.crt"] != nil {
		roots, gateArgs = "/oidc/ca.crt", append(gateArgs, "--provider-ca-file=/oidc/ca.crt")
	}
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {httpd.conf: %q, index.html: %q}}",
		fmt.Sprintf(apacheConfig, apacheModules, roots, s.at("apache", "/callback")), apachePage),
		relyingPod("apache", "-DFOREGROUND", "-d", "/tmp", "-f", "/site/httpd.conf"), relyingPod("gate", gateArgs...))
}

// browser is Chromium. It has no way to be given a CA, so it is given the keys of certificates that the laptop has verified.
type browser struct {
	t       *testing.T
	trusted []string
}

// browser waits until the hosts answer both users.
func (s signOn) browser(hostnames ...string) browser {
	b := browser{t: s.t}
	for _, hostname := range hostnames {
		s.eventually(func(ctx context.Context) error {
			conn, err := s.other.DialContext(ctx, "tcp", hostname+"."+s.domain+":443")
			if err != nil {
				return err
			}
			_ = conn.Close()
			answer, body, err := s.send(ctx, http.MethodGet, s.at(hostname, "/index.html"), nil) //nolint:bodyclose // send closes it.
			if err != nil {
				return err
			}
			if answer.StatusCode >= http.StatusInternalServerError {
				return fmt.Errorf("%s answers %s: %s", hostname, answer.Status, body)
			}
			key := sha256.Sum256(answer.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
			b.trusted = append(b.trusted, base64.StdEncoding.EncodeToString(key[:]))
			return nil
		})
	}
	return b
}

// open follows a link in a new profile, and gives the page at which it ends.
func (b browser) open(on *lab.Client, url string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), *patience)
	defer cancel()
	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + b.t.TempDir(),
		"--ignore-certificate-errors-spki-list=" + strings.Join(b.trusted, ","), "--dump-dom", url}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	page, err := on.Run(ctx, "chromium", args...)
	check(b.t, err)
	return page
}
