package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The users that stand outside RBAC. They differ only in what the audit log calls them.
const (
	// AdminUser is the test itself, with its kubectl and Helm.
	AdminUser             = "lab:admin"
	agentUser             = "lab:node-agent"
	controllerManagerUser = "system:kube-controller-manager"
	schedulerUser         = "system:kube-scheduler"
	kubeProxyUser         = "system:kube-proxy"
)

// Files in the state directory.
const (
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	signingKeyFile  = "service-account.key"
	tokenFile       = "tokens.csv"
	auditPolicyFile = "audit-policy.yaml"
)

type credentials struct {
	// chain is the API server's certificate, followed by that of its issuer.
	chain  []byte
	tokens map[string]string
}

func (c *Cluster) writeCredentials() error {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1), c.Network.apiServer().Addr().AsSlice(), c.Network.apiService().Addr().AsSlice()}
	names := []string{"kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
	chain, servingKey, err := cert.GenerateSelfSignedCertKey("kubernetes", addresses, names)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.credentials = credentials{chain: chain, tokens: map[string]string{}}
	var tokens []byte
	for _, user := range []string{AdminUser, agentUser, controllerManagerUser, schedulerUser, kubeProxyUser} {
		c.credentials.tokens[user] = rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", c.credentials.tokens[user], user)
	}
	return errors.Join(
		os.WriteFile(c.statePath(servingCertFile), chain, 0o600),
		os.WriteFile(c.statePath(servingKeyFile), servingKey, 0o600),
		os.WriteFile(c.statePath(signingKeyFile), signingKey, 0o600),
		os.WriteFile(c.statePath(tokenFile), tokens, 0o600),
	)
}

func (c *Cluster) restConfig(user string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.Network.apiServer().String(),
		BearerToken:     c.credentials.tokens[user],
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.chain},
		QPS:             -1,
	}
}

func (c *Cluster) newClient(scheme *runtime.Scheme) (err error) {
	c.RESTConfig = c.restConfig(AdminUser)
	if c.Kubeconfig, err = c.writeKubeconfig(AdminUser, c.RESTConfig.Host); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.RESTConfig, client.Options{Scheme: scheme})
	return err
}

// writeKubeconfig returns the path of a new kubeconfig file for user.
func (c *Cluster) writeKubeconfig(user, server string) (string, error) {
	path := c.statePath(user + ".kubeconfig")
	// The list separator would split the path when it stands in KUBECONFIG.
	path = strings.ReplaceAll(path, ":", "-")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: server, CertificateAuthorityData: c.credentials.chain}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: {Token: c.credentials.tokens[user]}},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	}, path)
}
