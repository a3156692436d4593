package programs

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const (
	kubernetesMinor   = "1.34"
	kubernetesVersion = kubernetesMinor + ".3"
	kubernetesRelease = "https://dl.k8s.io/release/v" + kubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/"
	helmVersion       = "3.19.0"
)

// The programs that are taken from PATH if their version fits, and are fetched otherwise.
var (
	APIServer         = kubernetes("kube-apiserver", "--version")
	ControllerManager = kubernetes("kube-controller-manager", "--version")
	Scheduler         = kubernetes("kube-scheduler", "--version")
	KubeProxy         = kubernetes("kube-proxy", "--version")
	Kubectl           = kubernetes("kubectl", "version", "--client")
	Helm              = Program{Name: "helm", Provide: provideHelm}
)

func kubernetes(name string, versionArgs ...string) Program {
	return Program{Name: name, Provide: func(ctx context.Context) (string, error) {
		if path, ok := onPath(ctx, name, " v"+kubernetesMinor+".", versionArgs...); ok {
			return path, nil
		}
		return cached(ctx, "kubernetes-"+kubernetesVersion, "bin/"+name, func(dir string) error {
			pin := "=" + kubernetesVersion
			condaErr := fromConda(ctx, dir, "kubernetes-server"+pin, "kubernetes-node"+pin, "kubernetes-client"+pin)
			if condaErr == nil {
				return nil
			}
			announce("Downloading %s %s", name, kubernetesVersion)
			if err := download(ctx, kubernetesRelease+name, filepath.Join(dir, "bin", name)); err != nil {
				return errors.Join(condaErr, err)
			}
			return nil
		})
	}}
}

func provideHelm(ctx context.Context) (string, error) {
	if path, ok := onPath(ctx, "helm", "v3.", "version", "--short"); ok {
		return path, nil
	}
	return cached(ctx, "helm-"+helmVersion, "bin/helm", func(dir string) error {
		condaErr := fromConda(ctx, dir, "kubernetes-helm="+helmVersion)
		if condaErr == nil {
			return nil
		}
		announce("Building helm, which takes a few minutes once")
		install := goCommand(ctx, os.TempDir(), "install", "helm.sh/helm/v3/cmd/helm@v"+helmVersion)
		install.Env = append(install.Env, "GOBIN="+filepath.Join(dir, "bin"))
		if err := run(install); err != nil {
			return errors.Join(condaErr, err)
		}
		return nil
	})
}

// fromConda makes dir an environment that holds the packages.
func fromConda(ctx context.Context, dir string, packages ...string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return err
	}
	announce("Installing %v from conda-forge", packages)
	args := append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--channel", "conda-forge"}, packages...)
	return run(exec.CommandContext(ctx, micromamba, args...))
}
