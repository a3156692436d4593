package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/realnode"
)

// realNodeAPIFlags turn on the kind of neverPull.
var realNodeAPIFlags = []string{
	"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
}

// neverPull makes every Pod use the images that its node was given, whatever its manifest says.
const neverPull = `apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: never-pull}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, c,
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/imagePullPolicy", value: "Never"})
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?initContainers.orValue([]).transformList(i, c,
            JSONPatch{op: "add", path: "/spec/initContainers/" + string(i) + "/imagePullPolicy", value: "Never"})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: never-pull}
spec: {policyName: never-pull}`

// Node returns the real node of a name, or nil.
func (c *Cluster) Node(name string) *realnode.Node {
	if i := slices.IndexFunc(c.Nodes, func(n *realnode.Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// AddImage lets Pods run an image of local programs. Real nodes know it under the given tags, and the model under any.
func (c *Cluster) AddImage(ctx context.Context, repository string, spec node.Image, tags ...string) error {
	if c.Agent != nil {
		c.Agent.SetImage(repository, spec)
		return nil
	}
	var references []string
	for _, tag := range tags {
		references = append(references, repository+":"+tag)
	}
	image, err := realnode.Build(ctx, spec, references...)
	if err != nil {
		return err
	}
	return c.LoadImage(ctx, image)
}

// LoadImage gives an image to every real node, with the lab's authorities as its system trust.
func (c *Cluster) LoadImage(ctx context.Context, image realnode.Image) error {
	image, err := image.Trusting(c.cfg.CABundle, c.cfg.ExtraEnv...)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, member := range c.Nodes {
		group.Go(func() error { return member.Load(ctx, image) })
	}
	return group.Wait()
}

// realImages are those that every node starts with.
func (c *Cluster) realImages(ctx context.Context) ([]realnode.Image, error) {
	dns, err := coreDNSImage(ctx)
	if err != nil {
		return nil, err
	}
	images := append([]realnode.Image{dns}, c.cfg.BuiltImages...)
	for reference, spec := range c.cfg.Images {
		image, err := realnode.Build(ctx, spec, reference)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	for i := range images {
		if images[i], err = images[i].Trusting(c.cfg.CABundle, c.cfg.ExtraEnv...); err != nil {
			return nil, err
		}
	}
	return images, nil
}

func (c *Cluster) startRealNodes(ctx context.Context) error {
	images, err := c.realImages(ctx)
	if err != nil {
		return err
	}
	path, err := c.writeKubeconfig(agentUser, c.RESTConfig.Host)
	if err != nil {
		return err
	}
	kubeconfig, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	n := c.Network
	c.Nodes = make([]*realnode.Node, len(n.Nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.forbidPulls(ctx) })
	for i, member := range n.Nodes {
		group.Go(func() (err error) {
			c.Nodes[i], err = realnode.Start(ctx, realnode.Config{
				Name: member.Name, Zone: fmt.Sprintf("zone-%d", i+1),
				Router: c.Netns, Link: fmt.Sprintf("c%d-%s", n.index, member.Name),
				Address: netip.PrefixFrom(member.Addresses[0], 24), Pods: n.nodePods(i), ClusterDNS: n.DNS,
				Kubeconfig: kubeconfig, SyncFrequency: c.cfg.VolumeRefresh,
				KubeProxyConfig: fmt.Appendf(nil, kubeProxyConfig,
					realnode.KubeconfigPath, member.Name, commaList(n.Pods), cmp.Or(c.cfg.KubeProxyPause, time.Second)),
				Images: images, Disk: c.statePath(member.Name), LogDir: filepath.Join(c.logDir, member.Name),
			})
			if err != nil {
				return err
			}
			c.cleanup.Add(c.Nodes[i].Close)
			return c.AwaitNode(ctx, member.Name)
		})
	}
	return group.Wait()
}

// AwaitNode waits until a Node is ready, and free of the taints that say otherwise.
func (c *Cluster) AwaitNode(ctx context.Context, name string) error {
	return c.apiServer.Load().Await(ctx, func(ctx context.Context) error {
		var found corev1.Node
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &found); err != nil {
			return err
		}
		ready := slices.ContainsFunc(found.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || len(found.Spec.Taints) > 0 {
			return fmt.Errorf("%s has the conditions %v and the taints %v", name, found.Status.Conditions, found.Spec.Taints)
		}
		return nil
	})
}

// forbidPulls returns once neverPull is in force.
func (c *Cluster) forbidPulls(ctx context.Context) error {
	if err := c.Apply(ctx, neverPull); err != nil {
		return err
	}
	return c.apiServer.Load().Await(ctx, func(ctx context.Context) error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "trial"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "trial", Image: "trial"}}},
		}
		if err := c.Client.Create(ctx, pod, client.DryRunAll); err != nil {
			return err
		}
		if policy := pod.Spec.Containers[0].ImagePullPolicy; policy != corev1.PullNever {
			return fmt.Errorf("a new Pod has the pull policy %s", policy)
		}
		return nil
	})
}
