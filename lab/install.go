package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// Install is InstallNoWait, and then waits until the operator is ready.
func (c *Cluster) Install(ctx context.Context, values ...string) error {
	if err := c.InstallNoWait(ctx, values...); err != nil {
		return err
	}
	return c.AwaitOperator(ctx)
}

// AwaitOperator waits until the Deployment "operator" has rolled out.
func (c *Cluster) AwaitOperator(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.watchForCrashes(ctx, cancel)
	_, err := c.Kubectl(ctx, "rollout", "status", "--namespace="+c.Namespace, "--timeout=2m", "deployment/operator")
	return cmp.Or(context.Cause(ctx), err)
}

// watchForCrashes gives up, with its log, on an operator that keeps exiting.
func (c *Cluster) watchForCrashes(ctx context.Context, giveUp context.CancelCauseFunc) {
	const maxRestarts = 3
	_ = Wait(ctx, Patience, func(ctx context.Context) error {
		var pods corev1.PodList
		if err := c.Client.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels{"app": "operator"}); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			for _, status := range pod.Status.ContainerStatuses {
				if status.RestartCount >= maxRestarts && !status.Ready {
					logs, _ := c.Kubectl(ctx, "logs", "--namespace="+pod.Namespace, pod.Name)
					giveUp(fmt.Errorf("the operator keeps exiting:\n%s", logs))
					return nil
				}
			}
		}
		return errors.New("no crash so far")
	})
}

// InstallNoWait runs `helm upgrade --install` on the checkout's chart. Each of values is the YAML
// of a values file, laid over the lab's own, which point the operator at the tailnet and the
// authorities. Entries of operatorConfig.extraEnv add to the lab's, or replace those of their name.
func (c *Cluster) InstallNoWait(ctx context.Context, values ...string) error {
	root, err := programs.Checkout()
	if err != nil {
		return err
	}
	documents, err := c.valueDocuments(values)
	if err != nil {
		return err
	}
	return c.InstallRelease(ctx, Release{
		Name: c.opts.Release, Chart: cmp.Or(c.opts.Chart, filepath.Join(root, "charts", "towline")),
		PodSecurity: c.opts.PodSecurity, Values: documents,
	})
}

// Release is an operator's chart, to be installed in the cluster's Namespace.
type Release struct {
	// Chart is a directory or an archive.
	Name, Chart string
	// PodSecurity is the level that the namespace is to enforce.
	PodSecurity string
	// Values are the YAML of values files. They are laid over the tailnet's URL and the Credential.
	Values []string
}

// InstallRelease makes the namespace and runs `helm upgrade --install`.
func (c *Cluster) InstallRelease(ctx context.Context, release Release) error {
	namespace := corev1apply.Namespace(c.Namespace).WithLabels(map[string]string{"pod-security.kubernetes.io/enforce": release.PodSecurity})
	if err := c.Client.Apply(ctx, namespace, client.FieldOwner("lab"), client.ForceOwnership); err != nil {
		return fmt.Errorf("make the operator's namespace: %w", err)
	}
	dir, err := os.MkdirTemp(sandbox.StateDir, "values-")
	if err != nil {
		return err
	}
	login := fmt.Sprintf("{loginServer: %q, oauth: {clientId: %q, clientSecret: %q}}",
		c.LoginServer(c.opts.Tailnet), c.Credential.ClientID, c.Credential.Secret)
	args := []string{"upgrade", "--install", "--disable-openapi-validation", "--namespace=" + c.Namespace, release.Name, release.Chart}
	for i, document := range append([]string{login}, release.Values...) {
		path := filepath.Join(dir, fmt.Sprintf("%d.yaml", i))
		if err := os.WriteFile(path, []byte(document), 0o600); err != nil {
			return err
		}
		args = append(args, "--values="+path)
	}
	_, err = c.Helm(ctx, args...)
	return err
}

// ACMEDirectory is the URL at which this cluster's Pods reach the trusted authority.
func (c *Cluster) ACMEDirectory() string { return c.reachable(c.lab.Authority.DirectoryURLs()) }

// envValues is the one list among the values that the lab merges, as Helm would replace it whole.
type envValues struct {
	OperatorConfig struct {
		ExtraEnv []corev1.EnvVar `json:"extraEnv"`
	} `json:"operatorConfig"`
}

// valueDocuments returns the values files in the order in which Helm lays them over each other.
func (c *Cluster) valueDocuments(values []string) ([]string, error) {
	env := []corev1.EnvVar{
		{Name: "TOWLINE_WAIT_SCALE", Value: strconv.FormatFloat(c.lab.waitScale, 'f', -1, 64)},
		{Name: "OPERATOR_SERVICE_QUOTA", Value: "0"}, // The lab's tailnets have none.
		{Name: "TOWLINE_ACME_DIRECTORY_URL", Value: c.ACMEDirectory()},
		{Name: "TOWLINE_ACME_STAGING_DIRECTORY_URL", Value: c.reachable(c.lab.Staging.DirectoryURLs())},
	}
	for _, document := range values {
		var given envValues
		if err := yaml.Unmarshal([]byte(document), &given); err != nil {
			return nil, fmt.Errorf("read the Helm values: %w", err)
		}
		for _, variable := range given.OperatorConfig.ExtraEnv {
			env = slices.DeleteFunc(env, func(v corev1.EnvVar) bool { return v.Name == variable.Name })
			env = append(env, variable)
		}
	}
	var merged envValues
	merged.OperatorConfig.ExtraEnv = env
	last, err := yaml.Marshal(merged)
	return slices.Concat(c.opts.Values, values, []string{string(last)}), err
}
