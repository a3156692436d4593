package takeover

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	release "helm.sh/helm/v4/pkg/release/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/upstream"
)

// upstreamChart is the name of upstream's chart, and its key in the values of a chart that depends on it.
const upstreamChart = "tailscale-operator"

// running is upstream's operator as the cluster has it. Only the Deployment is sure to be there.
type running struct {
	deployment *appsv1.Deployment
	release    *release.Release
	// elsewhere names a record of its release that is out of this command's reach.
	elsewhere string
	account   corev1.ServiceAccount
	oauth     corev1.Secret
	// hasClass and impersonates say that its IngressClass and the impersonating account exist.
	hasClass, impersonates bool
}

func (c *Cluster) readRunning(ctx context.Context, d *appsv1.Deployment) (r running, err error) {
	r.deployment = d
	name := d.Annotations[annotationRelease]
	if r.release, err = c.current(name); err == nil && r.release == nil && name != "" {
		r.elsewhere, err = c.storedElsewhere(ctx, name)
	}
	if err != nil {
		return r, err
	}
	exists := func(key client.ObjectKey, obj client.Object) bool {
		found, failure := c.read(ctx, key, obj)
		err = cmp.Or(err, failure)
		return found
	}
	exists(c.key(d.Name), &r.account)
	exists(c.key(names.OAuthSecret(d.Name)), &r.oauth)
	r.hasClass = exists(client.ObjectKey{Name: r.ingressClass()}, &networkingv1.IngressClass{})
	r.impersonates = exists(c.key(names.ImpersonatingAccount), &corev1.ServiceAccount{})
	return r, err
}

func (r running) container() corev1.Container {
	return upstream.MainContainer(r.deployment.Spec.Template.Spec)
}

// ingressClass names the class that the chart would make from these values.
func (r running) ingressClass() string {
	name, _, _ := unstructured.NestedString(r.values(), "ingressClass", "name")
	return cmp.Or(name, check.DefaultIngressClass)
}

// values gives the release's values, corrected by what really runs: an install
// may have been edited by hand since, or have no release. Images are left out.
func (r running) values() Values {
	found := collector{Merge(nil, r.releaseValues()), r.deployment.Name}
	// The name that nameOverride gives would change with the release's, and older charts ignore both values.
	unset(found.values, "nameOverride")
	if unset(found.values, "fullnameOverride"); r.renamed() {
		found.set("fullnameOverride", r.deployment.Name)
	}
	for _, section := range []string{"operatorConfig", "proxyConfig"} {
		settings, _ := found.values[section].(Values)
		image, _ := settings["image"].(Values)
		maps.DeleteFunc(image, func(key string, _ any) bool { return key != "pullPolicy" })
		if len(image) == 0 {
			delete(settings, "image")
		}
	}
	pod := r.deployment.Spec.Template
	found.variables(r.container().Env)
	found.pod(pod)
	if len(pod.Spec.ImagePullSecrets) == 0 {
		// Kubernetes gives these to the operator's Pod, but the proxies have other accounts.
		found.set("imagePullSecrets", r.account.ImagePullSecrets)
	}
	found.credentials(pod.Spec, r.oauth)
	found.replace("operatorConfig.serviceAccountAnnotations", withoutMarks(r.account.Annotations))
	if !r.hasClass {
		found.set("ingressClass.enabled", false)
	}
	if r.impersonates {
		found.set("apiServerProxyConfig.allowImpersonation", "true")
	}
	return found.values
}

// releaseValues gives what the release passes to upstream's chart.
func (r running) releaseValues() (values Values) {
	if r.release != nil {
		if values = r.release.Config; r.release.Chart.Name() != upstreamChart {
			values, _ = values[upstreamChart].(Values)
		}
	}
	return values
}

// ignoredOverrides lists the release's values that ask for a name and have had no effect.
func (r running) ignoredOverrides() (ignored []string) {
	for _, key := range []string{"nameOverride", "fullnameOverride"} {
		if value := r.releaseValues()[key]; value != nil && value != "" && !r.renamed() {
			ignored = append(ignored, key)
		}
	}
	return ignored
}

// renamed reports whether a value named the operator's objects. If it named them "operator", only the ClusterRole shows that.
func (r running) renamed() (found bool) {
	if r.release != nil {
		_ = eachDocument(r.release.Manifest, func(obj *unstructured.Unstructured, _ string) { // A fault shows when the release is emptied.
			found = found || describe(obj) == "ClusterRole "+upstream.Operator
		})
	}
	return found || r.deployment.Name != upstream.Operator
}

// collector gathers values.
type collector struct {
	values Values
	// operator names the Deployment.
	operator string
}

// set stores a value as Helm would read it, unless it is empty.
func (c *collector) set(dotted string, value any) {
	encoded, _ := json.Marshal(value) // It came from JSON.
	if !slices.Contains([]string{"null", "{}", "[]", `""`}, string(encoded)) {
		var plain any
		_ = json.Unmarshal(encoded, &plain)
		c.values = Merge(c.values, at(dotted, plain))
	}
}

// replace is set, but keeps nothing of what the release had there.
func (c *collector) replace(dotted string, value any) {
	unset(c.values, dotted)
	c.set(dotted, value)
}

