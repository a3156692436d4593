package chart

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

const (
	chartDir  = "../../charts/towline"
	namespace = "tailnet"
)

// helm runs the program with values on its standard input, and with no cluster.
func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	return helmOf(t, programs.Helm, values, args...)
}

func helmOf(t *testing.T, program programs.Program, values string, args ...string) (string, error) {
	t.Helper()
	path, err := program.Path(t.Context())
	must.Succeed(t, err)
	cmd := exec.CommandContext(t.Context(), path, append(args, "--namespace", namespace, "--values", "-")...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	cmd.Stdin = strings.NewReader(values)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

// copyChart returns a private copy of the chart. Reading the files here also
// lets Go's test cache see that the tests depend on them.
func copyChart(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must.Succeed(t, os.CopyFS(dir, os.DirFS(chartDir)))
	return dir
}

// manifests holds rendered documents by "<kind>/<name>".
type manifests map[string]string

func render(t *testing.T, values string) manifests {
	t.Helper()
	out, err := helm(t, values, "template", "release", copyChart(t))
	must.Succeed(t, err)
	return split(t, out)
}

func split(t *testing.T, stream string) manifests {
	t.Helper()
	docs := manifests{}
	for doc := range strings.SplitSeq(stream, "\n---\n") {
		var head metav1.PartialObjectMetadata
		must.Succeed(t, yaml.Unmarshal([]byte(doc), &head))
		docs[head.Kind+"/"+head.Name] = doc + "\n"
	}
	return docs
}

// get decodes a document strictly, so a misspelt or repeated key fails the test.
func get[T any](t *testing.T, docs manifests, key string) T {
	t.Helper()
	if docs[key] == "" {
		t.Fatalf("%s was not rendered", key)
	}
	var obj T
	must.Succeed(t, yaml.UnmarshalStrict([]byte(docs[key]), &obj))
	return obj
}

func operatorPod(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	return get[appsv1.Deployment](t, render(t, "installCRDs: false\n"+values), "Deployment/operator").Spec.Template.Spec
}

func variable(pod corev1.PodSpec, name string) string {
	for _, env := range pod.Containers[0].Env {
		if env.Name == name {
			return env.Value
		}
	}
	return ""
}

// notes renders NOTES.txt, which `helm template` leaves out, by way of a
// template that includes it.
func notes(t *testing.T, values string) string {
	t.Helper()
	const wrapper = `notes: {{ include "towline/templates/NOTES.txt" . | toJson }}`
	dir := copyChart(t)
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "templates", "wrapper.yaml"), []byte(wrapper), 0o600))
	out, err := helm(t, "installCRDs: false\n"+values, "template", "release", dir, "--show-only", "templates/wrapper.yaml")
	must.Succeed(t, err)
	var doc struct{ Notes string }
	must.Succeed(t, yaml.Unmarshal([]byte(out), &doc))
	return doc.Notes
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must.Succeed(t, err)
	return string(data)
}
