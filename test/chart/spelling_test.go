package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

var helms = map[string]programs.Program{"Helm 3": programs.Helm, "Helm 4": programs.Helm4}

func TestMisspeltValuesAreRefusedByName(t *testing.T) {
	const values = `
oauth: {clientID: a}
headscale: {dns: {zoen: a}}
monitoring: {alerts: {enable: true}}
imagePullSecrets: [{nmae: a}]
proxyConfig: {pool: {replica: 2}}
operatorConfig:
  image: {tga: a}
  resources: {limit: {}}
  affinity: {nodeAfinity: {}}
  tolerations: [{efect: NoSchedule}]
  extraEnv: [{name: A, vaule: a}]`
	for name, program := range helms {
		_, err := helmOf(t, program, values, "template", "release", copyChart(t), "--set", "acessLog=true")
		for key := range strings.FieldsSeq("acessLog clientID zoen enable nmae replica tga limit nodeAfinity efect vaule") {
			if err == nil || !strings.Contains(err.Error(), key) {
				t.Errorf("%s: error = %v, want one naming %s", name, err, key)
			}
		}
	}
}

func TestFreeFormValuesPassInASubchart(t *testing.T) {
	const values = `
global: {team: network}
towline:
  enabled: true
  installCRDs: false
  x-labels: &labels {any.example.com/key: chosen}
  annotations: *labels
  oauthSecretVolume: {csi: {driver: vault}}
  monitoring: {dashboard: {labels: *labels}}
  tenants: {shop: {allowedTags: [tag:shop]}}
  operatorConfig:
    podLabels: *labels
    nodeSelector: *labels
    securityContext: {runAsUser: 1000}
    resources: {limits: {example.com/widget: 1}}
    extraEnv: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`
	parent := t.TempDir()
	must.Succeed(t, os.CopyFS(filepath.Join(parent, "charts", "towline"), os.DirFS(chartDir)))
	must.Succeed(t, os.WriteFile(filepath.Join(parent, "Chart.yaml"), []byte(
		`{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: towline, version: "*", condition: towline.enabled}]}`), 0o600))
	for name, program := range helms {
		if out, err := helmOf(t, program, values, "template", "release", parent); err != nil || !strings.Contains(out, "chosen") {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}
