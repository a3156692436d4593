package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// staleLease is well past the time after which a standby takes over.
	staleLease = time.Minute
	// renewalWait is how long a leader gets to show that only the clocks disagree.
	renewalWait = 5 * time.Second
)

func (d *Doctor) checkOperator(ctx context.Context) Finding {
	s, deployment := d.snapshot, d.snapshot.Operator
	image := upstream.MainContainer(s.Installed.Pod).Image
	switch {
	case s.Hidden[status.KindDeployment]:
		return Unchecked.saying("you may not list Deployments in namespace %s", s.OperatorNamespace)
	case deployment == nil:
		return Broken.saying("no Deployment runs the operator: install the chart, or check the context and --operator-namespace")
	case upstream.RunsOperator(deployment.Spec.Template.Spec):
		return Broken.saying("this is Tailscale's operator (%s): switch with towline takeover", image)
	case s.Unserved[status.KindExposure], s.Unserved[towlinev1.SourceProxyGroup], s.Unserved[towlinev1.SourceConnector]:
		return Broken.saying("the cluster lacks Towline's CRDs: install the chart with installCRDs, or apply them")
	case deployment.Spec.Replicas != nil && *deployment.Spec.Replicas == 0:
		return Broken.saying(
			"it is scaled to 0, so proxies keep serving but nothing changes: run kubectl -n %s scale deployment/%s --replicas=1",
			s.OperatorNamespace, deployment.Name)
	case deployment.Status.ReadyReplicas == 0:
		return d.whyNotRunning(ctx)
	}
	running := OK.saying("%d of %d replicas ready, with image %s", deployment.Status.ReadyReplicas, deployment.Status.Replicas, image)
	if deployment.Status.ReadyReplicas < deployment.Status.Replicas {
		cause := d.whyNotRunning(ctx)
		running = Warning.saying("%s; %s", running.Text, cause.Text)
	}
	return gravest(running, d.checkLeader(ctx))
}

// whyNotRunning looks for the cause of an operator's Pod that is not ready.
func (d *Doctor) whyNotRunning(ctx context.Context) Finding {
	deployment := d.snapshot.Operator
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if from := volume.Secret; from != nil && (from.Optional == nil || !*from.Optional) &&
			apierrors.IsNotFound(d.cluster.Get(ctx, d.ours(from.SecretName), &corev1.Secret{})) {
			return Broken.saying("its Pod waits for Secret %s, which does not exist: create it, or give the chart the credential", from.SecretName)
		}
	}
	// A setting that could not be read may be the one that seems to be missing.
	if settings := d.snapshot.Settings; settings.Fault != nil && !settings.Partial {
		return Broken.saying("it refuses its settings: %s", strings.ReplaceAll(settings.Fault.Error(), "\n", "; "))
	}
	if rival := d.rival(ctx); rival != nil {
		return Broken.saying(
			"it waits while Tailscale's operator runs in namespace %s: run kubectl -n %[1]s scale deployment/%s --replicas=0",
			rival.Namespace, rival.Name)
	}
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return Broken.saying("the cluster refuses its Pods: %s", c.Message)
		}
	}
	for _, pod := range d.operatorPods() {
		if problem := (state.Replica{Pod: pod}).Problem(); problem != nil {
			return Broken.saying("%s; its log is at %s", problem.Message, d.operatorLog())
		}
	}
	return Waiting.saying("a replica is not ready; if that lasts, see %s", d.operatorLog())
}

// rival is Tailscale's operator, if that runs and the user may see it.
func (d *Doctor) rival(ctx context.Context) *appsv1.Deployment {
	deployments, _ := incluster.Operators(ctx, d.cluster) // A failure lists none.
	for _, deployment := range deployments {
		if upstream.Active(&deployment) {
			return &deployment
		}
	}
	return nil
}

func (d *Doctor) operatorLog() string {
	return fmt.Sprintf("kubectl -n %s logs deployment/%s", d.snapshot.OperatorNamespace, d.snapshot.Settings.Deployment)
}

func (d *Doctor) operatorPods() (pods []*corev1.Pod) {
	if d.snapshot.Operator == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(d.snapshot.Operator.Spec.Selector)
	for _, name := range slices.Sorted(maps.Keys(d.pods)) {
		if pod := d.pods[name]; err == nil && selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// checkLeader finds replicas that are ready but of which none acts.
func (d *Doctor) checkLeader(ctx context.Context) Finding {
	renewed, err := d.leaseRenewed(ctx)
	if err != nil || time.Since(renewed) < staleLease || wait.Sleep(ctx, renewalWait) != nil {
		return Finding{}
	}
	if again, err := d.leaseRenewed(ctx); err == nil && again.Equal(renewed) {
		return Broken.saying("no replica leads, so nothing changes: see %s", d.operatorLog())
	}
	return Finding{}
}

// leaseRenewed gives the zero time if no replica holds the lease.
func (d *Doctor) leaseRenewed(ctx context.Context) (time.Time, error) {
	lease := &coordinationv1.Lease{}
	err := d.cluster.Get(ctx, d.ours(names.Lease), lease)
	if spec := lease.Spec; spec.RenewTime != nil && spec.HolderIdentity != nil && *spec.HolderIdentity != "" {
		return spec.RenewTime.Time, nil
	}
	return time.Time{}, client.IgnoreNotFound(err)
}
