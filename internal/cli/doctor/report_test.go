package doctor

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

func TestReportCannotSteerTheTerminal(t *testing.T) {
	report := &Report{}
	report.add(Section{Subject: "Service a/b", Findings: []Finding{{LinkObject, Broken, "\x1b[2J\nAll is well.\u202e", "\r"}}}, false)
	report.Conclude()
	want := "Service a/b\n  BROKEN     object       \\x1b[2J\\nAll is well.\\u202e\n" + strings.Repeat(" ", 26) + "fix: \\r\n" +
		"\nNot working: Service a/b (object).\n"
	if got := report.Transcript(); got != want || !report.Failed() {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAllIsWellOnlyIfAllWasSeen(t *testing.T) {
	for verdict, want := range map[Verdict]string{
		OK: "All is well.", Unchecked: "No fault found. Not checked: pods.", Warning: "Nothing is broken, but see the warnings.",
		Denied: "No fault found, but the caller is refused.", Broken: "Not working: it (pods).",
	} {
		report := &Report{}
		report.add(Section{Subject: "it", Path: OK.saying("a").at(LinkService, verdict.saying("b").at(LinkPods)...)}, true)
		if report.Conclude(); !strings.HasSuffix(report.Transcript(), "\n"+want+"\n") {
			t.Errorf("%s gives:\n%s", verdict, report.Transcript())
		}
	}
}

var forked = stage{objects: []string{site(adminRule, openRule)}, outcomes: both(wire.Refused)}

func TestThePathFitsATerminal(t *testing.T) {
	var out strings.Builder
	forked.examine(t, "gateway/web", &Report{Out: &terminal.Printer{Out: &out, Width: 80}, ProblemsOnly: true})
	const want = `Gateway shop/web
  ✓ route        ├ HTTPRoute shop/admin: HTTP 80 /admin
  ✓ service      │ Service shop/app, port 80
  ✗ pods         │ Pod app-1 (10.244.0.7:8081) refuses connections from ts-web-0
                 │ fix: the targetPort of Service app is 8081, but its Pods
                 │      declare 8080: correct it
  ✓ route        └ HTTPRoute shop/web: HTTP 80 /
`
	if !strings.HasPrefix(out.String(), want) {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestJSONHasThePathAndTheCounts(t *testing.T) {
	report := &Report{}
	forked.examine(t, "", report)
	raw, err := json.Marshal(report.Document())
	must.Succeed(t, err)
	for _, want := range []string{
		`{"summary":{"ok":0,"unchecked":0,"warning":0,"waiting":0,"denied":0,"broken":1,`, `{"verdict":"broken","subject":"Gateway shop/web","checks":[`,
		`"next":[{"link":"pods","verdict":"broken","message":"Pod app-1`, `"fix":"the targetPort`,
	} {
		if !strings.Contains(string(raw), want) {
			t.Errorf("%s lacks %s", raw, want)
		}
	}
}

func TestAConditionThatIsUnknownIsNeitherWellNorBroken(t *testing.T) {
	for want, statuses := range map[Verdict][]metav1.ConditionStatus{
		OK: {"True", "True"}, Unchecked: {"True", "Unknown"}, Broken: {"Unknown", "False"},
	} {
		if got := judgeConditions([]metav1.Condition{{Status: statuses[0]}, {Status: statuses[1]}}); got.Verdict != want {
			t.Errorf("%v give %v, want %s", statuses, got, want)
		}
	}
}
