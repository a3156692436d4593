package l7

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// corsOf gives an answer's status and its Access-Control headers.
func corsOf(a answer) string {
	text := fmt.Sprint(a.status)
	for _, name := range slices.Sorted(maps.Keys(a.header)) {
		if short, ok := strings.CutPrefix(name, corsPrefix); ok {
			text += fmt.Sprintf("; %s=%s", short, strings.Join(a.header[name], "|"))
		}
	}
	return text
}

func TestCORS(t *testing.T) {
	lax := only(at(startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header()["Date"] = nil
	})))
	listed := towlinev1.Filters{CORS: &towlinev1.CORS{
		Origins: []string{"https://app.test"}, Methods: []string{"GET", "PUT"},
		Headers: []string{"x-a"}, ExposeHeaders: []string{"x-b"}, MaxAge: 5,
	}}
	every := []string{"*"}
	open := towlinev1.Filters{CORS: &towlinev1.CORS{Origins: every, Methods: every, Headers: every, ExposeHeaders: every,
		Credentials: true, MaxAge: 9}}
	const (
		app, other, announce = "Origin: https://app.test", "Origin: https://other.test", "Access-Control-Request-Method: PUT"
		allowed              = "204; Allow-Headers=x-a; Allow-Methods=GET, PUT; Allow-Origin=https://app.test; Expose-Headers=x-b; Max-Age=5"
		shared               = "; Allow-Origin=https://app.test; Expose-Headers=x-b"
	)
	for name, tc := range map[string]struct {
		rule    towlinev1.Rule
		request []string
		want    string
	}{
		"a preflight": {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"OPTIONS", app, announce}, allowed},
		"one for a rule of a method": {towlinev1.Rule{Match: towlinev1.Match{Method: "PUT"}, Filters: listed, Targets: lax},
			[]string{"OPTIONS", app, announce}, allowed},
		"one from elsewhere": {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"OPTIONS", other, announce}, "204"},
		"one that a guard refuses": {towlinev1.Rule{Guard: towlinev1.Guard{Access: &towlinev1.Access{}}, Filters: listed, Targets: lax},
			[]string{"OPTIONS", app, announce}, "403"},
		"a plain OPTIONS":          {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"OPTIONS", app}, "200" + shared},
		"a request":                {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"GET", app}, "200" + shared},
		"a request from elsewhere": {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"GET", other}, "200"},
		"two origins":              {towlinev1.Rule{Filters: listed, Targets: lax}, []string{"GET", app, other}, "200"},
		"a failure":                {towlinev1.Rule{Filters: listed, Targets: only(at(closedPort(t)))}, []string{"GET", app}, "502" + shared},
		"no filter": {towlinev1.Rule{Targets: lax}, []string{"OPTIONS", other, announce},
			"200; Allow-Credentials=true; Allow-Origin=*"},
		"wildcards in a preflight": {towlinev1.Rule{Filters: open, Targets: lax},
			[]string{"OPTIONS", other, announce, "Access-Control-Request-Headers: x-c"},
			"204; Allow-Credentials=true; Allow-Headers=x-c; Allow-Methods=PUT; Allow-Origin=https://other.test; Expose-Headers=Vary; Max-Age=9"},
		"wildcards in a request": {towlinev1.Rule{Filters: open, Targets: lax}, []string{"GET", other},
			"200; Allow-Credentials=true; Allow-Origin=https://other.test; Expose-Headers=Content-Length, Vary"},
	} {
		got := oneRequest(t, tc.rule, append([]string{tc.request[0] + " / HTTP/1.1", "Host: web"}, tc.request[1:]...)...)
		if corsOf(got) != tc.want {
			t.Errorf("%s: got %s, want %s", name, corsOf(got), tc.want)
		}
		if varies := slices.Contains(got.header["Vary"], "Origin"); !varies && tc.rule.Filters.CORS != nil && got.status != http.StatusForbidden {
			t.Errorf("%s: a cache would give the answer to another origin", name)
		}
	}
}

var origins = map[string]bool{
	"https://a.example.com": true, "https://a.b.example.com": true, "https://a.example.com:443": true,
	"https://example.com": false, "https://.example.com": false, "https://aexample.com": false, "http://a.example.com": false,
	"https://a.example.com:8443": false, "https://a.example.com.other.test": false, "https://other.test/.example.com": false,
	"https://other.test:1.example.com": false, "https://other.test?.example.com": false, "null": false, "": false,
}

func TestAWildcardOriginTakesOnlyItsDomain(t *testing.T) {
	for origin, want := range origins {
		if got := matchesOrigin("https://*.example.com", origin); got != want {
			t.Errorf("%q matches: %t", origin, got)
		}
	}
}

// FuzzOrigin checks that net/url agrees about whatever a wildcard takes.
func FuzzOrigin(f *testing.F) {
	for origin := range origins {
		f.Add(origin)
	}
	f.Fuzz(func(t *testing.T, origin string) {
		if !matchesOrigin("https://*.example.com", origin) {
			return
		}
		u, err := url.Parse(origin)
		if err != nil || u.Scheme != "https" || !strings.HasSuffix(strings.TrimSuffix(u.Host, ":443"), ".example.com") {
			t.Errorf("%q is taken, and is %v (%v)", origin, u, err)
		}
	})
}
