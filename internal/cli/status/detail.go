package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// detailEvents is how many of an object's events its detail has.
const detailEvents = 5

// IsCalled reports whether a user may mean the Row by a name: its object's, or with no kind also
// that of its ProxyGroup, or its name or address in the tailnet.
func (r Row) IsCalled(kind Kind, name string) bool {
	switch kind {
	case "":
		return slices.Contains(append([]string{r.Name, r.ProxyGroup, r.Hostname, tailnet.FirstLabel(r.Hostname)}, r.Addresses...), name)
	case r.Kind:
		return r.Name == name
	}
	return kind == towlinev1.SourceProxyGroup && r.ProxyGroup == name
}

// PrintDetail prints all that is known of a Row.
func (s *Snapshot) PrintDetail(p *terminal.Printer, r Row, now time.Time) {
	p.Paragraph("", terminal.Bold.Text(r.Source().String())+"  "+r.State.text(p))
	if r.Problem != nil {
		p.Paragraph("  ", r.remark())
	}
	if details := slices.DeleteFunc(s.details(r, now), func(d check.Detail) bool { return d.Text == "" }); len(details) > 0 {
		p.Line("")
		check.PrintDetails(p, details)
	}
	if r.Object == nil {
		return
	}
	events := s.Events(r.Object)
	if len(events) > 0 {
		p.Line("")
		p.Line(terminal.Bold.Text("Events:"))
	}
	for _, event := range slices.Backward(events[:min(len(events), detailEvents)]) {
		style, age := terminal.Plain, duration.ShortHumanDuration(max(now.Sub(event.LastTimestamp.Time), 0))
		if event.Type == corev1.EventTypeWarning {
			style = terminal.Caution
		}
		p.Paragraph("  "+terminal.Faint.Text(age+" ago").Pad(9), style.Text(event.Reason+":")+" "+terminal.Plain.Text(event.Message))
	}
}

func (s *Snapshot) details(r Row, now time.Time) (details []check.Detail) {
	add := func(label, text string) { details = append(details, check.Detail{Label: label, Text: text}) }
	add("name", r.Hostname)
	add("address", strings.Join(r.Addresses, ", "))
	e := r.Exposure
	if e == nil {
		add("target", r.Target)
		add("group", r.ProxyGroup)
		if r.Public {
			add("funnel", "open to the internet")
		}
		return details
	}
	add("tailnet", e.Spec.Tailnet)
	switch {
	case r.ProxyGroup != "":
		add("proxy", "ProxyGroup "+r.ProxyGroup)
	case e.Spec.WideEgress != nil:
		add("proxy", fmt.Sprintf("a device in each Pod of StatefulSet %s/%s", s.OperatorNamespace, names.EgressPool))
		add("callers", terminal.Count(len(e.Spec.WideEgress.Callers), "Pod"))
		add("peers", fmt.Sprintf("%d with a name in the cluster", e.Status.Peers))
	case r.PoolPod != "":
		add("proxy", fmt.Sprintf("a device of its own, in Pod %s/%s of the pool", s.OperatorNamespace, r.PoolPod))
	default:
		add("proxy", fmt.Sprintf("StatefulSet %s/%s", s.OperatorNamespace, e.Spec.Fleet))
	}
	add("serving", fmt.Sprintf("%d of %s", r.Replicas.Serving, terminal.Count(int(r.Replicas.Wanted), "replica")))
	device, shared := cmp.Or(e.Spec.Device, &towlinev1.Device{}), cmp.Or(e.Spec.Shared, &towlinev1.Shared{})
	add("class", device.ProxyClass)
	add("tags", strings.Join(slices.Concat(device.Tags, shared.Tags), ", "))
	if certificate := r.certificate(now); r.CertificateExpiry.IsZero() {
		add("cert", certificate)
	} else {
		add("cert", certificate+", until "+r.CertificateExpiry.Format(time.DateOnly))
	}
	return append(details, check.Traffic(&e.Spec)...)
}
