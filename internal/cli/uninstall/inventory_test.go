package uninstall

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

func TestFormerOperatorsDeviceIsFoundInItsSecret(t *testing.T) {
	for _, c := range []struct {
		secret, device string
		want           bool
	}{{"own", "id", true}, {"operator", "id", true}, {"own", "other", false}, {"backup", "id", false}} {
		state := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.secret}, Data: map[string][]byte{wire.KeyDeviceID: []byte(c.device)}}
		in := &inventory{id: "id", secrets: []corev1.Secret{state}, operator: operatorIn(t, "ts", "env: [{name: OPERATOR_SECRET, value: own}]")}
		if err := in.readSettings(t.Context()); err != nil || in.made(&state) != c.want {
			t.Errorf("%+v: got the opposite (%v)", c, err)
		}
	}
}

func usersAuthority(t *testing.T) map[string][]byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	root, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "Example CA", Organization: []string{"Example"}}, key)
	if err != nil {
		t.Fatal(err)
	}
	rootPEM, err1 := cert.EncodeCertificates(root)
	keyPEM, err2 := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{corev1.TLSCertKey: rootPEM, corev1.TLSPrivateKeyKey: keyPEM}
}

func TestOnlyTheOperatorsOwnAuthorityIsRemoved(t *testing.T) {
	domains := func(context.Context) ([]string, error) { return []string{"example.com"}, nil }
	cluster, generated := fake.NewClientBuilder().Build(), corev1.Secret{}
	_, err := ca.NewKeeper(cluster, cluster, "ts", domains).Certify(t.Context(), "web.example.com", nil)
	if err := errors.Join(err, cluster.Get(t.Context(), client.ObjectKey{Namespace: "ts", Name: ca.Name}, &generated)); err != nil {
		t.Fatal(err)
	}
	generated.Kind = "Secret"
	brought := *generated.DeepCopy()
	brought.Data = usersAuthority(t)
	// A Secret that holds no usable authority is kept too, but for another reason.
	theirs := fake.NewClientBuilder().WithObjects(brought.DeepCopy()).Build()
	if _, err := ca.NewKeeper(theirs, theirs, "ts", domains).Certify(t.Context(), "web.example.com", nil); err != nil {
		t.Fatalf("the user's authority cannot sign: %v", err)
	}
	for want, secret := range map[bool]corev1.Secret{true: generated, false: brought} {
		if got := (&inventory{secrets: []corev1.Secret{secret}}).made(&secret); got != want {
			t.Errorf("removed is %t for the Secret that the operator made: %t", got, want)
		}
	}
}

func TestFaultySettingsDoNotStopARemoval(t *testing.T) {
	for variable, want := range map[string]string{
		`{name: OPERATOR_OWNER_TAG, value: "tag:ours"}, {name: OPERATOR_LOGGING, value: loud}`: "tag:ours",
		`{name: OPERATOR_OWNER_TAG, value: "tag:ours,tag:theirs"}`:                             "",
		`{name: OPERATOR_OWNER_TAG, value: "tag:ours,theirs"}`:                                 "",
		`{name: OPERATOR_OWNER_TAG, valueFrom: {secretKeyRef: {name: absent, key: tag}}}`:      "",
	} {
		in := &inventory{client: fake.NewClientBuilder().Build(), namespace: "ts", operator: operatorIn(t, "ts", "env: ["+variable+"]")}
		if err := in.readSettings(t.Context()); err != nil || in.ownerTag != want {
			t.Errorf("%s: got the tag %q and %v, want %q", variable, in.ownerTag, err, want)
		}
	}
}

func TestThePlanNamesRecordingsThatGoWithTheirPods(t *testing.T) {
	var out strings.Builder
	plan := &Plan{Options: Options{Out: &out}, found: &inventory{}}
	for name, claims := range map[string][]corev1.PersistentVolumeClaim{"passing": nil, "lasting": {render.RecorderClaim()}} {
		recorder := render.Fleet{Name: name, Parent: render.Parent{Type: names.ParentRecorder, Name: name},
			Recorder: &render.Recorder{Claims: claims}}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(recorder.StatefulSet())
		must.Succeed(t, err)
		plan.found.workloads = append(plan.found.workloads, &unstructured.Unstructured{Object: content})
	}
	if plan.Describe(); !strings.Contains(out.String(), "Recorder passing") || strings.Contains(out.String(), "Recorder lasting") {
		t.Errorf("it says:\n%s", &out)
	}
}

func TestALongPlanIsGivenInCounts(t *testing.T) {
	for details, want := range map[bool]string{false: "\n  60 Ingresses\n\n--details", true: "\n  Ingress shop/web-59\n"} {
		var out strings.Builder
		plan := &Plan{Options: Options{Out: &out, Details: details}, found: &inventory{}}
		for i := range 60 {
			user := &unstructured.Unstructured{}
			user.SetKind("Ingress")
			user.SetNamespace("shop")
			user.SetName("web-" + strconv.Itoa(i))
			plan.found.users = append(plan.found.users, user)
		}
		if plan.Describe(); !strings.Contains(out.String(), want) {
			t.Errorf("it lacks %q:\n%s", want, &out)
		}
	}
}
