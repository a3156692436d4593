package e2e_test

import (
	"os"
	"regexp"
	"strings"

	"github.com/towline-k8s/towline/lab"
)

// This file reads and writes the objects of a scene.

// applyFromDisk applies files of manifests, as readFile gives them.
func (s *scene) applyFromDisk(paths ...string) {
	s.t.Helper()
	var manifests []string
	for _, path := range paths {
		manifests = append(manifests, s.readFile(path))
	}
	s.apply(manifests...)
}

// exampleImage is the image of examples/quickstart.
var exampleImage = regexp.MustCompile(lab.ExampleRepository + `:\S+`)

// readFile gives a file of manifests, with the scene's domain in place of the lab's first, and the lab's app in place of the examples'.
func (s *scene) readFile(path string) string {
	s.t.Helper()
	content, err := os.ReadFile(path)
	check(s.t, err)
	return strings.ReplaceAll(exampleImage.ReplaceAllString(string(content), "lab-app"), lab.Domain, s.tailnet.Domain())
}

// kubectl runs kubectl, by default in the scene's namespace.
func (s *scene) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.cluster.Kubectl(s.t.Context(), append([]string{"-n", s.ns}, args...)...)
	check(s.t, err)
	return out
}

// ours writes the name of an object in the operator's namespace, for key.
func (s *scene) ours(name string) string { return s.cluster.Namespace + "/" + name }
