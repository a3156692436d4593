package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	release "helm.sh/helm/v4/pkg/release/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// DefaultRelease is the name of Towline's Helm release, unless another is given.
const DefaultRelease = "towline"

// ErrUnchanged marks a failure that came before any change.
var ErrUnchanged = errors.New("nothing was changed")

// Options say how Towline is installed.
type Options struct {
	// Release may be empty, or the name of upstream's release.
	Release string
	// Values are laid over those of upstream's install.
	Values Values
}

// forward is one takeover.
type forward struct {
	*Cluster
	situation
	record *record
	// crds are all of the chart's, whether or not the values install them.
	crds []*unstructured.Unstructured
}

// PlanTakeover reads the cluster and changes nothing.
func (c *Cluster) PlanTakeover(ctx context.Context, opts Options) (*Plan, error) {
	operators, err := c.operators(ctx)
	if err != nil {
		return nil, err
	}
	// Under different names, both operators can be in one namespace.
	here := slices.IndexFunc(operators, func(d appsv1.Deployment) bool { return d.Namespace == c.Namespace && isUpstream(&d) })
	if here < 0 {
		here = slices.IndexFunc(operators, func(d appsv1.Deployment) bool { return d.Namespace == c.Namespace })
	}
	if here < 0 {
		return nil, noOperator(c.Namespace, operators)
	}
	stored, err := c.loadRecord(ctx)
	if err != nil {
		return nil, err
	}
	fresh := stored == nil || stored.Done
	if fresh && !isUpstream(&operators[here]) {
		return &Plan{Title: fmt.Sprintf("Towline runs in namespace %s already. To change its settings, use helm upgrade.", c.Namespace)}, nil
	}

	f := &forward{Cluster: c, record: stored,
		situation: situation{namespace: c.Namespace, apiServer: c.host, operators: operators, resumed: !fresh}}
	if fresh {
		f.running, err = c.readRunning(ctx, &operators[here])
		f.record = &record{Release: cmp.Or(opts.Release, DefaultRelease), Old: f.running.release, Values: f.running.values()}
	} else {
		err = f.resume(opts)
	}
	if err != nil {
		return nil, err
	}
	if f.record.Values, f.unknownValues, err = knownValues(f.record.Values); err != nil {
		return nil, err
	}
	f.record.Values = Merge(f.record.Values, opts.Values)
	if err := f.render(ctx); err != nil {
		return nil, err
	}
	if name, want := operators[here].Name, f.rendered.deployment.Name; name != want {
		return nil, fmt.Errorf("the values would rename Deployment %s to %s: leave out nameOverride and fullnameOverride, "+
			"and set them with helm upgrade once you will not roll back", name, want)
	}
	if err := f.survey(ctx); err != nil {
		return nil, err
	}
	plan, left := f.plan()
	if fresh {
		f.record.Left, f.record.Broken = left, unready(f.children)
	}
	plan.execute = f.execute
	return plan, nil
}

func noOperator(namespace string, elsewhere []appsv1.Deployment) error {
	if len(elsewhere) > 0 {
		return fmt.Errorf("namespace %s has no operator, but %s does: pass --namespace %[2]s", namespace, elsewhere[0].Namespace)
	}
	return fmt.Errorf("namespace %s has no Deployment of Tailscale's operator: check the context, or install Towline's chart there, "+
		"which adopts any proxies that remain", namespace)
}

// resume goes on from our release's values, if it has got so far, as they may have been corrected.
func (f *forward) resume(opts Options) error {
	if opts.Release != "" && opts.Release != f.record.Release {
		return fmt.Errorf("the takeover was begun as release %s: leave out --release", f.record.Release)
	}
	ours, err := f.ourRelease(f.record.Release)
	if ours != nil {
		f.record.Values = ours.Config
	}
	return err
}

// ourRelease gives the named release, or nil unless it is of Towline's chart.
func (c *Cluster) ourRelease(name string) (*release.Release, error) {
	current, err := c.current(name)
	if current == nil || current.Chart.Name() != names.Chart {
		return nil, err
	}
	return current, nil
}

func (f *forward) render(ctx context.Context) error {
	if err := chartutil.ValidateReleaseName(f.record.Release); err != nil {
		return fmt.Errorf("--release: %w", err)
	}
	cluster, err := capabilities(f.discovery)
	if err != nil {
		return err
	}
	if f.rendered, err = f.renderChart(ctx, f.record.Release, f.record.Values, cluster); err != nil {
		return fmt.Errorf("the chart refuses the values, so correct them with --set or --values: %w", err)
	}
	if f.crds = f.rendered.crds(); len(f.crds) > 0 {
		return nil
	}
	whole, err := f.renderChart(ctx, f.record.Release, Merge(f.record.Values, Values{"installCRDs": true}), cluster)
	if err != nil {
		return err
	}
	f.crds = whole.crds()
	for _, obj := range f.crds {
		if live, err := f.live(ctx, obj); err != nil {
			return err
		} else if live == nil {
			f.extraCRDs = append(f.extraCRDs, obj)
		}
	}
	return nil
}

