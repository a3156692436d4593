package doctor

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/render"
)

// What a bundle takes of the logs.
const (
	maxLoggedPods = 50
	maxLogLines   = 2000
	maxLogBytes   = 2 << 20
)

// bundledKinds are listed in the operator's namespace, or in the cluster if they have none.
var bundledKinds = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Version: "v1", Kind: "Pod"}, {Version: "v1", Kind: "Service"}, {Version: "v1", Kind: "ConfigMap"}, {Version: "v1", Kind: "Event"},
	{Group: "networking.k8s.io", Version: "v1", Kind: "NetworkPolicy"}, {Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"},
	tsv1.GroupVersion.WithKind("ProxyGroup"), tsv1.GroupVersion.WithKind("ProxyClass"), tsv1.GroupVersion.WithKind("Tailnet"),
	tsv1.GroupVersion.WithKind("DNSConfig"), tsv1.GroupVersion.WithKind("PeerRelay"), tsv1.GroupVersion.WithKind("Recorder"),
}

var ownContainers = []string{"operator", render.ContainerName}

// bundle is the files of a bug report, before their last redaction.
type bundle struct {
	*Doctor
	*redactor
	texts   map[string]string
	objects map[string][]any
	// missing says what could not be read. The rest is still worth having.
	missing []string
}

// Bundle writes a gzipped tar for a bug report, with the texts under their file
// names. It covers the installation, and one object or, if only is nil, all.
func (d *Doctor) Bundle(ctx context.Context, w io.Writer, only *towlinev1.Source, texts map[string]string) error {
	b := &bundle{Doctor: d, redactor: newRedactor(), texts: maps.Clone(texts), objects: map[string][]any{}}
	rows := slices.DeleteFunc(slices.Clone(d.rows), func(row status.Row) bool { return only != nil && row.Source() != *only })
	var document strings.Builder
	if err := terminal.WriteJSON(&document, status.Document{Items: rows, Notes: d.snapshot.Notes()}); err != nil {
		return err
	}
	b.texts["status.json"] = document.String()
	b.addSecrets(ctx)
	for _, kind := range bundledKinds {
		b.addKind(ctx, kind)
	}
	pods := d.operatorPods()
	// Where there are too many, the logs of what is not serving come first.
	rank := map[status.State]int{status.Serving: 1}
	slices.SortStableFunc(rows, func(x, y status.Row) int { return rank[x.State] - rank[y.State] })
	for _, row := range rows {
		pods = append(pods, b.addRow(row)...)
	}
	if only != nil && len(rows) == 0 {
		pods = append(pods, b.addRow(d.pathsOf(*only)[0].row)...)
	}
	b.addLogs(ctx, pods)
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.write(w)
}

func (b *bundle) miss(what string, err error) {
	b.missing = append(b.missing, fmt.Sprintf("%s: %v\n", what, err))
}

func (b *bundle) addSecrets(ctx context.Context) {
	var secrets corev1.SecretList
	if err := b.cluster.List(ctx, &secrets, client.InNamespace(b.snapshot.OperatorNamespace)); err != nil {
		b.miss("the names of Secrets", err)
	}
	var list strings.Builder
	for _, secret := range secrets.Items {
		fmt.Fprintln(&list, secret.Name)
		b.learn(&secret)
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			fmt.Fprintf(&list, "  %s: %d bytes\n", key, len(secret.Data[key]))
		}
	}
	b.texts["secret-names.txt"] = list.String()
}

func (b *bundle) addKind(ctx context.Context, kind schema.GroupVersionKind) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	options := []client.ListOption{client.InNamespace(b.snapshot.OperatorNamespace)}
	if kind.Kind == "ConfigMap" {
		// Anyone else's may hold anything.
		options = append(options, client.HasLabels{names.LabelFleet})
	}
	if err := b.cluster.List(ctx, list, options...); err != nil && !meta.IsNoMatchError(err) {
		b.miss(kind.Kind+" objects", err)
	}
	for _, item := range list.Items {
		b.add("installation/"+strings.ToLower(kind.Kind)+".yaml", &item)
	}
}

func (b *bundle) add(file string, obj client.Object) {
	kind, err := b.cluster.GroupVersionKindFor(obj)
	var content map[string]any
	if err == nil {
		content, err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	}
	if err != nil {
		b.miss(obj.GetName(), err)
		return
	}
	content["apiVersion"], content["kind"] = kind.ToAPIVersionAndKind()
	b.strip(content)
	b.objects[file] = append(b.objects[file], content)
}

// addRow adds an object with its Exposure, events and backends, and gives the Pods of its proxies.
func (b *bundle) addRow(row status.Row) (pods []*corev1.Pod) {
	p := b.newPath(row)
	file := "exposed/" + strings.ToLower(strings.NewReplacer(" ", "_", "/", "_").Replace(row.Source().String())) + ".yaml"
	if row.Object != nil {
		b.add(file, row.Object)
		for _, event := range b.snapshot.Events(row.Object) {
			b.add(file, event)
		}
	}
	if row.Exposure != nil {
		b.add(file, row.Exposure)
	}
	added := map[client.Object]bool{row.Object: true}
	for _, backend := range p.backends() {
		if svc := p.serviceOf(backend); svc != nil && !added[svc] {
			b.add(file, svc)
			added[svc] = true
		}
	}
	for _, r := range p.replicas {
		if r.Pod != nil {
			pods = append(pods, r.Pod)
		}
	}
	return pods
}

// addLogs takes only the logs of our own containers.
func (b *bundle) addLogs(ctx context.Context, pods []*corev1.Pod) {
	done := map[string]bool{}
	for _, pod := range pods {
		if done[pod.Name] {
			continue
		}
		if done[pod.Name] = true; len(done) > maxLoggedPods {
			b.miss("further logs", fmt.Errorf("a bundle has those of %d Pods at most: name an object to get its own", maxLoggedPods))
			return
		}
		for _, container := range pod.Status.ContainerStatuses {
			if !slices.Contains(ownContainers, container.Name) {
				continue
			}
			b.addLog(ctx, pod, "logs/"+pod.Name+".log", corev1.PodLogOptions{Container: container.Name})
			if container.RestartCount > 0 {
				b.addLog(ctx, pod, "logs/"+pod.Name+".previous.log", corev1.PodLogOptions{Container: container.Name, Previous: true})
			}
		}
	}
}

func (b *bundle) addLog(ctx context.Context, pod *corev1.Pod, file string, options corev1.PodLogOptions) {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	options.TailLines, options.LimitBytes = new(int64(maxLogLines)), new(int64(maxLogBytes))
	log, err := b.cluster.Pods.Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	if err != nil {
		b.miss(file, err)
		return
	}
	// A line that was cut short could end in a part of a secret, which nothing would recognize.
	b.texts[file] = string(log[:bytes.LastIndexByte(log, '\n')+1])
}

func (b *bundle) write(w io.Writer) error {
	scrub, files := b.scrubber(), map[string]string{}
	if len(b.missing) > 0 {
		b.texts["missing.txt"] = strings.Join(b.missing, "")
	}
	for file, text := range b.texts {
		files[file] = scrub(text)
	}
	for file, items := range b.objects {
		text, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": scrubValues(items, scrub)})
		if err != nil {
			return fmt.Errorf("encoding %s: %w", file, err)
		}
		files[file] = string(text)
	}
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: "towline-bundle/" + file, Mode: 0o600,
			Size: int64(len(files[file])), ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, files[file]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
