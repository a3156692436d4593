package uninstall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/operator"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// noticeName is the ConfigMap that the chart keeps for after `helm uninstall`.
const noticeName = "proxies-keep-serving-until-towline-uninstall"

// Access is how to reach the operator's own tailnet. Every field is optional.
type Access struct {
	LoginServer string
	// ClientID and ClientSecret are an OAuth client of Tailscale.
	ClientID     string
	ClientSecret tailnet.Secret
	// APIKey is Headscale's.
	APIKey tailnet.Secret
}

func adviceOnAccess(tailnetName string) string {
	fix := "Pass --client-id and --client-secret-file, or for Headscale --api-key-file, and --login-server if this machine reaches it at another URL"
	if tailnetName != "" {
		fix = "Correct that Tailnet or its Secret"
	}
	return fix + "; or pass --abandon-tailnet to leave behind what cannot be removed"
}

func (p *Plan) connect(name string) (*tailnet.Tailnet, error) {
	describe := p.found.furtherTailnet
	if name == "" {
		describe = func(string) (*tsv1.Tailnet, *corev1.Secret, error) { return p.found.ownTailnet(p.Access) }
	}
	resource, secret, err := describe(name)
	if err != nil {
		return nil, err
	}
	account := cmp.Or(variable(p.found.settings, "OPERATOR_SERVICE_ACCOUNT_NAME").Value, operatorName)
	return operator.ConnectTailnet(p.client, client.ObjectKey{Namespace: p.Namespace, Name: account}, resource, secret)
}

func (in *inventory) furtherTailnet(name string) (*tsv1.Tailnet, *corev1.Secret, error) {
	i := slices.IndexFunc(in.tailnets, func(t tsv1.Tailnet) bool { return t.Name == name })
	if i < 0 {
		return nil, nil, errors.New("that Tailnet does not exist")
	}
	resource := &in.tailnets[i]
	secret := in.secret(resource.Spec.Credentials.SecretName)
	if secret == nil {
		return nil, nil, fmt.Errorf("its Secret %s does not exist", resource.Spec.Credentials.SecretName)
	}
	return resource, secret, nil
}

// ownTailnet describes the operator's own tailnet as if it were a further one.
func (in *inventory) ownTailnet(given Access) (*tsv1.Tailnet, *corev1.Secret, error) {
	server, err := in.controlServer()
	resource := &tsv1.Tailnet{Spec: tsv1.TailnetSpec{LoginURL: cmp.Or(given.LoginServer, server)}}
	if err != nil && given.LoginServer == "" {
		return nil, nil, err
	}
	secret := &corev1.Secret{Data: map[string][]byte{"ca.crt": []byte(variable(in.settings, "HEADSCALE_CA").Value)}}
	clientID := variable(in.settings, "CLIENT_ID").Value
	switch stored := in.storedCredential(); {
	case given.APIKey != "":
		secret.Data["api_key"] = []byte(given.APIKey)
	case given.ClientID != "":
		secret.Data["client_id"], secret.Data["client_secret"] = []byte(given.ClientID), []byte(given.ClientSecret)
	case clientID != "" && in.operator != nil:
		secret.Data["client_id"], secret.Data["audience"] = []byte(clientID), []byte(in.audience())
	case stored != nil:
		secret.Name = stored.Name
		maps.Copy(secret.Data, stored.Data)
	default:
		return nil, nil, errors.New("no Secret in the cluster holds its credential")
	}
	return resource, secret, nil
}

// readSettings reads the operator's variables, or else those of them that the
// chart leaves behind. Proxies can write neither, as they can their own configs.
func (in *inventory) readSettings(ctx context.Context) error {
	if in.operator != nil {
		in.settings = in.operator.Spec.Template.Spec.Containers[0].Env
		return nil
	}
	notice := &corev1.ConfigMap{}
	if err := in.client.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: noticeName}, notice); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := json.Unmarshal([]byte(notice.Data["settings"]), &in.settings); err != nil {
		return fmt.Errorf("ConfigMap %s is unreadable; delete it: %w", noticeName, err)
	}
	return nil
}

// controlServer gives the URL of the operator's control plane, where "" is
// Tailscale's. It never guesses, as the credential is sent there.
func (in *inventory) controlServer() (string, error) {
	server := variable(in.settings, "OPERATOR_LOGIN_SERVER")
	if in.settings == nil || server.ValueFrom != nil {
		return "", errors.New("nothing in the cluster tells which control plane the operator used")
	}
	return server.Value, nil
}

// storedCredential is the Secret that the operator mounts, or else one with a name that the chart uses.
func (in *inventory) storedCredential() *corev1.Secret {
	if in.operator == nil {
		return cmp.Or(in.secret("operator-oauth"), in.secret("operator-headscale"))
	}
	for _, volume := range in.operator.Spec.Template.Spec.Volumes {
		if volume.Secret != nil && (volume.Name == "oauth" || volume.Name == "headscale") {
			return in.secret(volume.Secret.SecretName)
		}
	}
	return nil
}

// audience is that of the operator's token for workload identity.
func (in *inventory) audience() string {
	for _, volume := range in.operator.Spec.Template.Spec.Volumes {
		if volume.Name != "identity-token" || volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ServiceAccountToken != nil {
				return source.ServiceAccountToken.Audience
			}
		}
	}
	return ""
}
