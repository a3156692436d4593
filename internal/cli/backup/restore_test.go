package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/test/must"
	"github.com/towline-k8s/towline/test/stored"
)

// site is a namespace of a real API server.
type site struct {
	t      *testing.T
	client client.WithWatch
	ns     string
}

func (s site) put(objects ...client.Object) {
	s.t.Helper()
	must.Succeed(s.t, client.IgnoreAlreadyExists(s.client.Create(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}})))
	for _, obj := range objects {
		obj.SetNamespace(s.ns)
		must.Succeed(s.t, s.client.Create(s.t.Context(), obj))
	}
}

func (s site) compare(b *Backup) *Plan {
	s.t.Helper()
	plan, err := Compare(s.t.Context(), s.client, s.ns, b)
	must.Succeed(s.t, err)
	return plan
}

// holds gives a backup of the site, as if it were of the namespace of the fixtures.
func (s site) holds() string {
	s.t.Helper()
	b, err := Take(s.t.Context(), s.client, s.ns)
	must.Succeed(s.t, err)
	return strings.ReplaceAll(written(s.t, b), fmt.Sprintf(`"namespace": %q`, s.ns), `"namespace": "tailscale"`)
}

func secret(t *testing.T, fixture string, data map[string][]byte) *corev1.Secret {
	s := stored.Read[corev1.Secret](t, fixture)
	if data != nil {
		s.Data = data
	}
	return s
}

func configMap(t *testing.T, fixture string, edit func(*corev1.ConfigMap)) *corev1.ConfigMap {
	cm := stored.Read[corev1.ConfigMap](t, fixture)
	edit(cm)
	return cm
}

func TestAgainstACluster(t *testing.T) {
	scheme := runtime.NewScheme()
	must.Succeed(t, errors.Join(clientgoscheme.AddToScheme(scheme), towlinev1.AddToScheme(scheme)))
	c := apiserver.New(t,
		apiserver.Options{Scheme: scheme, CRDs: []string{"../../../charts/towline/generated/crds/towline.dev_exposures.yaml"}}).Client
	sites := 0
	newSite := func(t *testing.T) site {
		sites++
		return site{t, c, fmt.Sprint("site-", sites)}
	}
	t.Run("a backup of an install that keeps no records of addresses", func(t *testing.T) { testTake(newSite(t), newSite(t)) })
	t.Run("a restore that is interrupted", func(t *testing.T) { testInterrupted(t, newSite) })
	t.Run("a restore over other identities", func(t *testing.T) { testConflicts(t, newSite) })
	t.Run("a restore under an operator that has lost its ID", func(t *testing.T) {
		s := newSite(t)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "operator-1", Labels: map[string]string{"app": "operator"}}}
		pod.Spec.Containers = []corev1.Container{{Name: "operator", Image: "towline"}}
		s.put(pod)
		must.Succeed(t, kube.UpdateStatus(t.Context(), c, pod, func() { pod.Status.Phase = corev1.PodRunning }))
		if _, err := Compare(t.Context(), c, s.ns, mustRead(t, storedBackup(t))); err == nil || !strings.Contains(err.Error(), "operator-1") {
			t.Errorf("got %v", err)
		}
	})
}

func testTake(old, next site) {
	t := old.t
	if _, err := Take(t.Context(), old.client, old.ns); err == nil || !strings.Contains(err.Error(), "no install") {
		t.Errorf("an empty namespace gives %v", err)
	}
	ca, state := secret(t, "1/authority", nil), secret(t, "1/state", nil)
	ca.Data["next.key"], ca.Annotations = []byte("a later release's"), map[string]string{"towline.dev/later": "kept"}
	state.OwnerReferences = []metav1.OwnerReference{{APIVersion: "tailscale.com/v1alpha1", Kind: "ProxyGroup", Name: "edge", UID: "gone"}}
	e := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: "shared.web"},
		Spec: stored.Read[towlinev1.Exposure](t, "1/exposure-routes").Spec}
	old.put(secret(t, "1/id", nil), ca, state, e, secret(t, "1/certificate", nil), secret(t, "1/certificate-copy", nil),
		stored.Read[corev1.ConfigMap](t, "1/report"), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: names.OAuthSecret("operator")}})
	must.Succeed(t, kube.UpdateStatus(t.Context(), old.client, e, func() {
		e.Status.Routed, e.Status.Addresses = true, []string{"100.100.0.9"}
	}))

	text := old.holds()
	b := mustRead(t, text)
	if b.Summary() != summary || len(b.objects) != 5 || addressIn(b.objects["ConfigMap shared.web.address"]).Addr.String() != "100.100.0.9" {
		t.Errorf("the backup has %d objects: %s", len(b.objects), b.Summary())
	}
	for part, want := range map[string]bool{"next.key": true, "towline.dev/later": true, "ownerReferences": false, "managedFields": false} {
		if strings.Contains(text, part) != want {
			t.Errorf("whether the backup has %s is not %t", part, want)
		}
	}
	must.Succeed(t, next.compare(b).Run(t.Context()))
	if next.holds() != text {
		t.Error("the restored namespace differs")
	}
	for _, obj := range b.objects {
		must.Succeed(t, next.client.Get(t.Context(), client.ObjectKey{Namespace: next.ns, Name: obj.GetName()}, obj))
		if roleOf(obj) != roleAuthority && !kube.Unclaimed(obj) {
			t.Errorf("the operator would take %s for its own work", title(obj))
		}
	}
}

