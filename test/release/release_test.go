package release_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/must"
)

// shipment is a release in a directory, and a cluster that knows no other Towline.
type shipment struct {
	t *testing.T
	// dir holds the clone, and dist the files of the release.
	dir, dist, version string
	// cli is the program from the release's archive.
	cli     programs.Program
	cluster *lab.Cluster
	laptop  *lab.Client
}

func TestWhatIsShippedServes(t *testing.T) {
	ctx := t.Context()
	built, err := fromGit.Path(ctx)
	must.Succeed(t, err)
	s := &shipment{t: t, dir: filepath.Dir(built)}
	s.unpack()
	pulled := s.pushAndPull()
	s.checkSBOM(pulled.Program, filepath.Join(s.dir, "clone", "dist", "image-linux-"+runtime.GOARCH+".cdx.json"))
	if out, err := runIn(ctx, s.dir, pulled.Program, "takeover"); err == nil || !strings.Contains(fmt.Sprint(out, err), "release's archive") {
		t.Errorf("takeover in the image gives %v: %s", err, out)
	}

	useless, err := exec.LookPath("false")
	must.Succeed(t, err)
	l := lab.New(t, lab.Options{})
	s.cluster, err = l.NewCluster(ctx, lab.ClusterOptions{
		Chart: filepath.Join(s.dist, "towline-"+s.version[1:]+".tgz"),
		Images: map[string]node.Image{"towline": {Program: useless}, repository + ":" + s.version: pulled,
			"towline:git": {Program: built, User: pulled.User}},
	})
	must.Succeed(t, err)
	must.Succeed(t, s.cluster.AddExampleImage(ctx))
	s.laptop, err = l.NewClient(ctx, lab.ClientOptions{})
	must.Succeed(t, err)

	t.Log("the pulled image, from the packaged chart")
	must.Succeed(t, s.cluster.Install(ctx))
	s.awaitServing(s.version)

	t.Log("the program that was built from a git URL")
	must.Succeed(t, s.cluster.Install(ctx, "operatorConfig: {image: {tag: git}}"))
	s.awaitServing("git")
	commit := s.run("git", "-C", "clone", "rev-parse", "HEAD")
	if out := s.run(built, "version"); !strings.Contains(out, "commit "+commit) {
		t.Errorf("it does not name commit %s:\n%s", commit, out)
	}

	t.Log("the plain manifest")
	settings := s.labSettings()
	s.uninstall()
	s.installManifest(settings)
	s.awaitServing(s.version)
	s.uninstall()
	if devices, services := l.Tailnet.Devices(), l.Tailnet.Services(); len(devices) != 1 || len(services) != 0 {
		t.Errorf("the tailnet keeps more than its laptop: %+v and %+v", devices, services)
	}
}

func (s *shipment) run(command ...string) string {
	s.t.Helper()
	out, err := runIn(s.t.Context(), s.dir, command...)
	must.Succeed(s.t, err)
	return out
}

func (s *shipment) kubectl(args ...string) {
	s.t.Helper()
	_, err := s.cluster.Kubectl(s.t.Context(), args...)
	must.Succeed(s.t, err)
}

// unpack finds the release, and takes the program from its archive.
func (s *shipment) unpack() {
	found, err := filepath.Glob(filepath.Join(s.dir, "clone", "dist", "v*"))
	if must.Succeed(s.t, err); len(found) != 1 {
		s.t.Fatalf("make dist made %q", found)
	}
	s.dist, s.version = found[0], filepath.Base(found[0])
	home := s.t.TempDir()
	s.run("tar", "-xzf", s.forThisMachine(".tar.gz"), "-C", home)
	path := filepath.Join(home, "towline")
	s.cli = programs.Program{Name: "released", Provide: func(context.Context) (string, error) { return path, nil }}
	if out := s.run(path, "version"); !strings.HasPrefix(out, "towline "+s.version+"\n") {
		s.t.Errorf("the release is %s, but its program says:\n%s", s.version, out)
	}
	s.checkSBOM(path, s.forThisMachine(".cdx.json"))
	if binary, err := os.ReadFile(path); err != nil || !strings.Contains(string(binary), "towline.dev/repository: "+repository) {
		s.t.Errorf("the chart that is built in does not name the image's repository (%v)", err)
	}
}

func (s *shipment) forThisMachine(suffix string) string {
	return filepath.Join(s.dist, "towline-"+s.version+"-linux-"+runtime.GOARCH+suffix)
}

