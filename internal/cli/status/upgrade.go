package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/workload"
)

// Phase says where an upgrade stands.
type Phase string

// The phases.
const (
	// Starting lasts while the operator's own Pods are replaced.
	Starting Phase = "Starting"
	Rolling  Phase = "Rolling"
	Stopped  Phase = "Stopped"
	// Finished is also the phase of an install that was never upgraded.
	Finished Phase = "Finished"
)

// Upgrade is how far the proxies have followed their operator. Its JSON is a published format.
type Upgrade struct {
	Phase Phase  `json:"phase"`
	Image string `json:"image"`
	// Done counts the Fleets whose Pods have been replaced, or needed no replacing.
	Done   int `json:"done"`
	Fleets int `json:"fleets"`
	// Replacing and Waiting name the StatefulSets of the others.
	Replacing []string `json:"replacing,omitempty"`
	Waiting   []string `json:"waiting,omitempty"`
	// Failure says why it has stopped, and what to do.
	Failure string `json:"failure,omitempty"`

	// started is when the operator's Pods became ready.
	started time.Time
}

// Upgrade is nil without an operator of ours, and for a user who may not read its namespace.
func (s *Snapshot) Upgrade(now time.Time) *Upgrade {
	image := s.Settings.Fleets.Image
	if s.Operator == nil || !installed.IsTowline(s.Operator) || image == "" || s.Hidden[kindStatefulSet] || s.Hidden[kindPod] {
		return nil
	}
	u, defaults := &Upgrade{Image: image, Fleets: len(s.sets)}, s.newestDefaults(image)
	for _, name := range slices.Sorted(maps.Keys(s.sets)) {
		switch set, origin := s.sets[name], workload.OriginOf(s.sets[name]); {
		case origin.Image != image || origin.Defaults != defaults:
			u.Waiting = append(u.Waiting, name)
		case set.Annotations[workload.AnnotationUpgrading] != "":
			u.Replacing = append(u.Replacing, name)
			if failure := workload.Judge(set, s.replicas(name), s.Settings.Fleets.Scale, now).Failure; failure != "" {
				u.Failure = cmp.Or(u.Failure, workload.Remedy(set.Namespace, name, failure))
			}
		default:
			u.Done++
		}
	}
	switch progress := s.operatorProgress(); {
	case progress.Reason == "ProgressDeadlineExceeded":
		u.Phase, u.Failure = Stopped, fmt.Sprintf("the operator's new Pods do not become ready: see kubectl -n %s describe deployment %s",
			s.Operator.Namespace, s.Operator.Name)
	case progress.Reason != "NewReplicaSetAvailable":
		u.Phase, u.Failure = Starting, ""
	case u.Done == u.Fleets:
		u.Phase, u.started = Finished, progress.LastUpdateTime.Time
	default:
		u.Phase = Rolling
		if u.Failure = cmp.Or(u.Failure, s.refusalOf(u)); u.Failure != "" {
			u.Phase = Stopped
		}
	}
	return u
}

// newestDefaults stands in for the operator's workload.DefaultsHash, which only its own release can work out.
// It is that of the fleet which began a rollout last or, between rollouts, has the youngest Pod.
func (s *Snapshot) newestDefaults(image string) (defaults string) {
	var lastRollout, lastPod time.Time
	for _, name := range slices.Sorted(maps.Keys(s.sets)) {
		origin := workload.OriginOf(s.sets[name])
		rollout, _ := time.Parse(time.RFC3339, s.sets[name].Annotations[workload.AnnotationUpgrading]) // It is zero without one.
		var born time.Time
		for _, pod := range s.pods[name] {
			if pod.CreationTimestamp.After(born) {
				born = pod.CreationTimestamp.Time
			}
		}
		if origin.Image == image && cmp.Or(rollout.Compare(lastRollout), born.Compare(lastPod)) >= 0 {
			lastRollout, lastPod, defaults = rollout, born, origin.Defaults
		}
	}
	return defaults
}

func (s *Snapshot) replicas(fleet string) (replicas state.Replicas) {
	for _, pod := range s.pods[fleet] {
		if ordinal, ok := names.Ordinal(fleet, pod.Name); ok {
			replicas = append(replicas, state.Replica{Ordinal: ordinal, Pod: pod})
		}
	}
	slices.SortFunc(replicas, func(a, b state.Replica) int { return a.Ordinal - b.Ordinal })
	return replicas
}

// operatorProgress is empty until Kubernetes has seen the Deployment's last edit.
func (s *Snapshot) operatorProgress() appsv1.DeploymentCondition {
	for _, condition := range s.Operator.Status.Conditions {
		if condition.Type == appsv1.DeploymentProgressing && s.Operator.Status.ObservedGeneration >= s.Operator.Generation {
			return condition
		}
	}
	return appsv1.DeploymentCondition{}
}

// refusalOf finds what stops an upgrade before any Pod is replaced, such as an admission policy.
func (s *Snapshot) refusalOf(u *Upgrade) (message string) {
	if len(u.Replacing) > 0 {
		return ""
	}
	for _, exposures := range s.exposures {
		for _, e := range exposures {
			// A problem about another image is one that the operator has yet to withdraw.
			if p := e.Status.Problem; p != nil && p.Reason == reason.UpgradeStopped && strings.Contains(p.Message, strconv.Quote(u.Image)) {
				message = max(message, p.Message)
			}
		}
	}
	return message
}

// Print says in one paragraph where the upgrade stands.
func (u *Upgrade) Print(p *terminal.Printer) {
	marks := map[Phase]terminal.Mark{Starting: terminal.Waiting, Rolling: terminal.Waiting, Stopped: terminal.Failure, Finished: terminal.OK}
	p.Say(marks[u.Phase], terminal.Printable(u.String()))
}

func (u *Upgrade) String() string {
	count := fmt.Sprintf("%d of %s", u.Done, terminal.Count(u.Fleets, "fleet"))
	switch subject := "The upgrade to " + u.Image; {
	case u.Phase == Starting:
		return subject + " is waiting for the operator's new Pods."
	case u.Phase == Stopped:
		return fmt.Sprintf("%s has stopped after %s: %s", subject, count, u.Failure)
	case u.Phase == Finished:
		return fmt.Sprintf("%s has finished: %s.", subject, count)
	case len(u.Replacing) > 0:
		return fmt.Sprintf("%s has done %s, and is replacing %s.", subject, count, firstOf(u.Replacing))
	default:
		return fmt.Sprintf("%s has done %s, and has yet to begin %s.", subject, count, firstOf(u.Waiting))
	}
}

// firstOf names a few, and counts the rest.
func firstOf(all []string) string {
	const few = 3
	if len(all) <= few {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(all[:few], ", "), len(all)-few)
}
