package e2e_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/lab"
)

var patience = flag.Duration("patience", 3*time.Minute, "how long a condition may take; the default allows for a busy machine")

// scene is one test's namespace in a world. Its methods fail the test.
type scene struct {
	*world
	t  *testing.T
	ns string
}

// newScene runs the test in parallel, in namespace ns of the shared world. When
// the test has passed, the namespace and the groups named ns or ns-... are deleted.
func newScene(t *testing.T, ns string) *scene {
	t.Helper()
	t.Parallel()
	w, err := sharedWorld()
	check(t, err)
	s := w.scene(t, ns)
	t.Cleanup(s.clear)
	return s
}

// scene makes namespace ns in a world.
func (w *world) scene(t *testing.T, ns string) *scene {
	t.Helper()
	check(t, client.IgnoreAlreadyExists(w.cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}})))
	return &scene{w, t, ns}
}

// in is the same scene for a subtest.
func (s *scene) in(t *testing.T) *scene { return &scene{s.world, t, s.ns} }

// parts are subtests by name.
type parts map[string]func(*scene)

// sideBySide runs parts, so many at once, and returns when all have ended. With
// t.Parallel they would queue behind the whole suite, while their proxies run idle.
func (s *scene) sideBySide(atOnce int, all parts) {
	var running errgroup.Group
	running.SetLimit(atOnce)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		running.Go(func() error {
			s.t.Run(name, func(t *testing.T) { all[name](s.in(t)) })
			return nil
		})
	}
	_ = running.Wait() // Each part reports to its own test.
}

func (s *scene) clear() {
	if s.t.Failed() {
		s.cluster.Dump()
		s.t.Logf("the cluster's logs are in %s", s.cluster.LogDir())
		return
	}
	ctx := context.Background()
	_ = s.cluster.Client.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}})
	for _, kind := range []string{"ProxyGroup", "Connector"} {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion("tailscale.com/v1alpha1")
		list.SetKind(kind + "List")
		_ = s.cluster.Client.List(ctx, list)
		for _, item := range list.Items {
			if item.GetName() == s.ns || strings.HasPrefix(item.GetName(), s.ns+"-") {
				_ = s.cluster.Client.Delete(ctx, &item)
			}
		}
	}
}

// apply applies YAML documents on the server side, by default in the scene's namespace.
func (s *scene) apply(manifests ...string) {
	s.t.Helper()
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.Join(manifests, "\n---\n"))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return
		}
		check(s.t, err)
		obj := &unstructured.Unstructured{}
		if check(s.t, yaml.Unmarshal(document, &obj.Object)); obj.Object == nil {
			continue
		}
		// Discovery lists a new kind a moment after its CRD is established.
		s.eventually(func(context.Context) error {
			_, err := s.cluster.Client.IsObjectNamespaced(obj)
			return err
		})
		if obj.GetNamespace() == "" {
			obj.SetNamespace(s.key(obj, obj.GetName()).Namespace)
		}
		check(s.t, s.chooseDatapath(obj))
		check(s.t, s.cluster.Client.Apply(s.t.Context(), client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test"), client.ForceOwnership))
	}
}

// kubectl runs kubectl, by default in the scene's namespace.
func (s *scene) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.cluster.Kubectl(s.t.Context(), append([]string{"-n", s.ns}, args...)...)
	check(s.t, err)
	return out
}

// eventually waits until the condition holds.
func (s *scene) eventually(condition func(context.Context) error) {
	s.t.Helper()
	check(s.t, lab.Wait(s.t.Context(), *patience, condition))
}

// key is the key of a named object of obj's kind: in the scene's namespace if
// the kind has namespaces, unless the name is written namespace/name.
func (s *scene) key(obj client.Object, name string) client.ObjectKey {
	if namespace, bare, ok := strings.Cut(name, "/"); ok {
		return client.ObjectKey{Namespace: namespace, Name: bare}
	}
	if namespaced, _ := s.cluster.Client.IsObjectNamespaced(obj); namespaced {
		return client.ObjectKey{Namespace: s.ns, Name: name}
	}
	return client.ObjectKey{Name: name}
}

// ours writes the name of an object in the operator's namespace, for key.
func (s *scene) ours(name string) string { return s.cluster.Namespace + "/" + name }

// get waits until the object exists, and reads it into obj.
func (s *scene) get(obj client.Object, name string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error { return s.cluster.Client.Get(ctx, s.key(obj, name), obj) })
}

// awaitObject reads an object into obj until accept, which looks at obj, takes it.
func (s *scene) awaitObject(obj client.Object, name string, accept func() bool) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		err := s.cluster.Client.Get(ctx, s.key(obj, name), obj)
		if err == nil && !accept() {
			err = fmt.Errorf("%s is not as wanted: %s", name, describe(obj))
		}
		return err
	})
}

