package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/charts"
	"github.com/towline-k8s/towline/internal/kube/sanitize"
	"github.com/towline-k8s/towline/internal/operator"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/test/internal/secrecy"
)

// world is an API server with a running operator, its tailnet, and the stand-ins.
type world struct {
	api        *apiserver.Server
	tailnet    *control.Server
	credential control.Credential
	proxies    *proxies
	// log has the operator's lines, and writes the method and path of each of its requests but GET.
	log, writes lines

	// dir has the chart, and the files that the operator's Pod would mount.
	dir     string
	closers []func() error
}

func (w *world) start(ctx context.Context) (err error) {
	logger := logr.FromSlogHandler(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	if w.dir, err = os.MkdirTemp("", "towline-controllers-"); err != nil {
		return err
	}
	w.closers = append(w.closers, func() error { return os.RemoveAll(w.dir) })
	// The embedded chart is used so that Go's test cache sees an edit of it.
	if err := os.CopyFS(w.dir, charts.Files); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, tsv1.AddToScheme, towlinev1.AddToScheme,
		gatewayv1.Install)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	crds, err := gatewayapi.Files(ctx, gatewayapi.Source, gatewayapi.Standard, "gatewayclasses", "gateways", "httproutes", "tcproutes")
	if err != nil {
		return err
	}
	crds = append(crds, filepath.Join(w.dir, charts.Dir, "generated", "crds"))
	if w.api, err = apiserver.Start(ctx, apiserver.Options{Scheme: scheme, CRDs: crds}); err != nil {
		return err
	}
	w.closers = append(w.closers, w.api.Close)
	if w.tailnet, err = control.Start(control.Options{ServiceQuota: math.MaxInt}); err != nil {
		return err
	}
	w.closers = append(w.closers, w.tailnet.Close)
	w.credential = w.tailnet.AddCredential(control.Credential{})

	if w.proxies, err = newProxies(w.api); err != nil {
		return err
	}
	w.proxies.know(w.tailnet)
	w.background(ctx, "the stand-ins", w.proxies.run)
	return w.startOperator(ctx)
}

func (w *world) startOperator(ctx context.Context) error {
	settings, err := w.install(ctx)
	if err != nil {
		return fmt.Errorf("installing the chart: %w", err)
	}
	// With nobody to restart it, the operator must not lose a lease on a busy machine.
	settings.MetricsAddress, settings.ProbeAddress, settings.LeaderElection = "0", "0", false

	config := rest.CopyConfig(w.api.Config)
	config.Impersonate.UserName = operatorAccount
	if err := awaitRights(ctx, config, w.api.Client.Scheme()); err != nil {
		return err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeRecorder{next, &w.writes} })
	sanitize.Responses(config)
	w.background(ctx, "the operator", func(ctx context.Context) error { return operator.Run(ctx, config, settings) })
	return nil
}

// background runs a part of the world until close. One that fails says so at once, as the tests only time out.
func (w *world) background(ctx context.Context, name string, run func(context.Context) error) {
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		err := run(ctx)
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s stopped: %v\n", name, err)
		}
		ended <- err
	}()
	w.closers = append(w.closers, func() error {
		stop()
		return <-ended
	})
}

func (w *world) close() (err error) {
	for _, closer := range slices.Backward(w.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// findLeaks looks for keys and tokens in the operator's log and in all that it tells users.
func (w *world) findLeaks(ctx context.Context) error {
	texts, err := secrecy.Told(ctx, w.api.Client)
	texts["the operator's log"] = strings.Join(w.log.with(""), "")
	return errors.Join(err, texts.Leaks(w.credential.Secret))
}

// lines keeps each write as one line.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, string(line))
	return len(line), nil
}

// with gives the lines that have a text.
func (l *lines) with(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.all), func(line string) bool { return !strings.Contains(line, text) })
}

type writeRecorder struct {
	next   http.RoundTripper
	writes *lines
}

func (r writeRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		fmt.Fprintln(r.writes, req.Method, req.URL.Path)
	}
	return r.next.RoundTrip(req)
}
