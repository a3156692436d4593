package chart

import (
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

func TestNamesFollowTheOverrides(t *testing.T) {
	for values, want := range map[string]string{
		"nameOverride: mesh":                                      "release-mesh",
		"nameOverride: lease":                                     "release",
		"nameOverride: lost\nfullnameOverride: mesh":              "mesh",
		"fullnameOverride: " + strings.Repeat("a", 62) + "-bcdef": strings.Repeat("a", 62),
	} {
		docs := render(t, "installCRDs: false\noauth: {clientId: id, clientSecret: hush}\n"+values)
		for _, key := range []string{"ServiceAccount/", "Role/", "RoleBinding/", "ClusterRole/", "ClusterRoleBinding/"} {
			if docs[key+want] == "" {
				t.Errorf("%s: there is no %s%s", values, key, want)
			}
		}
		d := get[appsv1.Deployment](t, docs, "Deployment/"+want)
		pod := d.Spec.Template.Spec
		if d.Spec.Selector.MatchLabels["app"] != want || variable(pod, "OPERATOR_SECRET") != want ||
			docs["Secret/"+pod.Volumes[0].Secret.SecretName] == "" || pod.Volumes[0].Secret.SecretName != want+"-oauth" {
			t.Errorf("%s: the Deployment is\n%s", values, docs["Deployment/"+want])
		}
	}
}

func TestNoReferenceKeepsTheUsualName(t *testing.T) {
	const values = `{installCRDs: false, fullnameOverride: mesh, watchNamespaces: [shop], monitoring: {podMonitor: {enabled: true}},
  controlPlane: headscale, loginServer: "https://hs.example", headscale: {apiKey: key}}`
	usual := regexp.MustCompile(`(?m)(: |- )"?(tailscale-)?operator(-[a-z]+)?"?$`)
	// The container, its command and the API proxy's hostname stay, and so does the name under which Tailscale's operator is looked for.
	stay := map[string]int{"Deployment/mesh": 2, "ClusterRole/mesh": 1}
	for key, doc := range render(t, values) {
		if found := usual.FindAllString(doc, -1); len(found) != stay[key] {
			t.Errorf("%s has %q:\n%s", key, found, doc)
		}
	}
	if got := notes(t, "fullnameOverride: mesh"); !strings.Contains(got, "deployment/mesh") || !strings.Contains(got, "generic mesh-oauth") {
		t.Errorf("the notes are:\n%s", got)
	}
}
