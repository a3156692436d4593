package uninstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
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
	fix := "Pass --client-id and --client-secret-file, or for Headscale --api-key-file, " +
		"and --login-server if this machine reaches it at another URL"
	if tailnetName != "" {
		fix = "Correct that Tailnet or its Secret"
	}
	return fix + "; or pass --abandon-tailnet to leave behind what cannot be removed"
}

// access is the install's own, with what the user has given in its place.
func (in *inventory) access(ctx context.Context, name string, given Access) (access installed.Access, err error) {
	if name != "" {
		return in.installed.Access(ctx, name)
	}
	// Where the settings went with the namespace, an OAuth client stands for Tailscale's own control plane.
	server := &access.Tailnet.Spec.LoginURL
	if *server = given.LoginServer; *server == "" && (!in.orphaned || given.ClientID == "") {
		if *server, err = in.installed.LoginServer(ctx); err != nil {
			return access, err
		}
	}
	if err := in.checkKind(ctx, given); err != nil {
		return access, err
	}
	switch {
	case given.APIKey != "":
		access.Secret, err = in.headscaleAccess(ctx, []byte(given.APIKey))
	case given.ClientID != "":
		access.Secret.Data = map[string][]byte{"client_id": []byte(given.ClientID), "client_secret": []byte(given.ClientSecret)}
	case in.operator != nil:
		access.Secret, err = in.installed.Credential(ctx)
	default:
		access.Secret, err = in.leftCredential(ctx)
	}
	return access, err
}

// checkKind keeps a credential for one kind of control plane from being sent to the other.
func (in *inventory) checkKind(ctx context.Context, given Access) error {
	if len(in.installed.Pod.Containers) == 0 {
		if given.APIKey == "" && given.ClientID == "" && in.headscaleKey() != nil {
			return errors.New("nothing tells whether the install used Headscale or Tailscale, and so which of them a stored credential is for")
		}
		return nil
	}
	if given.LoginServer != "" {
		return nil // The user's word stands.
	}
	switch plane, err := in.installed.Variable(ctx, "OPERATOR_CONTROL_PLANE"); {
	case err != nil:
		return fmt.Errorf("finding the install's control plane: %w", err)
	case plane == "headscale" && given.ClientID != "":
		return errors.New("the install uses Headscale, to which no OAuth client is sent: pass --api-key-file")
	case plane != "headscale" && given.APIKey != "":
		return errors.New("the install uses Tailscale, to which no Headscale key is sent: pass --client-id and --client-secret-file")
	}
	return nil
}

func (in *inventory) headscaleAccess(ctx context.Context, key []byte) (corev1.Secret, error) {
	authority, err := in.installed.Variable(ctx, "HEADSCALE_CA")
	return corev1.Secret{Data: map[string][]byte{"api_key": key, "ca.crt": []byte(authority)}}, err
}

func (in *inventory) headscaleKey() *corev1.Secret { return in.secret(in.name + "-headscale") }

// leftCredential is the Secret that the chart would mount. It never takes the
// other control plane's, which would then be sent to this one.
func (in *inventory) leftCredential(ctx context.Context) (corev1.Secret, error) {
	plane, err := in.installed.Variable(ctx, "OPERATOR_CONTROL_PLANE")
	switch oauth, key := in.secret(names.OAuthSecret(in.name)), in.headscaleKey(); {
	case err != nil:
		return corev1.Secret{}, err
	case plane == "headscale" && key != nil:
		return in.headscaleAccess(ctx, key.Data["api_key"])
	case plane != "headscale" && oauth != nil:
		return *oauth, nil
	}
	return corev1.Secret{}, errors.New("no Secret in the cluster holds its credential")
}

// readSettings reads the operator's variables, or else those of them that the
// chart leaves behind. Proxies can write neither, as they can their own configs.
func (in *inventory) readSettings(ctx context.Context) (err error) {
	if in.installed = installed.From(in.client, in.namespace, in.operator); in.operator == nil {
		if in.installed.Pod.Containers, err = in.readNotice(ctx); err != nil {
			return err
		}
	}
	// No fault may stop a removal. Without the tag only recorded devices are
	// removed, and without the Secret's name the default one is tried.
	read := in.installed.Settings(ctx)
	in.name, in.ownerTag, in.deviceSecret = read.Deployment, read.Fleets.OwnerTag, read.UpstreamSecret
	return nil
}

func (in *inventory) readNotice(ctx context.Context) ([]corev1.Container, error) {
	notice := &corev1.ConfigMap{}
	if err := in.client.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: noticeName}, notice); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var container corev1.Container
	if err := json.Unmarshal([]byte(notice.Data["settings"]), &container.Env); err != nil {
		return nil, fmt.Errorf("ConfigMap %s is unreadable; delete it: %w", noticeName, err)
	}
	return []corev1.Container{container}, nil
}
