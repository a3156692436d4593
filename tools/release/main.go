// Command release builds what Towline ships, with no container engine: the
// image (`make image`), and the files of a release (`make dist`). Everything
// has the version in the chart's Chart.yaml. Nothing records a time or a path,
// so one commit and one Go version give the same bytes on any machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	tailscaleroot "tailscale.com"
)

// versionVariable is what `towline version` prints.
const versionVariable = "github.com/towline-k8s/towline/internal/cli.version"

// libraryStamps give the version that devices report to the control plane. Without
// them the Tailscale library takes itself for a development build, or a broken one.
var libraryStamps = fmt.Sprintf("-X tailscale.com/version.shortStamp=%s -X tailscale.com/version.longStamp=%[1]s-towline",
	strings.TrimSpace(tailscaleroot.VersionDotTxt))

// release is one run of the command.
type release struct {
	// root is the checkout, and pkg the entry point in it.
	root, pkg string
	out       string
	platforms []platform
	// repository is where the image is, or is to go.
	repository string
	roots      string
	progress   io.Writer

	chart *chart.Chart
}

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, progress io.Writer) error {
	if len(args) == 0 || (args[0] != "image" && args[0] != "dist") {
		return errors.New("say what to build: image or dist")
	}
	r := &release{progress: progress}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.StringVar(&r.root, "root", ".", "the checkout's `directory`")
	flags.StringVar(&r.pkg, "package", "./cmd/towline", "Go `package` of the entry point")
	flags.StringVar(&r.out, "out", "dist", "`directory` for the results")
	build, platforms := r.dist, "linux/amd64,linux/arm64,darwin/arm64"
	if args[0] == "image" {
		build, platforms = r.image, "linux/amd64,linux/arm64"
		flags.StringVar(&r.roots, "ca-roots", os.Getenv("CA_ROOTS"),
			"PEM `file` of the authorities to trust (default: $CA_ROOTS, else Mozilla's)")
		flags.StringVar(&r.repository, "push", "", "also push to `registry/name[:tag]`, with Docker's or Podman's stored login")
	} else {
		flags.StringVar(&r.repository, "image", "", "the `registry/name` that the chart and the manifest pull from")
	}
	flags.StringVar(&platforms, "platforms", platforms, "what to compile for")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag", flags.Arg(0))
	}
	if err := errors.Join(r.setPlatforms(platforms), r.loadChart()); err != nil {
		return err
	}
	return build(ctx)
}

func (r *release) setPlatforms(list string) error {
	for _, text := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		parts := strings.Split(text, "/")
		if len(parts) != 2 || parts[0] == "" || parts[1] == "" {
			return fmt.Errorf("%q is not a platform: write it like linux/amd64", text)
		}
		r.platforms = append(r.platforms, platform{parts[0], parts[1]})
	}
	if len(r.platforms) == 0 {
		return errors.New("name a platform, such as linux/amd64")
	}
	return nil
}

func (r *release) loadChart() (err error) {
	if r.chart, err = loader.LoadDir(filepath.Join(r.root, chartDir)); err != nil {
		return fmt.Errorf("reading the chart: %w", err)
	}
	if meta := r.chart.Metadata; meta.AppVersion != "v"+meta.Version {
		return fmt.Errorf("the chart has version %s and appVersion %s: set appVersion to v%[1]s", meta.Version, meta.AppVersion)
	}
	return nil
}

// version is such as v1.2.3.
func (r *release) version() string { return r.chart.Metadata.AppVersion }

func (r *release) say(format string, args ...any) { fmt.Fprintf(r.progress, format+"\n", args...) }

// program is what ships for one platform.
type program struct{ binary, licenses []byte }

// compile builds a static binary in dir, with further flags for `go build`.
func (r *release) compile(ctx context.Context, p platform, dir string, flags ...string) (program, error) {
	r.say("Compiling %s for %s", r.version(), p)
	binary, err := filepath.Abs(filepath.Join(dir, p.os+"-"+p.arch, "towline"))
	if err != nil {
		return program{}, err
	}
	args := []string{"build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w " + libraryStamps + " -X " + versionVariable + "=" + r.version()}
	cmd := exec.CommandContext(ctx, "go", slices.Concat(args, flags, []string{"-o", binary, r.pkg})...)
	// The builder's own GOAMD64 or GOARM64 would shut out older processors.
	cmd.Dir, cmd.Env = r.root, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch, "GOAMD64=v1", "GOARM64=v8.0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return program{}, fmt.Errorf("compiling %s for %s: %w\n%s", r.pkg, p, err, out)
	}
	var built program
	if built.binary, err = os.ReadFile(binary); err != nil {
		return program{}, err
	}
	built.licenses, err = r.licenses(ctx, built.binary)
	return built, err
}
