package main

import (
	"slices"

	"github.com/towline-k8s/towline/test/bench/report"
)

// idleLimit is the memory that an idle connection may take, in KiB. It counts as given back once
// a tenth of that is left.
const (
	idleLimit      = 64
	givenBackLimit = idleLimit / 10.0
)

// stalledLimit is the heap and stacks that a proxy with stalled downloads may keep resident, in MiB.
const stalledLimit = 128

var targets = slices.Concat(
	[]report.Target{
		ratio("HTTPS: CPU per request, to upstream's first seconds", httpsRow.of(requestCost, ours),
			httpsRow.of(firstRequestCost, theirs), report.AtMost, 1/2.5),
		ratio("HTTPS: requests/s, to upstream's first seconds", httpsRow.of(requestRate, ours),
			httpsRow.of(firstRequestRate, theirs), report.AtLeast, 2.5),
		ratio("HTTPS: p99, to upstream's first seconds", httpsRow.of(requestP99, ours), httpsRow.of(firstRequestP99, theirs), report.Below, 1),
		ratio("HTTPS: no decay, last seconds to first", httpsRow.of(lastRequestRate, ours),
			httpsRow.of(firstRequestRate, ours), report.AtLeast, 0.95),
		ratio("HTTPS: CPU per request, to nginx behind tailscaled", httpsRow.of(requestCost, ours),
			httpsRow.of(requestCost, nginx), report.AtMost, 1.3),
		never("HTTPS: failed requests", httpsRow.of(failedRequests, ours)),
	},
	throughputTargets("TCP, kernel path", kernel, 1),
	throughputTargets("TCP, unprivileged", ours, 0.9),
	[]report.Target{
		firstAnswerRow.versus("Apply to first answer", answerTime, ours, report.AtMost, 0.5),
		firstAnswerRow.versus("Apply to first answer, in the pool", answerTime, pooled, report.AtMost, 0.25),
		headscaleAnswerRow.versus("Headscale: apply to first answer", answerTime, ours, report.AtMost, 0.4),
		headscaleAnswerRow.versus("Headscale: apply to first answer, in the pool", answerTime, pooled, report.AtMost, 0.4),
		never("Headscale: addresses shown before they answer", headscaleAnswerRow.of(shownEarly, ours)),
		never("Headscale: addresses shown before they answer, in the pool", headscaleAnswerRow.of(shownEarly, pooled)),
		never("Headscale: shared addresses shown before they answer", headscaleSharedRow.of(shownEarly, ours)),
		{Name: "Headscale: gap in s when the serving replica dies", Of: headscaleFailoverRow.of(failoverGap, ours),
			Bound: report.Below, Limit: 4, OnMost: true},
		limit("Headscale: s until a killed pool's last device answers", poolCrashRow.of(longestDowntime, pooled), report.AtMost, 11),
		limit("Headscale: a killed pool's peak MiB", poolCrashRow.of(restartMemory, pooled), report.AtMost, 265),
		limit("Route edit, p99 in s", routeEditRow.of(editP99, ours), report.AtMost, 0.2),
		limit("Route edit on a crowded group, p99 in s", crowdedRow.of(editP99, ours), report.AtMost, 0.2),
		memoryRow.versus("Memory per standalone exposure, in the pool", exposureMemory, pooled, report.AtMost, 0.2),
		never("Writes at rest", atRestRow.of(restingWrites, ours)),
		never("Writes after an operator restart", atRestRow.of(restartWrites, ours)),
		limit("Idle connection, KiB", idleRow.of(heldMemory, ours), report.Below, idleLimit),
		limit("Idle connection, KiB left after close", idleRow.of(keptMemory, ours), report.AtMost, givenBackLimit),
		limit("Stalled downloads on a Service, MiB", stalledRow.of(stalledOnService, ours), report.Below, stalledLimit),
		limit("Stalled downloads on an Ingress, MiB", stalledRow.of(stalledOnIngress, ours), report.Below, stalledLimit),
	},
	linkTargets(),
	wideTargets(),
	scaleTargets("Ingresses", scaleIngressRow, largeIngressRow),
	scaleTargets("Egress Services", scaleEgressRow, largeEgressRow),
)

