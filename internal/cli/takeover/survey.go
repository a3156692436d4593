package takeover

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// tagsPatience bounds the one question to the control plane, without which the plan is only vaguer.
const tagsPatience = 10 * time.Second

// situation is all that a takeover's plan is made from.
type situation struct {
	namespace, apiServer string
	// operators are the Deployments of either operator, in all namespaces.
	operators []appsv1.Deployment
	// resumed is true if an earlier run has begun. running is then empty.
	resumed bool
	running running

	// unknownValues were in the old release, and our chart would refuse them.
	unknownValues []string

	release string
	// releaseInUse says that some other chart has a release of that name.
	releaseInUse bool
	rendered     *rendering
	// foreign lists the chart's objects that a third release owns.
	foreign []string
	// extraCRDs are ours, where the values leave CRDs to someone else and the cluster lacks them.
	extraCRDs []*unstructured.Unstructured

	// unknown has an obstacle for each thing in use that our schemas lack.
	unknown []string

	operatorID string
	// storedID is the Secret names.IDSecret, which an earlier install may have left.
	storedID corev1.Secret
	children []metav1.Object
	// settings are the ProxyClasses and DNSConfigs.
	settings []metav1.Object
	// budgets are the disruption budgets in the namespace.
	budgets policyv1.PodDisruptionBudgetList
	install *upstream.Install
	report  check.Report
	// deviceTags has the tags by node ID, as far as the control plane could be asked.
	deviceTags map[string][]string
}

func (f *forward) survey(ctx context.Context) error {
	f.release = f.record.Release
	err := f.surveyInstall(ctx)
	if err != nil || f.resumed {
		return err
	}
	if f.unknown, err = f.beyondSchemas(ctx, f.crds); err != nil {
		return err
	}
	if f.children, err = incluster.Children(ctx, f, f.Namespace); err != nil {
		return err
	}
	users, err := incluster.Users(ctx, f, nil)
	if err != nil {
		return err
	}
	if f.settings, err = incluster.List(ctx, f, &client.ListOptions{}, &tsv1.ProxyClassList{}, &tsv1.DNSConfigList{}); err != nil {
		return err
	}
	if err := f.List(ctx, &f.budgets, client.InNamespace(f.Namespace)); err != nil {
		return fmt.Errorf("listing PodDisruptionBudgets: %w", err)
	}
	f.install = upstream.Survey(f.children, users)
	around, err := boundaries(ctx, f)
	if err != nil {
		return err
	}
	if f.report, err = findings(f.Scheme(), f.rendered.settings, slices.Concat(f.settings, users, around)); err != nil {
		return err
	}
	f.deviceTags = f.askForTags(ctx)
	return nil
}

func (f *forward) surveyInstall(ctx context.Context) error {
	old := f.record.Release
	if !f.resumed {
		old = f.running.deployment.Annotations[annotationRelease]
	} else if f.record.Old != nil {
		old = f.record.Old.Name
	}
	var err error
	if f.foreign, err = f.saveUpstream(ctx, old); err != nil {
		return err
	}
	namesake, err := f.current(f.release)
	if err != nil {
		return err
	}
	f.releaseInUse = namesake != nil && namesake.Chart.Name() != names.Chart && (f.release != old || namesake.Chart.Name() != upstreamChart)
	if _, err := f.read(ctx, f.key(names.IDSecret), &f.storedID); err != nil {
		return err
	}
	device := &corev1.Secret{}
	_, err = f.read(ctx, f.key(f.rendered.settings.UpstreamSecret), device)
	f.operatorID = wire.NodeID(device)
	return err
}

// askForTags asks the control plane with the operator's credential, if an edit of tags is suspected.
func (f *forward) askForTags(ctx context.Context) map[string][]string {
	suspected := slices.ContainsFunc(f.install.Fleets, func(fleet *upstream.Fleet) bool {
		return slices.ContainsFunc(fleet.Devices, func(d upstream.Device) bool { return len(d.EditedTags) > 0 })
	})
	if !suspected {
		return nil
	}
	operator := installed.From(f.Client, f.Namespace, f.running.deployment)
	access, err := operator.Access(ctx, "")
	if err != nil {
		return nil
	}
	plane, err := operator.Connect(access)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tagsPatience)
	defer cancel()
	devices, _ := plane.Devices(ctx) // The plan says which devices it could not compare.
	tags := map[string][]string{}
	for _, device := range devices {
		tags[device.ID] = device.Tags
	}
	return tags
}
