package gateway

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

func (s *session) addClassController(mgr ctrl.Manager) error {
	if !s.installed.serves(api.KindClass) {
		return nil
	}
	atStart := namedSource{"the class to provide",
		func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			if s.ClassName != "" {
				queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: s.ClassName}})
			}
			return nil
		}}
	return ctrl.NewControllerManagedBy(mgr).For(&gatewayv1.GatewayClass{}).WatchesRawSource(atStart).Complete(reconcile.Func(s.reconcileClass))
}

func (s *session) reconcileClass(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	class := &gatewayv1.GatewayClass{}
	err := s.client.Get(ctx, req.NamespacedName, class)
	switch provided := req.Name == s.ClassName; {
	case apierrors.IsNotFound(err) && provided:
		err = s.createClass(ctx)
	case err != nil:
		err = client.IgnoreNotFound(err)
	case api.Ours(class):
		want := api.ClassStatus(class, s.installed.releases())
		err = kube.UpdateStatus(ctx, s.client, class, func() {
			kube.MergeConditions(&class.Status.Conditions, class.Generation, want.Conditions)
			class.Status.SupportedFeatures = want.SupportedFeatures
		})
	case provided:
		log.FromContext(ctx).Info(
			"the GatewayClass is another controller's, and is left alone: set the Helm value gateway.className to have one for Towline")
	}
	return kube.Result(ctx, 0, err)
}

// createClass makes the install's GatewayClass. The chart cannot, as the CRD
// may come after it, so the class is tied to a part of the release and goes with that.
func (s *session) createClass(ctx context.Context) error {
	role := &rbacv1.ClusterRole{}
	if err := s.host.GetAPIReader().Get(ctx, client.ObjectKey{Name: s.ClassOwner}, role); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the owner for GatewayClass %s: %w", s.ClassName, err)
	}
	class := &gatewayv1.GatewayClass{
		ObjectMeta: metav1.ObjectMeta{Name: s.ClassName, Labels: map[string]string{names.LabelManaged: "true"}},
		Spec:       gatewayv1.GatewayClassSpec{ControllerName: names.GatewayController, Description: new("Gateways on the tailnet")},
	}
	if role.UID != "" {
		class.OwnerReferences = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(),
			Kind: "ClusterRole", Name: role.Name, UID: role.UID}}
	}
	// A CRD in deletion takes no new objects.
	if err := s.client.Create(ctx, class); err != nil && !apierrors.IsMethodNotSupported(err) {
		return fmt.Errorf("creating GatewayClass %s: %w", s.ClassName, err)
	}
	return nil
}
