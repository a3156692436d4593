package livetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/lab/cluster"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// kube is shared by the tests, each of which has a namespace of its own.
var kube *cluster.Cluster

func TestMain(m *testing.M) {
	sandbox.Enter(func(ctx context.Context) error {
		return errors.Join(programs.InstallSystemTools(ctx), programs.Prepare(ctx,
			programs.APIServer, programs.ControllerManager, programs.Scheduler, programs.KubeProxy,
			programs.Kubectl, programs.Etcd, programs.App))
	})
	ctrllog.SetLogger(logr.Discard())
	program, err := programs.App.Path(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	kube, err = cluster.Start(context.Background(), cluster.Config{
		Family:        cluster.DualStack,
		Images:        map[string]node.Image{"lab-app": {Program: program, User: 65532}, "shell": {Program: "/bin/sh"}},
		CABundle:      []byte("trusted"),
		ExtraEnv:      []string{"EXTRA=everywhere"},
		VolumeRefresh: 500 * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := kube.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// space is one test's namespace.
type space struct {
	*testing.T
	name string
}

func newSpace(t *testing.T, manifests string) space {
	t.Parallel()
	s := space{t, strings.ToLower(t.Name())}
	s.kubectl("create", "namespace", s.name)
	s.eventually(func() error { return s.get("default", &corev1.ServiceAccount{}) })
	s.apply(manifests)
	return s
}

func (s space) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s space) eventually(check func() error) {
	s.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			s.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s space) apply(manifests string) {
	s.Helper()
	_, err := kube.Run(s.Context(), programs.Kubectl, manifests, "apply", "--namespace", s.name, "--filename=-")
	s.must(err)
}

func (s space) kubectl(args ...string) {
	s.Helper()
	_, err := kube.Kubectl(s.Context(), append(args, "--namespace", s.name)...)
	s.must(err)
}

func (s space) get(name string, into client.Object) error {
	return kube.Client.Get(s.Context(), client.ObjectKey{Namespace: s.name, Name: name}, into)
}

// await waits until the Pod's summary holds all the words.
func (s space) await(name string, words ...string) *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{}
	s.eventually(func() error {
		*pod = corev1.Pod{}
		if err := s.get(name, pod); err != nil {
			return err
		}
		if err := holds(summary(pod), words...); err != nil {
			logs, _ := kube.Agent.Logs(s.name, name)
			return fmt.Errorf("Pod %s: %w\n%s", name, err, logs)
		}
		return nil
	})
	return pod
}

func summary(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase), pod.Status.Reason}
	for _, c := range pod.Status.Conditions {
		words = append(words, fmt.Sprintf("(%s=%s)", c.Type, c.Status), c.Reason)
	}
	for _, c := range pod.Status.ContainerStatuses {
		words = append(words, fmt.Sprintf("restarts=%d", c.RestartCount))
		if c.State.Waiting != nil {
			words = append(words, c.State.Waiting.Reason, c.State.Waiting.Message)
		}
	}
	return strings.Join(words, " ")
}

const (
	ready   = "(Ready=True)"
	unready = "(Ready=False)"
)

func holds(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("no %q in:\n%s", word, text)
		}
	}
	return nil
}

func (s space) logs(pod string) string {
	s.Helper()
	logs, err := kube.Agent.Logs(s.name, pod)
	s.must(err)
	return logs
}

func (s space) shell(pod, script string) string {
	s.Helper()
	output, err := kube.Agent.Exec(s.Context(), s.name, pod, "", "sh", "-c", script)
	s.must(err)
	return output
}

func (s space) network(pod string) *node.PodNetwork {
	s.Helper()
	network, err := kube.Agent.Network(s.name, pod)
	s.must(err)
	return network
}

func (s space) fetch(from, url string) (reply app.Reply, err error) {
	web := http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: s.network(from).DialContext, DisableKeepAlives: true}}
	response, err := web.Get(url)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// pod returns a manifest. The Pod has the label app=<name>.
func pod(name, spec string) string {
	return fmt.Sprintf("\n---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {%s}}\n", name, spec)
}

// appContainer is the start of a Pod's containers, open for more fields.
const appContainer = `containers: [{name: app, image: "example.com/lab-app:v1", ports: [{name: web, containerPort: 8080}],
  readinessProbe: {httpGet: {path: /readyz, port: web}, periodSeconds: 1, failureThreshold: 1}`