// pushAndPull gives the image as a node would have it.
func (s *shipment) pushAndPull() node.Image {
	listener, err := net.Listen("tcp", registryAddress)
	must.Succeed(s.t, err)
	defer listener.Close()
	go func() { _ = http.Serve(listener, registry.New(registry.Logger(log.New(io.Discard, "", 0)))) }()
	s.run("make", "-C", "clone", "image", "PUSH="+repository, "PLATFORMS=linux/"+runtime.GOARCH)

	tag, err := name.NewTag(repository + ":" + s.version)
	must.Succeed(s.t, err)
	image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	must.Succeed(s.t, err)
	config, err := image.ConfigFile()
	must.Succeed(s.t, err)
	root, files := s.t.TempDir(), mutate.Extract(image)
	defer files.Close()
	unpack := exec.CommandContext(s.t.Context(), "tar", "-xf", "-", "-C", root)
	unpack.Stdin = files
	_, err = sandbox.Output(unpack)
	must.Succeed(s.t, err)

	uid, _, _ := strings.Cut(config.Config.User, ":")
	user, err := strconv.ParseInt(uid, 10, 64)
	must.Succeed(s.t, err)
	return node.Image{Program: filepath.Join(root, config.Config.Entrypoint[0]), User: user}
}

// checkSBOM fails unless an SBOM describes a program.
func (s *shipment) checkSBOM(program, sbom string) {
	binary, err := os.ReadFile(program)
	must.Succeed(s.t, err)
	encoded, err := os.ReadFile(sbom)
	must.Succeed(s.t, err)
	var bom cdx.BOM
	must.Succeed(s.t, json.Unmarshal(encoded, &bom))
	if got, want := (*bom.Metadata.Component.Hashes)[0].Value, fmt.Sprintf("%x", sha256.Sum256(binary)); got != want {
		s.t.Errorf("the SBOM is for %s, and the program is %s", got, want)
	}
	if !slices.ContainsFunc(*bom.Components, func(c cdx.Component) bool {
		return strings.HasPrefix(c.PackageURL, "pkg:golang/tailscale.com@v1.")
	}) {
		s.t.Error("the SBOM lacks tailscale.com")
	}
}

// awaitServing applies the quick start, and waits until it is served with only Pods of one tag.
func (s *shipment) awaitServing(tag string) {
	s.t.Helper()
	s.kubectl("apply", "--filename="+filepath.Join(s.dir, "clone", "examples", "quickstart"))
	lab.Eventually(s.t, func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.cluster.Client.List(ctx, &pods, client.InNamespace(s.cluster.Namespace)); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if image := pod.Spec.Containers[0].Image; image != repository+":"+tag {
				return fmt.Errorf("%s runs %s", pod.Name, image)
			}
		}
		_, err := s.laptop.Get(ctx, "https://hello."+lab.Domain)
		return err
	})
}

func (s *shipment) uninstall() {
	s.t.Helper()
	out, err := s.cluster.Run(s.t.Context(), s.cli, "", "uninstall", "--yes")
	if err != nil {
		s.t.Fatalf("%v\n%s", err, out)
	}
}

// labSettings are the variables that lead the operator to the lab's tailnet and authorities.
func (s *shipment) labSettings() (settings []string) {
	operator := &appsv1.Deployment{}
	must.Succeed(s.t, s.cluster.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.cluster.Namespace, Name: "operator"}, operator))
	for _, v := range operator.Spec.Template.Spec.Containers[0].Env {
		if strings.HasPrefix(v.Name, "TOWLINE_") || v.Name == "OPERATOR_LOGIN_SERVER" {
			settings = append(settings, v.Name+"="+v.Value)
		}
	}
	return settings
}

// installManifest gives the credential last, so that no operator starts with the default control plane.
func (s *shipment) installManifest(settings []string) {
	namespace := "--namespace=" + s.cluster.Namespace
	s.kubectl("apply", "--filename="+filepath.Join(s.dist, "towline-"+s.version+".yaml"))
	s.kubectl("rollout", "pause", namespace, "deployment/operator")
	s.kubectl(append([]string{"set", "env", namespace, "deployment/operator"}, settings...)...)
	s.kubectl("delete", namespace, "replicasets", "--selector=app=operator", "--cascade=foreground")
	s.kubectl("rollout", "resume", namespace, "deployment/operator")
	s.kubectl("create", "secret", "generic", namespace, "operator-oauth",
		"--from-literal=client_id="+s.cluster.Credential.ClientID, "--from-literal=client_secret="+s.cluster.Credential.Secret)
	s.kubectl("rollout", "status", namespace, "--timeout="+lab.Patience.String(), "deployment/operator")
}
