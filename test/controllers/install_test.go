package controllers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/charts"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/wait"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
)

const operatorAccount = "system:serviceaccount:" + lab.Namespace + ":operator"

// install creates the chart's objects, and gives the settings that the operator's Pod would read.
func (w *world) install(ctx context.Context) (none settings.Settings, err error) {
	restricted := metav1.ObjectMeta{Name: lab.Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	if err := w.api.Client.Create(ctx, &corev1.Namespace{ObjectMeta: restricted}); err != nil {
		return none, err
	}
	if err := w.api.RestrictLikeOpenShift(ctx, lab.Namespace); err != nil {
		return none, err
	}
	values := fmt.Sprintf("{installCRDs: false, serviceQuota: 0, loginServer: %q, oauth: {clientId: %q, clientSecret: %q}, %s}",
		w.tailnet.URL(), w.credential.ClientID, w.credential.Secret, singleSignOn)
	objects, err := renderChart(ctx, filepath.Join(w.dir, charts.Dir), values)
	if err != nil {
		return none, err
	}
	for _, obj := range objects {
		if err := w.api.Client.Create(ctx, obj); err != nil {
			return none, err
		}
	}

	deployment := &appsv1.Deployment{}
	if err := w.api.Client.Get(ctx, client.ObjectKey{Namespace: lab.Namespace, Name: "operator"}, deployment); err != nil {
		return none, err
	}
	if err := reportOperatorRunning(ctx, w.api.Client, deployment); err != nil {
		return none, err
	}
	env := map[string]string{wait.Env: "0.1"}
	for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	for variable, content := range map[string]string{"CLIENT_ID_FILE": w.credential.ClientID, "CLIENT_SECRET_FILE": w.credential.Secret} {
		env[variable] = filepath.Join(w.dir, variable)
		if err := os.WriteFile(env[variable], []byte(content), 0o600); err != nil {
			return none, err
		}
	}
	return settings.Read(func(name string) string { return env[name] })
}

// reportOperatorRunning writes the status and the lease by which the commands tell that an operator runs.
func reportOperatorRunning(ctx context.Context, c client.Client, deployment *appsv1.Deployment) error {
	deployment.Status = appsv1.DeploymentStatus{Replicas: 1, ReadyReplicas: 1}
	outlastsTheTests := metav1.NewMicroTime(time.Now().AddDate(1, 0, 0))
	return errors.Join(c.Status().Update(ctx, deployment), c.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: names.Lease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("operator"), RenewTime: &outlastsTheTests},
	}))
}

func renderChart(ctx context.Context, chart, values string) (objects []*unstructured.Unstructured, err error) {
	helm, err := programs.Helm.Path(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, helm, "template", "towline", chart, "--namespace", lab.Namespace, "--values", "-")
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+os.DevNull), strings.NewReader(values), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w", err)
	}
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(out)); ; {
		obj := &unstructured.Unstructured{}
		if err := documents.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if obj.Object != nil {
			objects = append(objects, obj)
		}
	}
}

// awaitRights waits until the API server's authorizer has seen the chart's Role and ClusterRole.
func awaitRights(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) error {
	c, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	return lab.Wait(ctx, *patience, func(ctx context.Context) error {
		return errors.Join(c.List(ctx, &tsv1.ProxyGroupList{}), c.List(ctx, &towlinev1.ExposureList{}, client.InNamespace(lab.Namespace)))
	})
}