func testInterrupted(t *testing.T, newSite func(*testing.T) site) {
	b := mustRead(t, storedBackup(t))
	for allowed := range len(b.objects) + 1 {
		s, writes := newSite(t), atomic.Int32{}
		cut := s
		create := func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
			if int(writes.Add(1)) > allowed {
				return context.Canceled
			}
			return c.Create(ctx, obj, options...)
		}
		cut.client = interceptor.NewClient(s.client, interceptor.Funcs{Create: create})
		if err := cut.compare(b).Run(t.Context()); !errors.Is(err, context.Canceled) {
			t.Fatalf("after %d writes: %v", allowed, err)
		}
		must.Succeed(t, s.compare(b).Run(t.Context()))
		if again := s.compare(b); s.holds() != written(t, b) || again.Missing() > 0 || len(again.Conflicts) > 0 {
			t.Errorf("after %d writes and another run, the plan is %+v", allowed, again)
		}
	}
}

func testConflicts(t *testing.T, newSite func(*testing.T) site) {
	// The ledger and the state Secret are of one fleet here.
	b := mustRead(t, strings.ReplaceAll(storedBackup(t), "ts-blog", "ts-shop"))
	ledger := func(name, devices string) *corev1.ConfigMap {
		return configMap(t, "1/ledger", func(cm *corev1.ConfigMap) {
			cm.Name, cm.Labels[names.LabelFleet], cm.Data["devices.json"] = names.Ledger(name), name, devices
		})
	}
	pair := map[string][]byte{corev1.TLSCertKey: []byte("other"), corev1.TLSPrivateKeyKey: []byte("other")}
	for name, tt := range map[string]struct {
		live    client.Object
		want    string
		missing int
	}{
		"the same ID":           {secret(t, "1/id", nil), "", 5},
		"a renewed certificate": {secret(t, "1/certificate", pair), "", 5},
		"another ID":            {secret(t, "1/id", map[string][]byte{wire.KeyInstallID: []byte("new")}), "ID is new", 5},
		"another CA":            {secret(t, "1/authority", pair), "another CA", 5},
		"another device":        {secret(t, "1/state", map[string][]byte{wire.KeyDeviceID: []byte("n7")}), "device is n7", 4},
		"a login under way":     {secret(t, "1/state", map[string][]byte{}), "making a new device", 4},
		"another in the ledger": {ledger("ts-shop", `{"devices": {"0": {"id": "n7"}}}`), "device is n7", 4},
		"another fleet":         {ledger("ts-new", "{}"), "ts-new-devices", 4},
		"a stranger's Secret":   {&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ts-shop-0"}}, "something else", 4},
		"another address": {configMap(t, "3/address", func(cm *corev1.ConfigMap) {
			cm.Data["address"] = "100.100.0.8"
		}), "100.100.0.8 in the cluster", 5},
		"another's address": {configMap(t, "3/address", func(cm *corev1.ConfigMap) {
			cm.Name = "shared.new.address"
		}), "shared.new.address", 5},
	} {
		s := newSite(t)
		s.put(tt.live)
		plan, version := s.compare(b), tt.live.GetResourceVersion()
		named := slices.ContainsFunc(plan.Conflicts, func(conflict string) bool { return strings.Contains(conflict, tt.want) })
		if named != (tt.want != "") || plan.Missing() != tt.missing || plan.OtherID != (name == "another ID") {
			t.Errorf("%s: %d objects are to be made, with the conflicts %q", name, plan.Missing(), plan.Conflicts)
		}
		must.Succeed(t, plan.Run(t.Context()))
		if must.Succeed(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(tt.live), tt.live)); tt.live.GetResourceVersion() != version {
			t.Errorf("%s was overwritten", name)
		}
	}
}
