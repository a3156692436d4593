package takeover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/charts"
	"github.com/towline-k8s/towline/internal/cli/helmchart"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/install/settings"
)

// rendering is the built-in chart with values filled in.
type rendering struct {
	chart           *chart.Chart
	values          Values
	manifest, notes string
	// objects are in the order in which Helm installs them.
	objects    []*unstructured.Unstructured
	deployment appsv1.Deployment
	// settings are what the operator will read from its variables.
	settings settings.Settings
}

func loadChart() (*chart.Chart, error) {
	var files []*archive.BufferedFile
	err := fs.WalkDir(charts.Files, charts.Dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := charts.Files.ReadFile(name)
		files = append(files, &archive.BufferedFile{Name: strings.TrimPrefix(name, charts.Dir+"/"), Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

// capabilities tells the templates what the cluster serves.
func capabilities(cluster discovery.DiscoveryInterface) (*common.Capabilities, error) {
	version, err := cluster.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking the cluster for its version: %w", err)
	}
	_, lists, err := cluster.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("asking the cluster for its kinds: %w", err)
	}
	found := common.DefaultCapabilities.Copy()
	found.KubeVersion, found.APIVersions = common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor}, nil
	for _, list := range lists {
		found.APIVersions = append(found.APIVersions, list.GroupVersion)
		for _, resource := range list.APIResources {
			found.APIVersions = append(found.APIVersions, path.Join(list.GroupVersion, resource.Kind))
		}
	}
	return found, nil
}

// renderChart does what `helm template` does, and checks the operator's settings.
func (c *Cluster) renderChart(ctx context.Context, release string, values Values, cluster *common.Capabilities) (*rendering, error) {
	built, err := loadChart()
	if err != nil {
		return nil, fmt.Errorf("reading the built-in chart: %w", err)
	}
	out, err := helmchart.Render(built, c.Namespace, release, values, cluster)
	if err != nil {
		return nil, err
	}
	var manifest strings.Builder
	for _, document := range out.Documents {
		fmt.Fprintf(&manifest, "---\n# Source: %s\n%s\n", document.Name, document.Content)
	}
	r := &rendering{chart: built, values: values, manifest: manifest.String(), notes: out.Notes}
	if r.objects, err = parseManifest(r.manifest); err != nil {
		return nil, err
	}
	return r, r.readSettings(ctx, c.Client)
}

// readSettings counts a variable that it cannot read as unset.
func (r *rendering) readSettings(ctx context.Context, c client.Client) error {
	i := slices.IndexFunc(r.objects, isOperator)
	if i < 0 {
		return errors.New("the chart has no Deployment")
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(r.objects[i].Object, &r.deployment); err != nil {
		return fmt.Errorf("the values give no valid Deployment: %w", err)
	}
	read := installed.From(c, r.deployment.Namespace, &r.deployment).Settings(ctx)
	r.settings = read.Settings
	return read.Fault
}

func (r *rendering) image() string { return r.deployment.Spec.Template.Spec.Containers[0].Image }

func (r *rendering) crds() []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(r.objects), func(obj *unstructured.Unstructured) bool { return obj.GetKind() != kindCRD })
}

// isOperator is for the objects of the chart, which has one Deployment, and for those that they replace.
func isOperator(obj *unstructured.Unstructured) bool { return obj.GetKind() == "Deployment" }

// isCredential reports whether an object is the Secret with the OAuth client of the named operator.
func isCredential(obj *unstructured.Unstructured, operator string) bool {
	return obj.GetKind() == "Secret" && obj.GetName() == names.OAuthSecret(operator)
}

// eachDocument visits the objects in a release's manifest, in order, with their text.
func eachDocument(manifest string, visit func(obj *unstructured.Unstructured, text string)) error {
	documents := releaseutil.SplitManifests(manifest)
	order := releaseutil.BySplitManifestsOrder(slices.Collect(maps.Keys(documents)))
	sort.Sort(order)
	for _, key := range order {
		content, err := yaml.YAMLToJSON([]byte(documents[key]))
		if string(content) == "null" {
			continue // It holds only comments.
		}
		obj := &unstructured.Unstructured{}
		// The error may quote a Secret, so it is not passed on.
		if err != nil || obj.UnmarshalJSON(content) != nil {
			return errors.New("a release's manifest holds something that is no Kubernetes object")
		}
		visit(obj, documents[key])
	}
	return nil
}

func parseManifest(manifest string) (objects []*unstructured.Unstructured, err error) {
	err = eachDocument(manifest, func(obj *unstructured.Unstructured, _ string) { objects = append(objects, obj) })
	return objects, err
}
