package check

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/manifest"
	"github.com/towline-k8s/towline/internal/translate"
)

// object is a decoded manifest of a kind that the operator reads.
type object struct {
	id    towlinev1.Source
	value metav1.Object
	file  string
	doc   manifest.Document
	// failed is set by its first error, and shared if its name is no device's.
	failed, shared bool
	// told has the findings that must not be repeated.
	told map[translate.Finding]bool
}

func (o *object) at(field string) Position { return Position{o.file, o.doc.Line(field)} }

// kind is one that the operator reads.
type kind struct {
	apiVersion string
	namespaced bool
	empty      runtime.Object
}

const (
	coreV1       = "v1"
	networkingV1 = "networking.k8s.io/v1"
	tailscaleV1  = "tailscale.com/v1alpha1"
	towlineV1    = "towline.dev/v1alpha1"
)

var kinds = map[string]kind{
	"Service":          {coreV1, true, &corev1.Service{}},
	"Ingress":          {networkingV1, true, &networkingv1.Ingress{}},
	"IngressClass":     {networkingV1, false, &networkingv1.IngressClass{}},
	"EndpointSlice":    {"discovery.k8s.io/v1", true, &discoveryv1.EndpointSlice{}},
	"Node":             {coreV1, false, &corev1.Node{}},
	"Connector":        {tailscaleV1, false, &tsv1.Connector{}},
	"DNSConfig":        {tailscaleV1, false, &tsv1.DNSConfig{}},
	"OIDCClient":       {towlineV1, true, &towlinev1.OIDCClient{}},
	"PeerRelay":        {tailscaleV1, false, &tsv1.PeerRelay{}},
	"ProxyClass":       {tailscaleV1, false, &tsv1.ProxyClass{}},
	"ProxyGroup":       {tailscaleV1, false, &tsv1.ProxyGroup{}},
	"ProxyGroupPolicy": {tailscaleV1, true, &tsv1.ProxyGroupPolicy{}},
	"Recorder":         {tailscaleV1, false, &tsv1.Recorder{}},
	"TailnetEgress":    {towlineV1, true, &towlinev1.TailnetEgress{}},
	"Tailnet":          {tailscaleV1, false, &tsv1.Tailnet{}},
}

// Add reads one input. The error is the reader's: faults in the text are findings.
func (c *Checker) Add(name string, r io.Reader) error { return c.read(name, r, false) }

// AddPath reads a file, or the YAML and JSON files under a directory, apart
// from hidden ones. Those found there need not be manifests.
func (c *Checker) AddPath(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return c.readFile(root, false)
	}
	c.files = append(c.files, root)
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("listing %s: %w", root, err)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			return nil
		}
		path := filepath.Join(root, name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return err
		}
		return c.readFile(path, true)
	})
}

func (c *Checker) readFile(path string, found bool) error {
	if path = filepath.Clean(path); slices.Contains(c.files, path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.read(path, file, found)
}

func (c *Checker) read(name string, r io.Reader, found bool) error {
	file, err := manifest.Read(r)
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	c.files = append(c.files, name)
	for _, fault := range file.Faults {
		if !found || fault.Kind != manifest.NotAnObject {
			c.add(Finding{Position: Position{name, fault.Line}, Level: translate.Error, Reason: reasonUnreadable, Message: fault.Message})
		}
	}
	for _, doc := range file.Documents {
		c.report.Objects++
		if k, ok := c.kindOf(name, doc); ok {
			c.decode(&object{value: k.empty.DeepCopyObject().(metav1.Object), file: name, doc: doc, told: map[translate.Finding]bool{}}, k)
		}
	}
	return nil
}

// kindOf passes over other projects' kinds, which may share a name with ours.
func (c *Checker) kindOf(file string, doc manifest.Document) (kind, bool) {
	if k, ok := gatewayKind(doc.APIVersion, doc.Kind); ok {
		return k, true
	}
	k, known := kinds[doc.Kind]
	group, _, _ := strings.Cut(doc.APIVersion, "/")
	refuse := func(field, message string) {
		c.add(Finding{Position: Position{file, doc.Line(field)}, Level: translate.Error, Reason: reasonRefused, Message: message})
	}
	switch ours := group == tsv1.GroupVersion.Group; {
	case known && doc.APIVersion == k.apiVersion:
		return k, true
	case known && (ours || slices.Contains([]string{towlinev1.GroupVersion.Group, coreV1, "extensions", networkingv1.GroupName}, group)):
		refuse("apiVersion", fmt.Sprintf("clusters have no %s in %q: write it for %s", doc.Kind, doc.APIVersion, k.apiVersion))
	case ours, misspelt(doc):
		refuse("kind", fmt.Sprintf("%.300s has no kind %.300q: check its spelling and capitals", doc.APIVersion, doc.Kind))
	}
	return k, false
}

// misspelt reports a kind that no API can have, or one of ours in other capitals.
func misspelt(doc manifest.Document) bool {
	for name, k := range kinds {
		if doc.APIVersion == k.apiVersion && strings.EqualFold(doc.Kind, name) {
			return true
		}
	}
	return len(validation.IsDNS1035Label(strings.ToLower(doc.Kind))) > 0
}

func (c *Checker) decode(o *object, k kind) {
	faults := o.doc.Decode(o.value)
	if k.namespaced {
		o.value.SetNamespace(cmp.Or(o.value.GetNamespace(), c.options.Namespace))
	} else {
		o.value.SetNamespace("")
	}
	o.id = towlinev1.Source{Kind: towlinev1.SourceKind(o.doc.Kind), Namespace: o.value.GetNamespace(), Name: o.value.GetName()}
	for _, fault := range faults {
		f := Finding{Position{o.file, fault.Line}, translate.Warning, reasonIgnored, o.id.String(), fault.Message}
		if fault.Kind == manifest.Unreadable {
			f.Level, f.Reason, o.failed = translate.Error, reasonUnreadable, true
		}
		c.add(f)
	}
	if !o.failed {
		c.validateMetadata(o)
	}
	if o.failed {
		return
	}
	if svc, ok := o.value.(*corev1.Service); ok {
		defaultService(svc)
	}
	if earlier := c.byID[o.id]; earlier != nil {
		c.addf(o, translate.Warning, reasonRepeated, "metadata.name",
			"it is also at %s, and only the last is checked: remove one, or check the output of `kustomize build`", earlier.at(""))
		c.objects = slices.DeleteFunc(c.objects, func(other *object) bool { return other == earlier })
	}
	c.byID[o.id] = o
	c.objects = append(c.objects, o)
}