// patch applies a JSON merge patch.
func (s *scene) patch(obj client.Object, name, patch string) {
	s.t.Helper()
	key := s.key(obj, name)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	check(s.t, s.cluster.Client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// remove deletes an object and waits until its finalizers have let it go. A
// controller may have made another of that name by then.
func (s *scene) remove(obj client.Object, name string) {
	s.t.Helper()
	s.get(obj, name)
	deleted := obj.GetUID()
	check(s.t, s.cluster.Client.Delete(s.t.Context(), obj))
	s.eventually(func(ctx context.Context) error {
		err := s.cluster.Client.Get(ctx, s.key(obj, name), obj)
		if err == nil && obj.GetUID() == deleted {
			return fmt.Errorf("%T %s is still there with finalizers %v", obj, name, obj.GetFinalizers())
		}
		return client.IgnoreNotFound(err)
	})
}

func (s *scene) awaitGone(obj client.Object, name string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		if err := s.cluster.Client.Get(ctx, s.key(obj, name), obj); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%T %s is still there with finalizers %v (%w)", obj, name, obj.GetFinalizers(), err)
		}
		return nil
	})
}

// awaitCondition waits until a condition has the status, and its reason and
// message together contain each text. It leaves the object in obj.
func (s *scene) awaitCondition(obj client.Object, name, conditionType string, status bool, texts ...string) metav1.Condition {
	s.t.Helper()
	var found metav1.Condition
	s.eventually(func(ctx context.Context) error {
		reflect.ValueOf(obj).Elem().SetZero()
		if err := s.cluster.Client.Get(ctx, s.key(obj, name), obj); err != nil {
			return err
		}
		c := meta.FindStatusCondition(conditionsOf(obj), conditionType)
		if c == nil || (c.Status == metav1.ConditionTrue) != status || !containsAll(c.Reason+" "+c.Message, texts) ||
			(c.ObservedGeneration != 0 && c.ObservedGeneration != obj.GetGeneration()) {
			return fmt.Errorf("%s of %s is %+v, want %t with %q", conditionType, name, c, status, texts)
		}
		found = *c
		return nil
	})
	return found
}

func conditionsOf(obj runtime.Object) []metav1.Condition {
	if svc, ok := obj.(*corev1.Service); ok {
		return svc.Status.Conditions
	}
	return *obj.(interface{ Conditions() *[]metav1.Condition }).Conditions()
}

// awaitEvent waits for an event about the object whose type, reason and
// message together contain each text.
func (s *scene) awaitEvent(obj client.Object, name string, texts ...string) {
	s.t.Helper()
	s.get(obj, name)
	s.eventually(func(ctx context.Context) error {
		events, err := s.eventsAbout(ctx, obj)
		if err != nil {
			return err
		}
		var seen []string
		for _, e := range events {
			if seen = append(seen, e.Type+" "+e.Reason+" "+e.Message); containsAll(seen[len(seen)-1], texts) {
				return nil
			}
		}
		return fmt.Errorf("no event about %s has %q; there are %q", name, texts, seen)
	})
}

// eventsAbout lists the events about an object that has been read. It names
// their namespace, as the API server has no index and decodes every event there.
func (s *scene) eventsAbout(ctx context.Context, obj client.Object) ([]corev1.Event, error) {
	var events corev1.EventList
	err := s.cluster.Client.List(ctx, &events, client.InNamespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault)),
		client.MatchingFields{"involvedObject.uid": string(obj.GetUID())})
	return events.Items, err
}

func containsAll(s string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s, text) })
}

// exposure waits for the one Exposure of an object in the scene, and until accept takes it.
func (s *scene) exposure(kind towlinev1.SourceKind, name string, accept func(*towlinev1.Exposure) bool) *towlinev1.Exposure {
	s.t.Helper()
	var found []towlinev1.Exposure
	s.eventually(func(ctx context.Context) error {
		var list towlinev1.ExposureList
		if err := s.cluster.Client.List(ctx, &list); err != nil {
			return err
		}
		found = slices.DeleteFunc(list.Items, func(e towlinev1.Exposure) bool {
			source := e.Spec.Source
			return source.Kind != kind || source.Name != name || (source.Namespace != "" && source.Namespace != s.ns)
		})
		if len(found) != 1 {
			return fmt.Errorf("%s %s has %d Exposures", kind, name, len(found))
		}
		if status := found[0].Status; !accept(&found[0]) {
			return fmt.Errorf("the Exposure of %s %s has status %+v", kind, name, describe(status))
		}
		return nil
	})
	return &found[0]
}

// describe writes an API object, or a part of one, for a failure's message.
func describe[T any](value T) string {
	text, _ := json.Marshal(value) // It has nothing that cannot be encoded.
	return string(text)
}

// onEveryReplica accepts an Exposure that its whole fleet serves.
func onEveryReplica(e *towlinev1.Exposure) bool {
	return e.Ready() && e.Status.Serving == e.Status.Replicas
}

// incarnation tells one run of a Pod's proxy from any other.
type incarnation struct {
	uid      types.UID
	restarts int32
}

// pods gives the Pods of a fleet by name.
func (s *scene) pods(fleet string) map[string]incarnation {
	s.t.Helper()
	var list corev1.PodList
	check(s.t, s.cluster.Client.List(s.t.Context(), &list, client.InNamespace(s.cluster.Namespace), client.MatchingLabels{"towline.dev/fleet": fleet}))
	pods := map[string]incarnation{}
	for _, pod := range list.Items {
		run := incarnation{uid: pod.UID}
		for _, status := range pod.Status.ContainerStatuses {
			run.restarts += status.RestartCount
		}
		pods[pod.Name] = run
	}
	return pods
}
