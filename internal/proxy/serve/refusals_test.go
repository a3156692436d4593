package serve

import (
	"testing"
	"testing/synctest"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

func TestNobodyIsAdmittedOnlyIfNoPeerWouldBe(t *testing.T) {
	tagged := func(tag string) towlinev1.Rule {
		return towlinev1.Rule{Guard: towlinev1.Guard{Access: &towlinev1.Access{Tags: []string{tag}}}}
	}
	byRange := towlinev1.Rule{Guard: towlinev1.Guard{Access: &towlinev1.Access{Ranges: []string{"192.0.2.0/24"}}}}
	redirect := towlinev1.Rule{Filters: towlinev1.Filters{Redirect: &towlinev1.Redirect{Scheme: "https"}}}
	for name, c := range map[string]struct {
		rules  []towlinev1.Rule
		nobody bool
	}{
		"a misspelt tag":           {[]towlinev1.Rule{tagged("tag:cl"), redirect}, true},
		"a stranger at a good one": {[]towlinev1.Rule{tagged("tag:cl"), tagged("tag:ci")}, false},
		"an open path":             {[]towlinev1.Rule{tagged("tag:cl"), {}}, false},
		"a range":                  {[]towlinev1.Rule{byRange}, false},
		"closed by the operator":   {[]towlinev1.Rule{{Guard: towlinev1.Guard{Access: &towlinev1.Access{}}}}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, tags := &refusals{later: func(string, time.Duration) {}}, []string{"tag:ci"}
			site := towlinev1.NewSite(towlinev1.Listener{Rules: c.rules})
			e := &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{HTTP: &towlinev1.HTTP{Site: site}}}
			after := func(pause time.Duration, want bool, when string) {
				time.Sleep(pause)
				peers := func(*towlinev1.Exposure) []access.Caller {
					return []access.Caller{{Identity: access.Identity{Tags: tags}}}
				}
				if got := r.problem(e, peers); (got != nil) != want {
					t.Errorf("%s, %s: got %+v", name, when, got)
				}
			}
			after(time.Hour, false, "with no caller")
			r.note("")
			after(0, false, "at once")
			after(refusalPeriod, c.nobody, "after a refusal")
			after(refusalMemory, false, "long after it")
			r.note("")
			after(refusalPeriod, c.nobody, "after another")
			tags = []string{"tag:cl"}
			after(refusalPeriod, false, "once a peer has the tag")
		})
	}
}
