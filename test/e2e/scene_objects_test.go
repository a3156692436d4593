package e2e_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
)

// This file reads and writes the objects of a scene.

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

// applyFromDisk applies files of manifests, as readFile gives them.
func (s *scene) applyFromDisk(paths ...string) {
	s.t.Helper()
	var manifests []string
	for _, path := range paths {
		manifests = append(manifests, s.readFile(path))
	}
	s.apply(manifests...)
}

// readFile gives a file of manifests, with the scene's domain in place of the lab's first.
func (s *scene) readFile(path string) string {
	s.t.Helper()
	content, err := os.ReadFile(path)
	check(s.t, err)
	return strings.ReplaceAll(string(content), lab.Domain, s.tailnet.Domain())
}

// kubectl runs kubectl, by default in the scene's namespace.
func (s *scene) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.cluster.Kubectl(s.t.Context(), append([]string{"-n", s.ns}, args...)...)
	check(s.t, err)
	return out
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

// setAnnotation sets one annotation, or with "" removes it.
func (s *scene) setAnnotation(obj client.Object, name, key, value string) {
	s.t.Helper()
	encoded := "null"
	if value != "" {
		encoded = strconv.Quote(value)
	}
	s.patch(obj, name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, encoded))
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
