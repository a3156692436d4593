package probe

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// shapes are what is private wherever it stands, with what replaces each.
var shapes = []struct {
	pattern *regexp.Regexp
	standIn string
}{
	{regexp.MustCompile(`\b([th]skey-|(m|node|disco|priv)key:)[\w-]+`), "<key>"},
	{regexp.MustCompile(`[\w.+-]+@[\w.-]*`), "<user>"},
	{regexp.MustCompile(`\btag:[\w-]+`), "<tag>"},
	{regexp.MustCompile(`\b([\w-]+\.){2,}[a-z]{2,}\b`), "<name>"},
	{regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|(?i)\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){3,7}|\b[0-9a-f:]*::[0-9a-f:]+`), "<address>"},
}

// word takes a stand-in, and an escape in quoted text, as words of their own.
var word = regexp.MustCompile(`<\w+>|\\[nrt]|(svc:)?[\w-]+`)

// redactor takes what is the user's out of a server's words, and out of errors that may repeat them.
type redactor struct {
	// texts are pairs of a text and what replaces it.
	texts []string
	// devices has the names of the user's, which are replaced only as whole words.
	devices map[string]bool
}

func newRedactor(opts Options, devices []tailnet.Device) redactor {
	r := redactor{devices: map[string]bool{}}
	for _, secret := range []string{string(opts.ClientSecret), string(opts.APIKey), opts.ClientID} {
		r.hide(secret, "<secret>")
	}
	if server, err := url.Parse(opts.LoginServer); err == nil {
		r.hide(server.Hostname(), "<server>")
	}
	domains := map[string]bool{}
	for _, device := range devices {
		r.devices[strings.ToLower(device.Name)], domains[device.Domain] = !marked.MatchString(device.Name), true
	}
	for domain := range domains {
		r.hide(domain, "<tailnet>")
	}
	return r
}

func (r *redactor) hide(text, standIn string) {
	if text != "" {
		r.texts = append(r.texts, text, standIn)
	}
}

func (r *redactor) redact(text string) string {
	text = strings.NewReplacer(r.texts...).Replace(text)
	for _, shape := range shapes {
		text = shape.pattern.ReplaceAllLiteralString(text, shape.standIn)
	}
	return word.ReplaceAllStringFunc(text, func(w string) string {
		switch name, service := strings.CutPrefix(w, "svc:"); {
		case service && !marked.MatchString(name):
			return "<service>"
		case r.devices[strings.ToLower(w)]:
			return "<device>"
		}
		return w
	})
}
