package doctor

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install/settings"
)

const (
	redacted = "[redacted]"
	// Shorter values, such as "true", would blot out ordinary text. Longer ones are files, which no log repeats whole.
	shortestSecret, longestSecret = 8, 4096
)

// secretShapes match secrets that were never seen in a Secret, such as a key that has been used.
var secretShapes = regexp.MustCompile(strings.Join([]string{
	`(?s:-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----.*?(?:-----END [A-Z0-9 ]*PRIVATE KEY-----|$))`,
	`[th]skey-[\w-]+`,
	`(?:privkey|nlpriv|tlpriv):[[:xdigit:]]+`,
	`eyJ[\w-]+\.[\w-]+\.[\w-]*`,
	`(?i:bearer) [\w.~+/=-]{8,}`,
	`https?://[^\s/"]+/(?:a|register)/[\w:-]{8,}`, // Whoever opens a login URL gets the device.
}, "|"))

var urlPassword = regexp.MustCompile(`(://)[^\s/"]+@`)

// publicKeys are the keys of Secrets whose values a report needs, and that prove nothing.
var publicKeys = []string{
	wire.KeyDeviceID, wire.KeyDeviceFQDN, wire.KeyDeviceIPs, wire.KeyPodUID, wire.KeyCurrentProfile, "id", "namespace", "audience",
	"https_endpoint", // Tailscale's proxy leaves its device's name here.
}

// redactor takes secrets out in two passes. strip and learn drop the fields that
// can hold one, and remember their values. scrub then takes those values, and
// whatever looks like a secret, out of all text.
type redactor struct {
	// settings are the variables whose values are kept.
	settings map[string]bool
	secrets  map[string]bool
}

func newRedactor() *redactor {
	r := &redactor{settings: map[string]bool{}, secrets: map[string]bool{}}
	for _, plane := range []string{"tailscale", "headscale"} {
		// Only the names that it asks for matter.
		_, _ = settings.Read(func(name string) string {
			r.settings[name] = name != "CLIENT_ID"
			return map[string]string{"OPERATOR_CONTROL_PLANE": plane, "APISERVER_PROXY": "true", "OPERATOR_NAMESPACE": "any"}[name]
		})
	}
	return r
}

func (r *redactor) remember(value string) {
	if trimmed := strings.TrimSpace(value); len(trimmed) >= shortestSecret && len(trimmed) <= longestSecret {
		r.secrets[trimmed] = true
		r.secrets[base64.StdEncoding.EncodeToString([]byte(value))] = true
	}
}

// learn remembers a Secret's values.
func (r *redactor) learn(secret *corev1.Secret) {
	for key, value := range secret.Data {
		if !slices.Contains(publicKeys, key) {
			r.remember(string(value))
		}
	}
	if config, found, _ := wire.ReadConfig(secret); found {
		r.remember(config.Node.AuthKey)
	}
}

// strip edits an object, or any part of one, in its unstructured form.
func (r *redactor) strip(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			r.strip(item)
		}
	case map[string]any:
		delete(node, "managedFields")
		r.stripFields(node)
		for _, child := range node {
			r.strip(child)
		}
	}
}

func (r *redactor) stripFields(node map[string]any) {
	// An Exposure's UID opens its proxies' trials. This finds it in the object, and in references to that.
	if node["kind"] == string(status.KindExposure) {
		for _, field := range [][]string{{"uid"}, {"metadata", "uid"}} {
			uid, _, _ := unstructured.NestedString(node, field...) // What is no string is no UID.
			r.remember(uid)
		}
	}
	for _, field := range []string{"annotations", "volumeAttributes"} {
		values, _ := node[field].(map[string]any)
		for key := range values {
			if !names.IsOurKey(key) {
				values[key] = redacted
			}
		}
	}
	// Variables have this form, and so have the headers of probes and routes.
	name, named := node["name"].(string)
	if value, valued := node["value"].(string); named && valued && !r.settings[name] {
		r.remember(value)
		node["value"] = redacted
	}
	if args, _ := node["args"].([]any); len(args) > 0 && !slices.Contains([]any{"operator", "proxy", "nameserver"}, args[0]) {
		node["args"] = redacted
	}
	if _, has := node["command"]; has {
		node["command"] = redacted
	}
}

// scrubber returns the second pass.
func (r *redactor) scrubber() func(string) string {
	var pairs []string
	// One secret may begin another.
	for _, secret := range slices.SortedFunc(maps.Keys(r.secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, secret, redacted)
	}
	known := strings.NewReplacer(pairs...)
	return func(text string) string {
		// Shapes go first: a known value inside a key would leave the rest of that key.
		return known.Replace(urlPassword.ReplaceAllString(secretShapes.ReplaceAllLiteralString(text, redacted), "${1}"+redacted+"@"))
	}
}

// scrubValues scrubs each string of an unstructured value, before YAML folds or escapes it.
func scrubValues(node any, scrub func(string) string) any {
	switch node := node.(type) {
	case string:
		return scrub(node)
	case []any:
		for i, item := range node {
			node[i] = scrubValues(item, scrub)
		}
	case map[string]any:
		for key, child := range node {
			node[key] = scrubValues(child, scrub)
		}
	}
	return node
}