// chartVariables are those that upstream's chart sets, with the value behind
// each and its default. One without a value is set by our chart, or means nothing to it.
var chartVariables = map[string]struct{ value, standard string }{
	"OPERATOR_INITIAL_TAGS":            {"operatorConfig.defaultTags", "tag:k8s-operator"},
	"OPERATOR_HOSTNAME":                {"operatorConfig.hostname", "tailscale-operator"},
	"OPERATOR_LOGGING":                 {"operatorConfig.logging", "info"},
	"OPERATOR_LOGIN_SERVER":            {"loginServer", ""},
	"OPERATOR_INGRESS_CLASS_NAME":      {"ingressClass.name", "tailscale"},
	"PROXY_TAGS":                       {"proxyConfig.defaultTags", "tag:k8s"},
	"PROXY_DEFAULT_CLASS":              {"proxyConfig.defaultProxyClass", ""},
	"APISERVER_PROXY":                  {"apiServerProxyConfig.mode", "false"},
	"CLIENT_ID":                        {"oauth.clientId", ""},
	"OPERATOR_SHARED_ACME_ACCOUNT_KEY": {"operatorConfig.sharedACMEAccountKey", "false"},
	"CLIENT_ID_FILE":                   {"", "/oauth/client_id"},
	"CLIENT_SECRET_FILE":               {"", "/oauth/client_secret"},
}

var droppedVariables = []string{
	"OPERATOR_NAMESPACE", "OPERATOR_SERVICE_ACCOUNT_NAME", "POD_NAME", "POD_UID", "PROXY_IMAGE", "K8S_PROXY_IMAGE", "PROXY_FIREWALL_MODE",
}

func (c *collector) variables(env []corev1.EnvVar) {
	var extra []corev1.EnvVar
	for i, v := range env {
		overridden := slices.ContainsFunc(env[i+1:], func(later corev1.EnvVar) bool { return later.Name == v.Name })
		switch known, standard := chartVariables[v.Name]; {
		case overridden, slices.Contains(droppedVariables, v.Name), v.Name == "OPERATOR_SECRET" && v.Value == c.operator:
		case !standard, v.ValueFrom != nil, known.value == "" && v.Value != known.standard:
			extra = append(extra, v)
		case v.Value != known.standard:
			c.set(known.value, v.Value)
		case known.value != "":
			unset(c.values, known.value) // The release may still have another value.
		}
	}
	c.replace("operatorConfig.extraEnv", extra)
}

func (c *collector) pod(template corev1.PodTemplateSpec) {
	pod, container := template.Spec, upstream.MainContainer(template.Spec)
	labels, annotations := maps.Clone(template.Labels), maps.Clone(template.Annotations)
	delete(labels, "app")
	delete(annotations, "kubectl.kubernetes.io/restartedAt")
	c.replace("imagePullSecrets", pod.ImagePullSecrets)
	for key, value := range map[string]any{
		"podLabels": labels, "podAnnotations": annotations,
		"nodeSelector": pod.NodeSelector, "affinity": pod.Affinity, "tolerations": pod.Tolerations, "priorityClassName": pod.PriorityClassName,
		"podSecurityContext": pod.SecurityContext, "securityContext": container.SecurityContext, "resources": container.Resources,
	} {
		c.replace("operatorConfig."+key, value)
	}
}

func (c *collector) credentials(pod corev1.PodSpec, live corev1.Secret) {
	unset(c.values, "oauthSecretVolume")
	for _, volume := range pod.Volumes {
		switch {
		case volume.Name == "oauth" && (volume.Secret == nil || volume.Secret.SecretName != names.OAuthSecret(c.operator)):
			c.set("oauthSecretVolume", volume.VolumeSource)
		case volume.Name == "oidc-jwt" && volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ServiceAccountToken != nil {
					c.set("oauth.audience", source.ServiceAccountToken.Audience)
				}
			}
		}
	}
	// A credential that was rotated in the Secret must not be overwritten with the release's.
	if oauth, _ := c.values["oauth"].(Values); oauth["clientSecret"] != nil && oauth["clientSecret"] != "" {
		c.set("oauth.clientId", string(live.Data["client_id"]))
		c.set("oauth.clientSecret", string(live.Data["client_secret"]))
	}
}

// credentialsMayBeClosed reports whether root reads the credentials from a volume whose modes the chart cannot set.
func (r running) credentialsMayBeClosed() bool {
	pod := r.deployment.Spec.Template.Spec
	outer := ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(r.container().SecurityContext, corev1.SecurityContext{})
	return outer.RunAsUser == nil && own.RunAsUser == nil && slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Name == "oauth" && v.Secret == nil && v.Projected == nil && v.ConfigMap == nil
	})
}

// losses lists what the Deployment has, and no value can express.
func (r running) losses() (lost []string) {
	pod := r.deployment.Spec.Template.Spec
	for _, volume := range pod.Volumes {
		if volume.Name != "oauth" && volume.Name != "oidc-jwt" {
			lost = append(lost, fmt.Sprintf("volume %q", volume.Name))
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Name != r.container().Name {
			lost = append(lost, fmt.Sprintf("container %q", container.Name))
		}
	}
	for field, set := range map[string]bool{"hostNetwork": pod.HostNetwork,
		"hostAliases": len(pod.HostAliases) > 0, "dnsConfig": pod.DNSConfig != nil} {
		if set {
			lost = append(lost, field)
		}
	}
	slices.Sort(lost)
	return lost
}
