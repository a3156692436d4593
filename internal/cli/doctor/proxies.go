package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
)

const (
	// podTimeout bounds a question to a proxy, and outlasts the proxy's own wait for a backend.
	podTimeout = 12 * time.Second
	// maxQuestions bounds those that are open at once.
	maxQuestions = 16
)

// proxies asks the proxies' Pods through the API server, so it needs no route to them. It is safe for concurrent use.
type proxies struct {
	pods  corev1client.PodsGetter
	slots chan struct{}
	// unreachable is why none can be asked, once one could not.
	unreachable atomic.Pointer[error]
}

func newProxies(pods corev1client.PodsGetter) *proxies {
	return &proxies{pods: pods, slots: make(chan struct{}, maxQuestions)}
}

func ask[T any](ctx context.Context, p *proxies, pod *corev1.Pod, path string, query map[string]string) (answer T, err error) {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	if known := p.unreachable.Load(); known != nil {
		return answer, *known
	}
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	body, err := p.pods.Pods(pod.Namespace).ProxyGet("http", pod.Name, healthPort(pod), path, query).DoRaw(ctx)
	switch {
	case err == nil:
		err = json.Unmarshal(body, &answer)
		return answer, err
	case apierrors.IsNotFound(err):
		return answer, fmt.Errorf("the proxy in Pod %s does not tell, as it is older than this program or has just been replaced", pod.Name)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("it needs the right to get pods/proxy in namespace %s", pod.Namespace)
	case ctx.Err() != nil:
		// Every other Pod would take as long.
		err = fmt.Errorf("it needs a way from the API server to port %s of the proxies", healthPort(pod))
	default:
		// The error may quote the path, which is no business of a bug report's readers.
		return answer, fmt.Errorf("the API server gets no answer from port %s of Pod %s (%s)", healthPort(pod), pod.Name,
			cmp.Or(string(apierrors.ReasonForError(err)), "the request failed"))
	}
	p.unreachable.Store(&err)
	return answer, err
}

// try has a replica run a trial of the path's Exposure.
func try[T any](ctx context.Context, p *path, r replica, trial wire.Trial, argument string) (T, error) {
	return ask[T](ctx, p.proxies, r.Pod, wire.TrialPath(r.Pod.UID, r.name, p.row.Exposure, trial),
		map[string]string{wire.TrialArgument: argument})
}

// whyNoTrials says what keeps every proxy of the path from being asked, or is nil.
func (p *path) whyNoTrials() error {
	switch {
	case p.unseen() || p.pods == nil:
		return fmt.Errorf("it needs the right to list exposures, pods and configmaps, and to get pods/proxy, in namespace %s",
			p.snapshot.OperatorNamespace)
	case p.row.Exposure == nil || len(p.joined()) == 0:
		return errors.New("it needs a proxy that serves the object")
	}
	return nil
}

func notTried(why error) Finding { return Unchecked.saying("not tried: %v", why) }

func healthPort(pod *corev1.Pod) string {
	for _, container := range pod.Spec.Containers {
		if probe := container.ReadinessProbe; container.Name == render.ContainerName && probe != nil && probe.HTTPGet != nil {
			return probe.HTTPGet.Port.String()
		}
	}
	return strconv.Itoa(wire.HealthPort)
}