// saveUpstream adds to the record each object that is about to be replaced or
// removed, and lists those that belong to a third release.
func (f *forward) saveUpstream(ctx context.Context, old string) (foreign []string, err error) {
	for _, obj := range slices.Concat(f.proxiesAccess(), f.rendered.objects) {
		live, err := f.live(ctx, obj)
		if err != nil {
			return nil, err
		}
		if live == nil || slices.ContainsFunc(f.record.Objects, sameAs(obj)) || live.GetLabels()["app.kubernetes.io/name"] == names.Chart {
			continue
		}
		if owner := live.GetAnnotations()[annotationRelease]; owner != "" && owner != old {
			foreign = append(foreign, fmt.Sprintf("%s belongs to Helm release %s", describe(obj), owner))
		}
		f.record.Objects = append(f.record.Objects, restorable(live))
	}
	return foreign, nil
}

func (f *forward) execute(ctx context.Context) error {
	f.record.Done = false
	return f.run(ctx, []step{
		{"Trying the image and the chart", f.try},
		{"Saving what a rollback needs, in Secret " + RecordSecret, func(ctx context.Context) error { return f.saveRecord(ctx, f.record) }},
		{"Stopping Tailscale's operator; its proxies keep serving", func(ctx context.Context) error { return f.stop(ctx, true) }},
		{"Taking the CRDs and the operator's objects out of its Helm release", f.releaseObjects},
		{"Installing Towline as Helm release " + f.record.Release, f.installChart},
		{"Waiting for Towline to replace the proxies", func(ctx context.Context) error { return f.await(ctx, f.Patience, f.pending) }},
		{"Tidying up", f.finish},
	})
}

// try has the API server judge every write, so that a missing right or a policy is met before anything stops.
func (f *forward) try(ctx context.Context) error {
	err := f.putChart(ctx, metav1.DryRunAll)
	if err == nil {
		err = f.tryAdmission(ctx, f.rendered)
	}
	if err == nil {
		err = f.tryImage(ctx, f.rendered)
	}
	// After an earlier run there may be no operator at all, so the user must go on or go back.
	if err != nil && !f.resumed {
		return fmt.Errorf("%w: %w", ErrUnchanged, err)
	}
	return err
}

func (f *forward) releaseObjects(context.Context) error {
	old := f.record.Old
	if old == nil || old.Name == f.record.Release {
		return nil
	}
	emptied, err := without(*old, func(obj *unstructured.Unstructured) bool {
		return isUpstreamCRD(obj) || isCredential(obj, f.rendered.deployment.Name) ||
			slices.ContainsFunc(f.record.Objects, func(saved *unstructured.Unstructured) bool { return describe(saved) == describe(obj) })
	})
	if err != nil {
		return err
	}
	return f.deploy(emptied, "Taken over by release "+f.record.Release, "")
}

// installChart records the release first, so that Helm knows of every object that bears its marks.
func (f *forward) installChart(ctx context.Context) error {
	r := f.rendered
	ours := release.Release{Name: f.record.Release, Namespace: f.Namespace, Chart: r.chart, Config: r.values, Manifest: r.manifest}
	if err := f.deploy(ours, "Took over from Tailscale's operator", r.notes); err != nil {
		return err
	}
	return f.putChart(ctx)
}

func (f *forward) putChart(ctx context.Context, dryRun ...string) error {
	for _, obj := range slices.Concat(f.extraCRDs, f.rendered.objects) {
		if err := f.put(ctx, f.markedFor(f.record.Release, obj), keepMetadata, dryRun...); err != nil {
			return err
		}
	}
	return nil
}

// finish takes away the account that may read every Secret in the namespace, unless a Pod still needs it.
func (f *forward) finish(ctx context.Context) error {
	state, err := f.observe(ctx)
	if err != nil {
		return err
	}
	if !state.needProxiesAccount() {
		if err := f.removeAll(ctx, f.proxiesAccess()...); err != nil {
			return err
		}
	}
	f.record.Done = true
	if err := f.saveRecord(ctx, f.record); err != nil {
		return err
	}
	f.conclude(state)
	return nil
}
