package adopt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
	"github.com/towline-k8s/towline/internal/wait"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,resourceNames=operator,verbs=list

// ReasonUpstreamRunning is the reason of the event that the Guard records.
const ReasonUpstreamRunning = "TailscaleOperatorRunning"

const (
	// awaitInterval is short because nothing is looked after between the two operators.
	awaitInterval = time.Second
	watchInterval = 10 * time.Second
)

// Guard keeps Towline from acting while Tailscale's operator runs. That takes
// no lease, and acts on the same objects from whatever namespace it is in.
type Guard struct {
	// Client must not have a cache.
	Client    client.Client
	Namespace string
	// Deployment names ours.
	Deployment string
	// UpstreamSecret holds the device of Tailscale's operator.
	UpstreamSecret string
	Scale          wait.Scale
	// ProbeAddress is where Await answers the Pod's probes.
	ProbeAddress string
}

// rival is a running operator of Tailscale's.
type rival struct {
	message string
	// outgoing is true for a Pod that our own Deployment is replacing.
	outgoing bool
}

// find gives nil if there is none.
func (g *Guard) find(ctx context.Context) (*rival, error) {
	// Beyond its namespace the operator may read only Deployments of this name, and with RBAC of the user's own none.
	deployments, err := incluster.Operators(ctx, g.Client, client.MatchingFields{"metadata.name": upstream.Operator})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	here, err := incluster.Operators(ctx, g.Client, client.InNamespace(g.Namespace))
	if err != nil {
		return nil, err
	}
	for _, d := range append(deployments, here...) {
		if upstream.Active(&d) {
			return &rival{message: fmt.Sprintf("Tailscale's operator runs as Deployment %[1]s/%[2]s, so Towline does nothing. "+
				"It begins by itself once that is stopped: kubectl -n %[1]s scale deployment %[2]s --replicas=0", d.Namespace, d.Name)}, nil
		}
	}
	pods, err := incluster.OperatorPods(ctx, g.Client, g.Namespace)
	for _, pod := range pods {
		if upstream.RunsOperator(pod.Spec) {
			owner := metav1.GetControllerOf(&pod)
			return &rival{
				message: fmt.Sprintf(
					"Tailscale's operator runs in Pod %s/%s, so Towline does nothing. It begins by itself once that Pod is gone", pod.Namespace, pod.Name),
				outgoing: owner != nil && strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]) == g.Deployment,
			}, nil
		}
	}
	return nil, err
}

// Await returns once Tailscale's operator is gone. Until then it says so in the
// log, in an event and in the answer to the readiness probe.
func (g *Guard) Await(ctx context.Context) error {
	found, err := g.find(ctx)
	if err != nil {
		return fmt.Errorf("looking for Tailscale's operator: %w", err)
	}
	if found == nil {
		return nil
	}
	var current atomic.Pointer[rival]
	current.Store(found)
	probes := &http.Server{Addr: g.ProbeAddress, ReadHeaderTimeout: time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// A rolling update stops the old Pod only after this one is ready.
			if now := current.Load(); r.URL.Path == "/readyz" && !now.outgoing {
				http.Error(w, now.message, http.StatusServiceUnavailable)
			}
		})}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := probes.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.FromContext(ctx).Error(err, "cannot answer probes")
		}
	}()
	defer func() { _ = probes.Close(); <-stopped }()

	var told rival
	var toldAt time.Time
	for found != nil {
		_, failure := g.stopAPIProxy(ctx)
		if current.Store(found); *found != told || time.Since(toldAt) > kube.Reminder {
			told, toldAt = *found, time.Now()
			g.tell(ctx, found.message)
			logYieldFailure(ctx, failure)
		}
		if err := wait.Sleep(ctx, awaitInterval); err != nil {
			return err
		}
		if next, err := g.find(ctx); err == nil {
			found = next
		}
	}
	log.FromContext(ctx).Info("Tailscale's operator is gone")
	return nil
}

// tell puts the event on our Deployment.
func (g *Guard) tell(ctx context.Context, message string) {
	log.FromContext(ctx).Error(nil, message)
	own := &appsv1.Deployment{}
	_ = g.Client.Get(ctx, g.key(g.Deployment), own) // Its UID only helps kubectl describe.
	err := g.Client.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, GenerateName: g.Deployment + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment",
			Namespace: g.Namespace, Name: g.Deployment, UID: own.UID},
		Type: corev1.EventTypeWarning, Reason: ReasonUpstreamRunning, Message: message,
		Source:         corev1.EventSource{Component: names.EventSource},
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	})
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot record an event")
	}
}

// Start ends the operator if Tailscale's comes back. After its restart it waits
// again, and then adopts what the other has made meanwhile.
func (g *Guard) Start(ctx context.Context) error {
	for wait.Sleep(ctx, g.Scale.Of(watchInterval)) == nil {
		if found, err := g.find(ctx); err == nil && found != nil {
			return errors.New(found.message)
		}
	}
	return nil
}

// NeedLeaderElection is false, as a standby must not take the lead either.
func (*Guard) NeedLeaderElection() bool { return false }
