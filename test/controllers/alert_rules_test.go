package controllers_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/charts"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

// shippedAlerts gives the rule file of the rendered chart, and each alert's expression.
func shippedAlerts(t *testing.T) (file string, expressions map[string]string) {
	t.Helper()
	const values = "{installCRDs: false, oauth: {clientId: a, clientSecret: b}, monitoring: {alerts: {enabled: true}}}"
	for _, obj := range must.Get(renderChart(t.Context(), filepath.Join(theWorld.dir, charts.Dir), values)) {
		if obj.GetKind() == "PrometheusRule" {
			file = string(must.Get(yaml.Marshal(obj.Object["spec"])))
		}
	}
	var rules struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	must.Succeed(t, yaml.Unmarshal([]byte(file), &rules))
	expressions = map[string]string{}
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			expressions[rule.Alert] = rule.Expr
		}
	}
	return file, expressions
}

// checkCovered fails unless the alerts that have a case are the shipped ones.
func checkCovered(t *testing.T, shipped map[string]string, covered []string) {
	t.Helper()
	slices.Sort(covered)
	if want := slices.Sorted(maps.Keys(shipped)); !slices.Equal(slices.Compact(covered), want) {
		t.Fatalf("the chart ships %q, and there are cases for %q", want, slices.Compact(covered))
	}
}

// history has the values of each series, a minute apart, in promtool's notation.
type history map[string]string

func ofWeb(name string, labels ...string) string {
	labels = append(labels, `source_kind="Ingress"`, `source_namespace="shop"`, `source_name="web"`)
	return name + "{" + strings.Join(labels, ",") + "}"
}

func problemOfWeb(exposure, severity, cause string) string {
	return ofWeb("towline_operator_exposure_problem", fmt.Sprintf("exposure=%q,severity=%q,reason=%q", exposure, severity, cause))
}

func noticed(cause reason.Reason) history {
	return history{problemOfWeb("e", "Notice", string(cause)): appears}
}

// A fault begins after 20 healthy minutes.
const (
	faultAt = 20
	falls   = "1x19 0x99"
	appears = "_x20 1x99"
	climbs  = "0x19 600+600x99"
)

var (
	webReady   = ofWeb("towline_operator_exposure_ready", `exposure="e"`)
	webServing = ofWeb("towline_operator_exposure_serving_replicas")
	webExpiry  = ofWeb("towline_operator_exposure_certificate_expiry_timestamp_seconds")
	webErrors  = ofWeb("towline_exposure_http_requests_total", `code="502"`)
	webRefused = ofWeb("towline_exposure_connection_failures_total")
)

const (
	leader       = `leader_election_master_status{name="towline"}`
	failingCalls = `towline_control_plane_requests_total{result="unavailable"}`
)

// healthy has a few errors of each kind, a restart of the operator and of a proxy, and a harmless notice.
var healthy = history{
	leader: "1x5 0 1x120", webReady: "1x9 0 1x120", webServing: "2x9 0 1 2x120", webExpiry: "7776000x120",
	ofWeb("towline_operator_exposure_replicas"): "2x120", problemOfWeb("e", "Notice", "UnknownAnnotation"): "1x120",
	`towline_control_plane_requests_total{result="ok"}`:        "0+8x120",
	`towline_control_plane_requests_total{result="not_found"}`: "0+8x120", failingCalls: "0+1x120",
	ofWeb("towline_exposure_http_requests_total", `code="200"`): "0+60x120", webErrors: "0+1x120",
	ofWeb("towline_exposure_connections_total"): "0+60x120", webRefused: "0+1x120",
	"towline_upgrade_failed_fleets": "0x120", "towline_cluster_dns_ready": "1x120",
}

