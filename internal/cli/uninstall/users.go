package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/internal/upstream"
)

var (
	sharedFinalizers = []string{
		names.Finalizer, names.FinalizerGroupIngress, names.FinalizerGroupService, names.FinalizerAPIServer, upstream.FinalizerRecords,
	}
	serviceConditions = []string{
		tsv1.ConditionProxyReady, tsv1.ConditionIngressSvcValid, tsv1.ConditionIngressSvcConfigured,
		tsv1.ConditionEgressSvcValid, tsv1.ConditionEgressSvcConfigured, tsv1.ConditionEgressSvcReady,
	}
)

// entry is an item of a list in a status.
type entry = map[string]any

func ourFinalizers(obj object) []string {
	return slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool {
		return !strings.HasPrefix(f, towlinev1.GroupVersion.Group+"/") && !slices.Contains(sharedFinalizers, f)
	})
}

func isOurClass(obj object) bool {
	return text(obj.Object, "spec", "controllerName") == names.GatewayController
}

// marks reports whether the install has left anything on a user's object.
func (in *inventory) marks(obj object) bool {
	return len(ourFinalizers(obj)) > 0 || obj.GetAnnotations()[names.AnnotationProblem] != "" || in.clearStatus(obj.DeepCopy())
}

func (in *inventory) exposuresOf(obj object) (found []towlinev1.Exposure) {
	kind, namespace, name := towlinev1.SourceKind(obj.GetKind()), obj.GetNamespace(), obj.GetName()
	for i := range in.exposures {
		if source := &in.exposures[i].Spec.Source; source.Name == name && source.Namespace == namespace && source.Kind == kind {
			found = append(found, in.exposures[i])
		}
	}
	return found
}

// clearStatus takes our entries out of a status, and leaves other controllers'.
// It reports whether there were any.
func (in *inventory) clearStatus(obj object) (changed bool) {
	exposures := in.exposuresOf(obj)
	// A namespace that was forced to go has taken the Exposures with it.
	wholly := in.orphaned && len(exposures) == 0 && len(ourFinalizers(obj)) > 0 &&
		(obj.GetKind() == "Ingress" || text(obj.Object, "spec", "loadBalancerClass") == "tailscale")
	isOurAddress := func(e entry) bool {
		return wholly || slices.ContainsFunc(exposures, func(exposure towlinev1.Exposure) bool {
			ours := append([]string{exposure.Status.FQDN}, exposure.Status.Addresses...)
			return slices.ContainsFunc([]string{"hostname", "ip", "value"}, func(key string) bool {
				return text(e, key) != "" && slices.Contains(ours, text(e, key))
			})
		})
	}
	drop := func(ours func(entry) bool, path ...string) {
		path = append([]string{"status"}, path...)
		all, _, _ := unstructured.NestedSlice(obj.Object, path...)
		kept := slices.DeleteFunc(slices.Clone(all), func(item any) bool { e, _ := item.(entry); return ours(e) })
		if len(kept) < len(all) {
			changed = true
			_ = unstructured.SetNestedSlice(obj.Object, kept, path...) // The path was just read.
		}
	}
	switch obj.GetKind() {
	case "Service", "Ingress":
		drop(isOurAddress, "loadBalancer", "ingress")
		drop(func(e entry) bool { return slices.Contains(serviceConditions, text(e, "type")) }, "conditions")
	case "Gateway", "GatewayClass":
		// Their whole status is their controller's.
		all := func(entry) bool { return len(exposures) > 0 || len(ourFinalizers(obj)) > 0 || isOurClass(obj) }
		for _, field := range []string{"addresses", "listeners", "conditions"} {
			drop(all, field)
		}
	case "ListenerSet":
		if drop(func(e entry) bool { return strings.HasPrefix(text(e, "message"), gateway.SetSignature) }, "conditions"); changed {
			for _, field := range []string{"listeners", "conditions"} {
				drop(func(entry) bool { return true }, field)
			}
		}
	default:
		for _, field := range []string{"parents", "ancestors"} {
			drop(func(e entry) bool { return text(e, "controllerName") == names.GatewayController }, field)
		}
	}
	return changed
}

// releaseUsers never deletes, and never edits a spec.
func (p *Plan) releaseUsers(ctx context.Context) error {
	plain := map[string]int{}
	for _, obj := range p.found.users {
		if err := p.release(ctx, obj, true); err != nil {
			return err
		}
		if fate := p.fate(obj); fate != "" || p.Details || len(p.found.users) <= terminal.ShortList {
			p.say("      %s %s", title(obj), cmp.Or(fate, "is kept, and no longer on the tailnet"))
		} else {
			plain[obj.GetKind()]++
		}
	}
	if len(plain) > 0 {
		p.say("      kept, and no longer on the tailnet: %s", terminal.Tally(plain))
	}
	return nil
}

// fate says what is unusual about an object's future, if anything.
func (p *Plan) fate(obj object) string {
	target := text(obj.Object, "spec", "externalName")
	switch {
	case obj.GetDeletionTimestamp() != nil:
		return "was already being deleted, and is now free to go"
	case strings.Contains(target, "."+p.Namespace+".svc."):
		return fmt.Sprintf("is kept, but its externalName %s leads nowhere now", target)
	case obj.GetKind() == "Secret":
		return "is kept: delete it, and revoke its credential, if nothing else uses it"
	}
	return ""
}

// release removes our finalizers from obj. The status goes first, as they are how a later run finds it.
func (p *Plan) release(ctx context.Context, obj object, withStatus bool) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := p.client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		if withStatus {
			if err := kube.UpdateStatus(ctx, p.client, obj, func() { p.found.clearStatus(obj) }); err != nil {
				return err
			}
		}
		forgetProblem := func() { unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", names.AnnotationProblem) }
		if err := kube.Update(ctx, p.client, obj, forgetProblem); err != nil {
			return err
		}
		if finalizers := ourFinalizers(obj); len(finalizers) > 0 {
			return kube.RemoveFinalizers(ctx, p.client, obj, finalizers...)
		}
		return nil
	})
	if kube.IgnoreAbsent(err) != nil {
		return fmt.Errorf("releasing %s: %w", title(obj), err)
	}
	return nil
}
