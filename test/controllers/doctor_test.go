package controllers_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/doctor"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// awaitDoctor examines the installation and an object, as `towline doctor` does,
// until it finds all well or not, and its output matches a pattern.
func (s scene) awaitDoctor(object string, well bool, pattern string) {
	s.T.Helper()
	clients, err := kubernetes.NewForConfig(theWorld.api.Config)
	must.Succeed(s.T, err)
	target, err := doctor.ParseTarget(strings.Fields(object))
	must.Succeed(s.T, err)
	scope := status.Scope{Namespace: s.Namespace, OperatorNamespace: lab.Namespace}
	s.Eventually(func(ctx context.Context) error {
		// A run that is cut short would leave its trial key behind.
		ctx = context.WithoutCancel(ctx)
		d, err := doctor.New(ctx, doctor.Cluster{Client: s.Client, Pods: clients.CoreV1()}, scope)
		if err != nil {
			return err
		}
		source, err := d.Find(target)
		if err != nil {
			return err
		}
		report := &doctor.Report{}
		if d.Installation(ctx, report) {
			d.Object(ctx, source, doctor.Question{}, report)
		}
		if report.Conclude(); report.Failed() == well || !regexp.MustCompile("(?m)"+pattern).MatchString(report.Transcript()) {
			return fmt.Errorf("want well=%t and %q, got:\n%s", well, pattern, report.Transcript())
		}
		return nil
	})
}

// diagnoses waits until the first fault that doctor finds is at a link, with a cause.
func (s scene) diagnoses(object, link, cause string) {
	s.T.Helper()
	s.awaitDoctor(object, false, `^  BROKEN +`+link+` .*`+cause+`.*\n(.*\n)*Not working: .*\(`+link+`\)\.`)
}

// brokenObjects each break one thing, in a scene with the given name.
var brokenObjects = map[string]func(s scene, name string){
	"not-exposed": func(s scene, _ string) {
		s.Apply(manifests.AppService("app"), manifests.AppService("typo", `tailscale.com/expose: "yes"`))
		s.diagnoses("svc/app", "object", "does not ask to be exposed: annotate it")
		s.diagnoses("svc/typo", "object", `exactly "true"`)
	},
	"no-group": func(s scene, _ string) {
		s.Apply(manifests.AppService("app", exposed, manifests.On("absent")))
		s.diagnoses("svc/app", "object", `ProxyGroup "absent" does not exist`)
	},
	"name-taken": func(s scene, name string) {
		site := manifests.Ingress(name, manifests.ToService("web"), manifests.On(name))
		s.Apply(manifests.Group(name, "ingress", 1), manifests.AppService("web"), readyEndpoint("web"), site)
		s.Exposure(towlinev1.SourceIngress, name, (*towlinev1.Exposure).Ready)
		rival := s.inNamespace(name + "-rival")
		rival.Apply(manifests.AppService("web"), site)
		rival.diagnoses("ingress/"+name, "object", "in use by Ingress "+name+"/"+name)
	},
	"no-tailnet": func(s scene, name string) {
		s.Apply(manifests.Group(name, "ingress", 1, "tailnet: absent"))
		s.diagnoses("proxygroup/"+name, "credentials", `Tailnet "absent" does not exist`)
	},
	"foreign-tag": func(s scene, _ string) {
		s.Apply(manifests.AppService("app", exposed, "tailscale.com/tags: tag:foreign"))
		s.diagnoses("svc/app", "tags", "tag:foreign.*tagOwners")
	},
	"no-class": func(s scene, _ string) {
		s.Apply(manifests.AppService("app", exposed, "tailscale.com/proxy-class: absent"))
		s.diagnoses("svc/app", "proxy", `ProxyClass "absent" does not exist`)
	},
}

func TestDoctorStopsAtTheBrokenLink(t *testing.T) {
	t.Parallel()
	for name, breakIt := range brokenObjects {
		t.Run(name, func(t *testing.T) { breakIt(newScene(t, name)) })
	}
}

// findTrialKeys looks for the keys with which doctor tries tags, once no test runs it.
func findTrialKeys(tailnet *control.Server) error {
	for _, key := range tailnet.Keys() {
		if strings.HasPrefix(key.Description, "towline doctor") && key.Revoked.IsZero() {
			return fmt.Errorf("trial key %s was left in the tailnet", key.ID)
		}
	}
	return nil
}