// faults each raise one alert, some minutes after they begin.
var faults = []struct {
	name, alert string
	minutes     int
	changes     history
}{
	{"no leader", "TowlineOperatorDown", 10, history{leader: falls}},
	{"every request fails", "TowlineExposureNotReady", 1, history{webReady: falls, problemOfWeb("e", "Failure", "BackendFailing"): appears}},
	{"its proxy is gone", "TowlineExposureNotReady", 1, history{webReady: falls}},
	{"a new object is refused", "TowlineExposureNotReady", 1,
		history{webReady: "_x20 0x99", problemOfWeb("", "Failure", "NoValidBackends"): appears}},
	{"a new object waits", "TowlineExposureNotReady", 6,
		history{webReady: "_x20 0x99", problemOfWeb("e", "Waiting", "CertificatePending"): appears}},
	{"an edit is refused", "TowlineObjectRefused", 5, history{problemOfWeb("e", "Failure", "ProvisioningFailed"): appears}},
	{"its class is misspelt", "TowlineObjectRefused", 5, history{webReady: "_", problemOfWeb("", "Notice", "OtherClass"): appears}},
	{"some routes are refused", "TowlineExposurePartlyFailing", 5, noticed(translate.ReasonRoutesRefused)},
	{"a path is not served", "TowlineExposurePartlyFailing", 5, noticed(translate.ReasonInvalidBackend)},
	{"one backend has no Pod", "TowlineExposurePartlyFailing", 5, noticed(reason.NoReadyBackend)},
	{"one backend fails", "TowlineExposurePartlyFailing", 5, noticed(reason.BackendFailing)},
	{"one port of a target fails", "TowlineExposurePartlyFailing", 5, noticed(reason.TargetFailing)},
	{"a proxy cannot apply a part", "TowlineExposurePartlyFailing", 5, noticed(reason.NotApplied)},
	{"a replica is missing", "TowlineExposureDegraded", 15, history{webServing: "2x19 1x99"}},
	{"no renewal", "TowlineCertificateExpiring", 60, history{webExpiry: "7776000x19 500000x99"}},
	{"no stub server", "TowlineClusterDNSFailing", 5, history{"towline_cluster_dns_ready": falls}},
	{"an outage", "TowlineControlPlaneFailing", 15, history{failingCalls: climbs}},
	{"a bad image", "TowlineUpgradeStopped", 5, history{"towline_upgrade_failed_fleets": "0x19 1x99"}},
	{"5xx", "TowlineHTTPErrors", 10, history{webErrors: climbs}},
	{"refused connections", "TowlineConnectionsFailing", 10, history{webRefused: climbs}},
}

// ruleTest is one of promtool's tests. alerts are those that fire at each minute.
func ruleTest(name string, changes history, minutes int, alerts map[int]string) string {
	series := maps.Clone(healthy)
	maps.Copy(series, changes)
	text := fmt.Sprintf("- name: %s\n  interval: 1m\n  input_series:\n", name)
	for selector, values := range series {
		text += fmt.Sprintf("  - {series: %q, values: %q}\n", selector, values)
	}
	text += "  promql_expr_test:\n"
	for minute := range minutes + 1 {
		var want string
		if alert := alerts[minute]; alert != "" {
			want = fmt.Sprintf(`{labels: '{alertname="%s"}', value: 1}`, alert)
		}
		text += fmt.Sprintf(`  - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: %dm, exp_samples: [%s]}`+"\n", minute, want)
	}
	return text
}

func TestAlertsWaitAsLongAsShippedAndSpareTheHealthy(t *testing.T) {
	t.Parallel()
	file, shipped := shippedAlerts(t)
	tests := "rule_files: [rules.yaml]\nevaluation_interval: 1m\ntests:\n" + ruleTest("healthy", nil, 100, nil)
	var covered []string
	for _, f := range faults {
		tests += ruleTest(f.name, f.changes, faultAt+f.minutes, map[int]string{faultAt + f.minutes: f.alert})
		covered = append(covered, f.alert)
	}
	checkCovered(t, shipped, covered)

	cmd := exec.CommandContext(t.Context(), must.Get(programs.Promtool.Path(t.Context())), "test", "rules", "tests.yaml")
	cmd.Dir = t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(cmd.Dir, "rules.yaml"), []byte(file), 0o600))
	must.Succeed(t, os.WriteFile(filepath.Join(cmd.Dir, "tests.yaml"), []byte(tests), 0o600))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
