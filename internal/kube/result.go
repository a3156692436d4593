package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// cacheLag is how soon to look again after acting on an outdated cache.
const cacheLag = 100 * time.Millisecond

// Outdated reports whether err only says that the cache was behind. Such an
// error is retried at once and is never shown to users.
func Outdated(err error) bool {
	_, taken := errors.AsType[*takenError](err)
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) && !taken
}

// Explain turns a failure into what the user's object shows.
func Explain(err error) *towlinev1.Problem {
	if err == nil || Outdated(err) {
		return nil
	}
	if problem, ok := errors.AsType[*towlinev1.Problem](err); ok {
		return problem
	}
	problem := &towlinev1.Problem{Reason: reason.ProvisioningFailed, Message: describe(err)}
	if failure, ok := errors.AsType[*tailnet.Error](err); ok {
		problem.Reason = failure.Kind.Reason()
	}
	return problem
}

// StepFailed reports whether a problem, which may be nil, explains an error such as a refused write.
func StepFailed(problem *towlinev1.Problem) bool {
	return problem.Blocks() && problem.Reason == reason.ProvisioningFailed
}

// Result ends a reconcile. Problems and control-plane failures are on the
// object and pace their own retries, so they are looked at again after poll,
// like success. Anything else backs off. A poll of 0 waits for an event.
func Result(ctx context.Context, poll time.Duration, err error) (reconcile.Result, error) {
	_, isProblem := errors.AsType[*towlinev1.Problem](err)
	_, isControlPlane := errors.AsType[*tailnet.Error](err)
	switch {
	case err == nil:
	case Outdated(err):
		poll = cacheLag
	case isProblem, isControlPlane:
		log.FromContext(ctx).V(1).Info("not settled", "cause", err.Error())
		poll /= 5
	default:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: poll}, nil
}

// Worst picks the problem to show, as a proxy does for its report.
func Worst(problems ...*towlinev1.Problem) *towlinev1.Problem { return wire.Worst(problems...) }

// Soften returns problem as a notice, for a failure that leaves what is
// running untouched.
func Soften(problem *towlinev1.Problem) *towlinev1.Problem {
	if problem == nil {
		return nil
	}
	return &towlinev1.Problem{Reason: problem.Reason, Message: problem.Message, Severity: towlinev1.Notice}
}

// Notice explains a failure that leaves what is running untouched.
func Notice(err error) *towlinev1.Problem { return Soften(Explain(err)) }

// Reconciler calls do with the object of each request, or gone if there is none.
func Reconciler[T client.Object](
	c client.Reader, gone func(client.ObjectKey), do func(context.Context, T) (reconcile.Result, error),
) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		obj := emptyLike(*new(T)).(T)
		if err := c.Get(ctx, req.NamespacedName, obj); err != nil {
			gone(req.NamespacedName)
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return do(ctx, obj)
	}
}
