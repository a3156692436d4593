package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/config"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/lab"
)

const (
	className  = "tailscale"
	projectURL = "https://github.com/towline-k8s/towline"
)

var profiles = []suite.ConformanceProfileName{
	suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName,
	suite.GatewayTLSConformanceProfileName, suite.GatewayTCPConformanceProfileName,
	suite.GatewayUDPConformanceProfileName,
}

// suiteRun is what the run on a client is told.
type suiteRun struct {
	options
	Plane string
	// Server is the URL of the API server, and Source the directory of the suite's module.
	Server, Source string
}

// selectTests gives the named tests, or with no names all.
func selectTests(list string) ([]suite.ConformanceTest, error) {
	if list == "" {
		return tests.ConformanceTests, nil
	}
	var selected []suite.ConformanceTest
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(tests.ConformanceTests, func(test suite.ConformanceTest) bool { return test.ShortName == name })
		if i < 0 {
			return nil, fmt.Errorf("the suite has no test %q: give names such as HTTPRouteWeight", name)
		}
		selected = append(selected, tests.ConformanceTests[i])
	}
	return selected, nil
}

// runSuite runs the suite as a Go test, which is the form that the suite has, and exits with its result.
func runSuite(encoded string) error {
	var r suiteRun
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	os.Args = []string{os.Args[0], "-test.v", "-test.parallel=16", "-test.timeout=" + r.Timeout.String()}
	matchAll := func(string, string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "Conformance", F: func(t *testing.T) {
		if err := r.run(t); err != nil {
			r.sayf("%v", err)
			t.Fatal(err)
		}
	}}}, nil, nil)
	return nil
}

func (r suiteRun) sayf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", r.Plane, fmt.Sprintf(format, args...))
}

func (r suiteRun) run(t *testing.T) error {
	selected, err := selectTests(r.Tests)
	if err != nil {
		return err
	}
	s, err := r.newSuite(t.Context())
	if err != nil {
		return err
	}
	selected = slices.Clone(selected)
	passed, skipped := 0, 0
	for i, test := range selected {
		if missing := sets.New(test.Features...).Difference(s.SupportedFeatures); missing.Len() > 0 {
			skipped++
			r.sayf("skip %s, which needs %s", test.ShortName, sets.List(missing))
		}
		selected[i].Test = r.announced(test, &passed)
	}
	s.Setup(t, selected)
	// The suite gives its report only after the test that ran it has ended.
	t.Run("suite", func(t *testing.T) { err = s.Run(t, selected) })
	if err != nil {
		return err
	}
	r.sayf("%d passed, %d failed, %d skipped", passed, len(selected)-passed-skipped, skipped)
	if passed+skipped < len(selected) || r.Tests != "" && skipped > 0 {
		err = errors.New("not every test passed")
	}
	if r.Tests != "" {
		return err
	}
	return cmp.Or(r.writeReport(s), err)
}

// announced makes a test tell its result as soon as it ends.
func (r suiteRun) announced(test suite.ConformanceTest, passed *int) func(*testing.T, *suite.ConformanceTestSuite) {
	return func(t *testing.T, s *suite.ConformanceTestSuite) {
		start := time.Now()
		t.Cleanup(func() {
			result := "FAIL"
			if !t.Failed() && !t.Skipped() {
				result = "ok  "
				*passed++
			}
			r.sayf("%s %s (%.1fs)", result, test.ShortName, time.Since(start).Seconds())
		})
		test.Test(t, s)
	}
}

// newSuite sets the suite up to test exactly the features that the GatewayClass claims.
func (r suiteRun) newSuite(ctx context.Context) (*suite.ConformanceTestSuite, error) {
	kinds := runtime.NewSchemeBuilder(gatewayv1.Install, apiextensionsv1.AddToScheme)
	api := &rest.Config{Host: r.Server, QPS: -1}
	objects, clientErr := client.New(api, client.Options{})
	clientset, clientsetErr := kubernetes.NewForConfig(api)
	manifests, manifestsErr := adaptManifests(os.DirFS(r.Source), r.Mode)
	if err := errors.Join(kinds.AddToScheme(scheme.Scheme), clientErr, clientsetErr, manifestsErr); err != nil {
		return nil, err
	}
	err := lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		class := &gatewayv1.GatewayClass{}
		if err := objects.Get(ctx, client.ObjectKey{Name: className}, class); err != nil || len(class.Status.SupportedFeatures) > 0 {
			return err
		}
		return errors.New("the GatewayClass claims no feature")
	})
	if err != nil {
		return nil, err
	}
	return suite.NewConformanceTestSuite(suite.ConformanceOptions{
		Client: objects, Clientset: clientset, RestConfig: api, ManifestFS: []fs.FS{manifests},
		ConfigurableOptions: suite.ConfigurableOptions{
			GatewayClassName: className, TimeoutConfig: timeouts(r.Patience), Mode: r.Plane + "-" + r.Mode,
			CleanupTestResources: true, ConformanceProfiles: profiles,
			// Side by side, the tests would start dozens of proxies at once.
			DisableParallelTests: true,
			Implementation: confv1.Implementation{
				Organization: "towline-k8s", Project: "towline", URL: projectURL, Version: "main",
				Contact: []string{projectURL + "/issues"},
			},
		},
	})
}

// timeouts gives up on a condition sooner than the suite would.
func timeouts(patience time.Duration) config.TimeoutConfig {
	c := config.DefaultTimeoutConfig()
	for _, limit := range []*time.Duration{
		&c.GatewayMustHaveAddress, &c.GatewayMustHaveCondition, &c.GatewayStatusMustHaveListeners, &c.GatewayListenersMustHaveConditions,
		&c.HTTPRouteMustNotHaveParents, &c.HTTPRouteMustHaveCondition, &c.TLSRouteMustHaveCondition, &c.RouteMustHaveParents,
		&c.ListenerSetMustHaveCondition, &c.ListenerSetListenersMustHaveConditions,
		&c.TCPRouteMustHaveCondition, &c.UDPRouteMustHaveCondition, &c.MaxTimeToConsistency, &c.DefaultTestTimeout,
	} {
		*limit = min(*limit, patience)
	}
	c.NamespacesMustBeReady = min(c.NamespacesMustBeReady, 2*patience)
	return c
}

func (r suiteRun) writeReport(s *suite.ConformanceTestSuite) error {
	report, err := s.Report()
	if err != nil {
		return err
	}
	// The suite lists the profiles in the order of a map.
	slices.SortFunc(report.ProfileReports, func(a, b confv1.ProfileReport) int { return cmp.Compare(a.Name, b.Name) })
	text, err := yaml.Marshal(report)
	if err != nil {
		return err
	}
	path := filepath.Join(r.Reports, report.Mode+".yaml")
	r.sayf("the report is in %s", path)
	return errors.Join(os.MkdirAll(r.Reports, 0o755), os.WriteFile(path, text, 0o644))
}