// throughputTargets ask for a share of upstream's throughput, by CPU time and by the clock.
func throughputTargets(name string, s subject, share float64) (all []report.Target) {
	for _, way := range directions {
		all = append(all,
			tcpRow.versus(name+": CPU per byte, "+way.name, way.cost(), s, report.AtMost, 1/share),
			tcpRow.versus(name+": rate, "+way.name, way.rate(), s, report.AtLeast, share))
	}
	return all
}

func linkTargets() (all []report.Target) {
	for _, kind := range []streamKind{serviceKind, ingressKind} {
		lossy := cell{lossyLink, kind, download, cubic}
		all = append(all, linkRow.versus("Download at 1% loss, CUBIC ends: "+string(kind), lossy.measure(streamRate), ours, report.AtLeast, 20))
	}
	for _, target := range []report.Target{
		linkRow.versus("Links: worst rate, CUBIC ends", cubic.measure(streamRate), ours, report.AtLeast, 0.9),
		linkRow.versus("Links: worst rate, BBR ends", bbr.measure(streamRate), ours, report.AtLeast, 0.8),
		{Name: "Links: longest stall in s", Of: linkRow.of(longestStall, ours), Bound: report.Below, Limit: 2, OnMost: true},
		relayedRow.versus("Relayed: worst rate, CUBIC ends", cubic.measure(streamRate), ours, report.AtLeast, 0.9),
		smallBuffersRow.versus("Small UDP buffers: worst rate, CUBIC ends", cubic.measure(streamRate), ours, report.AtLeast, 0.9),
		ratio("Pod MTU of 1280: worst rate, to 1500", mtuRow.of(podMTURate, ours), mtuRow.of(streamRate, ours), report.AtLeast, 0.8),
		ratio("Path MTU of 1280: worst rate, to 1500", mtuRow.of(pathMTURate, ours), mtuRow.of(streamRate, ours), report.AtLeast, 0.8),
		limit("Beside CUBIC: the smaller share", fairnessRow.of(smallerShare, ours), report.AtLeast, 0.25),
		ratio("Queueing delay, to CUBIC's", fairnessRow.of(ownQueueing, ours), fairnessRow.of(rivalQueueing, ours), report.AtMost, 1),
	} {
		target.EachCell = true
		all = append(all, target)
	}
	return all
}

func scaleTargets(name string, scale, large row) []report.Target {
	return []report.Target{
		scale.versus(name+" on a group: time to bring up", bringUpTime, ours, report.AtMost, 0.2),
		scale.versus(name+" on a group: API calls", apiCalls, ours, report.AtMost, 0.2),
		ratio(name+", ten times as many: time", large.of(bringUpTime, ours), scale.of(bringUpTime, ours), report.AtMost, 12),
		ratio(name+", ten times as many: memory", large.of(totalMemory, ours), scale.of(totalMemory, ours), report.AtMost, 12),
		limit(name+", ten times as many: operator's MiB", large.of(operatorMemory, ours), report.Below, 250),
	}
}

func (r row) of(measure string, s subject) report.Figure {
	return report.Figure{Row: r.name, Measure: measure, Subject: s.name}
}

// versus is a limit on the ratio of a subject's figure to upstream's.
func (r row) versus(name, measure string, s subject, bound report.Bound, value float64) report.Target {
	return ratio(name, r.of(measure, s), r.of(measure, theirs), bound, value)
}

func ratio(name string, of, over report.Figure, bound report.Bound, value float64) report.Target {
	return report.Target{Name: name, Of: of, Over: over, Bound: bound, Limit: value}
}

func limit(name string, of report.Figure, bound report.Bound, value float64) report.Target {
	return ratio(name, of, report.Figure{}, bound, value)
}

// never is a count that must be zero in every round.
func never(name string, of report.Figure) report.Target {
	return report.Target{Name: name, Of: of, Bound: report.AtMost, OnMost: true}
}
