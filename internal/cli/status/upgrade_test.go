package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/test/must"
)

// operatorAt is an operator whose proxies are to run the image "new", with a reason for its own progress.
func operatorAt(progress string) string {
	return fmt.Sprintf(`apiVersion: apps/v1, kind: Deployment, metadata: {namespace: tailscale, name: operator},
  spec: {template: {spec: {containers: [{name: operator, args: [operator], env: [{name: PROXY_IMAGE, value: new}, {name: PROXY_TAGS, value: "tag:k8s"}]}]}}},
  status: {readyReplicas: 1, conditions: [{type: Progressing, reason: %s, lastUpdateTime: %q}]}`, progress, time.Now().Format(time.RFC3339))
}

func fleetAt(name, image, defaults string, upgrading bool) string {
	annotations := fmt.Sprintf("%s: hash, %s: '%s'", workload.AnnotationAdmitted, workload.AnnotationOrigin,
		workload.Origin{Image: image, Defaults: defaults})
	if upgrading {
		annotations += fmt.Sprintf(", %s: %q", workload.AnnotationUpgrading, time.Now().Format(time.RFC3339))
	}
	return fmt.Sprintf(`apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 1},
  metadata: {namespace: tailscale, name: %s, annotations: {%s}}`, name, annotations)
}

const (
	rolledOut   = "NewReplicaSetAvailable"
	unpulledPod = `apiVersion: v1, kind: Pod, metadata: {namespace: tailscale, name: a-0, labels: {towline.dev/fleet: a}},
  status: {containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}`
)

func TestWhereAnUpgradeStands(t *testing.T) {
	operator, oldB := operatorAt(rolledOut), fleetAt("b", "old", "1", false)
	refused := func(image string) string {
		return exposure + fmt.Sprintf(`status: {problem: {reason: UpgradeStopped, message: 'no "%s" here'}}`, image)
	}
	for want, objects := range map[string][]string{
		"is waiting for the operator's new Pods.":                 {operatorAt("ReplicaSetUpdated"), oldB},
		"has stopped after 0 of 1 fleet: the operator's new Pods": {operatorAt("ProgressDeadlineExceeded"), oldB},
		"has done 0 of 1 fleet, and has yet to begin b.":          {operator, oldB, refused("older")},
		`has stopped after 0 of 1 fleet: no "new" here`:           {operator, oldB, refused("new")},
		"has done 0 of 2 fleets, and is replacing a.":             {operator, fleetAt("a", "new", "2", true), oldB},
		"has stopped after 0 of 2 fleets: Pod a-0 cannot start":   {operator, fleetAt("a", "new", "2", true), unpulledPod, oldB},
		"has done 0 of 1 fleet, and has yet to begin a.":          {operator, fleetAt("a", "bad", "2", true), unpulledPod},
		"has done 0 of 2 fleets, and is replacing c.":             {operator, fleetAt("c", "new", "2", true), fleetAt("d", "new", "1", false)},
		"has finished: 2 of 2 fleets.":                            {operator, fleetAt("a", "new", "2", false), fleetAt("b", "new", "2", false)},
		"has done 1 of 2 fleets, and has yet to begin e.": {operator, fleetAt("a", "new", "2", false),
			fleetAt("e", "new", "1", false),
			strings.Replace(unpulledPod, "name: a-0", `name: a-0, creationTimestamp: "2026-01-01T00:00:00Z"`, 1)},
	} {
		if got := fmt.Sprint(snapshotOf(t, objects...).Upgrade(time.Now())); !strings.HasPrefix(got, "The upgrade to new "+want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAWatchTellsOfAnUpgradeOnlyWhileThereIsOne(t *testing.T) {
	at := func(image string, upgrading bool) []string {
		return []string{operatorAt(rolledOut), fleetAt("a", image, image, upgrading), servingDB}
	}
	done := at("new", false)
	_, got, _ := strings.Cut(shown(t, View{Watch: true}, 0, done, at("new", true), at("new", true), done, done), "serving.\n")
	if want := "The upgrade to new has done 0 of 1 fleet, and is replacing a.\nThe upgrade to new has finished: 1 of 1 fleet.\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestAwaitingAnUpgrade(t *testing.T) {
	done, rolling := fleetAt("a", "new", "2", false), func() string { return fleetAt("a", "new", "2", true) }
	for name, run := range map[string]func(t *testing.T){
		"one that keeps the image and begins late": func(t *testing.T) {
			out, err := await(t, []string{fleetAt("a", "new", "1", false)}, rolling(), done)
			if err != nil || !strings.HasSuffix(out, "replacing a.\nThe upgrade to new has finished: 1 of 1 fleet.\n") {
				t.Errorf("got %v and:\n%s", err, out)
			}
		},
		"none": func(t *testing.T) {
			if out, err := await(t, []string{done}); err != nil || !strings.Contains(out, "has finished") {
				t.Errorf("got %v and:\n%s", err, out)
			}
		},
		"a failure that stays": func(t *testing.T) {
			out, err := await(t, []string{rolling(), unpulledPod})
			if fmt.Sprint(err) != "the upgrade has stopped" || !strings.Contains(out, "helm rollback") {
				t.Errorf("got %v and:\n%s", err, out)
			}
		},
		"a failure that passes": func(t *testing.T) {
			if out, err := await(t, []string{rolling(), unpulledPod}, done); err != nil {
				t.Errorf("got %v and:\n%s", err, out)
			}
		},
		"a fleet that never begins": func(t *testing.T) {
			if out, err := await(t, []string{fleetAt("a", "old", "1", false)}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v and:\n%s", err, out)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, run) })
	}
}

// await follows an operator that has just started, in a cluster that gets one of the edits every ten seconds.
func await(t *testing.T, objects []string, edits ...string) (string, error) {
	builder := fake.NewClientBuilder().WithScheme(testScheme(t))
	for _, fields := range append(objects, operatorAt(rolledOut)) {
		builder.WithObjects(decode(t, fields))
	}
	c := builder.Build()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	first := newSnapshot(Scope{OperatorNamespace: "tailscale"})
	first.Unserved[kindEvent] = true // The fake has no field selectors.
	var out strings.Builder
	ended := make(chan error, 1)
	go func() {
		ended <- (&View{Out: terminal.New(&out)}).AwaitUpgrade(ctx, c, first, func(err error) { t.Error(err) })
	}()
	for _, fields := range edits {
		time.Sleep(10 * time.Second)
		live, edited := decode(t, fields), decode(t, fields)
		must.Succeed(t, c.Get(ctx, client.ObjectKeyFromObject(live), live))
		edited.SetResourceVersion(live.GetResourceVersion())
		must.Succeed(t, c.Update(ctx, edited))
	}
	err := <-ended
	return out.String(), err
}
