package doctor

import (
	"context"
	"errors"
	"fmt"
	pathpkg "path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/operator"
	"github.com/towline-k8s/towline/internal/tailnet"
)

var errOnlyInPod = errors.New("the credential does not come from a Secret, so only the operator's Pod can read it")

// reach prepares a tailnet with the operator's credential for it, and names that
// credential. An error that is a Problem is the installation's fault.
func (d *Doctor) reach(ctx context.Context, name string) (*tailnet.Tailnet, string, error) {
	// The operator's own tailnet is described as a further one would be.
	resource := &tsv1.Tailnet{Spec: tsv1.TailnetSpec{LoginURL: d.settings.LoginServer}}
	var secret *corev1.Secret
	var err error
	if name == "" {
		secret, err = d.ownCredential(ctx)
	} else {
		resource = &tsv1.Tailnet{}
		if err = d.cluster.Get(ctx, d.ours(name), resource); apierrors.IsNotFound(err) {
			err = &towlinev1.Problem{Reason: "TailnetUnavailable", Message: fmt.Sprintf("Tailnet %q does not exist: create it, or name another", name)}
		} else if err == nil {
			secret, err = d.secret(ctx, resource.Spec.Credentials.SecretName)
		}
	}
	if err != nil {
		return nil, "", err
	}
	origin := "the operator's workload identity"
	if secret.Name != "" {
		origin = "Secret " + secret.Name
	}
	net, err := operator.ConnectTailnet(d.cluster, d.ours(d.settings.ServiceAccount), resource, secret)
	return net, origin, err
}

func (d *Doctor) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	switch err := d.cluster.Get(ctx, d.ours(name), secret); {
	case apierrors.IsNotFound(err):
		return nil, &towlinev1.Problem{Reason: tsv1.ReasonInvalidSecret, Message: fmt.Sprintf("Secret %s does not exist: create it with the credential", d.ours(name))}
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not read Secret %s", d.ours(name))
	case err != nil:
		return nil, fmt.Errorf("reading Secret %s: %w", d.ours(name), err)
	}
	return secret, nil
}

// ownCredential gathers what the operator's Pod has mounted, under the keys of a Tailnet's Secret.
func (d *Doctor) ownCredential(ctx context.Context) (*corev1.Secret, error) {
	if d.snapshot.Operator == nil {
		return nil, errors.New("the operator's Deployment says where the credential is, and you may not read it")
	}
	s, gathered := d.settings, &corev1.Secret{Data: map[string][]byte{}}
	files := map[string]string{"client_id": s.ClientIDFile, "client_secret": s.ClientSecretFile}
	if s.Headscale != nil {
		files = map[string]string{"api_key": s.APIKeyFile}
		gathered.Data["ca.crt"] = []byte(s.Headscale.Hosting.CA)
	} else if audience := d.identityAudience(); s.ClientID != "" && audience != "" {
		gathered.Data["client_id"], gathered.Data["audience"] = []byte(s.ClientID), []byte(audience)
		return gathered, nil
	}
	for as, file := range files {
		name, key := d.mountedFrom(file)
		if name == "" {
			return nil, errOnlyInPod
		}
		secret, err := d.secret(ctx, name)
		if err != nil {
			return nil, err
		}
		gathered.Name, gathered.Data[as] = name, secret.Data[key]
	}
	return gathered, nil
}

// mountedFrom gives the Secret and the key behind a file in the operator's container, if there are any.
func (d *Doctor) mountedFrom(file string) (secret, key string) {
	dir, key := pathpkg.Split(file)
	mounts := d.snapshot.OperatorContainer().VolumeMounts
	i := slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return pathpkg.Clean(m.MountPath) == pathpkg.Clean(dir) })
	for _, volume := range d.snapshot.Operator.Spec.Template.Spec.Volumes {
		if i < 0 || volume.Name != mounts[i].Name || volume.Secret == nil {
			continue
		}
		if j := slices.IndexFunc(volume.Secret.Items, func(item corev1.KeyToPath) bool { return item.Path == key }); j >= 0 {
			key = volume.Secret.Items[j].Key
		}
		return volume.Secret.SecretName, key
	}
	return "", ""
}

func (d *Doctor) identityAudience() string {
	for _, volume := range d.snapshot.Operator.Spec.Template.Spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil && token.Audience != "" {
				return token.Audience
			}
		}
	}
	return ""
}
