package upstream

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func secretWith(pairs ...string) *corev1.Secret {
	secret := &corev1.Secret{Data: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		secret.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return secret
}

func TestStateSaysWhatIsServed(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "now"}}
	own := towlinev1.ExposureSpec{Device: &towlinev1.Device{}}
	shared := func(name string) towlinev1.ExposureSpec {
		return towlinev1.ExposureSpec{Shared: &towlinev1.Shared{Hostname: name}}
	}
	egress := func(podPort int32) towlinev1.ExposureSpec {
		return towlinev1.ExposureSpec{
			Source: towlinev1.Source{Namespace: "shop", Name: "db"},
			Egress: &towlinev1.Egress{Ports: []towlinev1.EgressPort{{Protocol: corev1.ProtocolTCP, Port: 5432, PodPort: podPort}}},
		}
	}
	advertising := []string{"_current-profile", "profile-1a2b", "profile-1a2b", `{"AdvertiseServices":["svc:web"]}`}
	applied := []string{"egress-services", `{"services":{"shop-db":{"ports":[{"protocol":"TCP","matchPort":10001,"targetPort":5432}]}}}`}
	for name, c := range map[string]struct {
		data   []string
		spec   towlinev1.ExposureSpec
		serves bool
	}{
		"its own device":        {nil, own, true},
		"an earlier Pod's word": {[]string{"pod_uid", "before"}, own, false},
		"not forwarding yet":    {[]string{"device_fqdn", ""}, own, false},
		"logged out":            {[]string{"reissue_authkey", ""}, own, false},
		"an advertised name":    {advertising, shared("web"), true},
		"another name":          {advertising, shared("wiki"), false},
		"an applied port":       {applied, egress(10001), true},
		"a port that has moved": {applied, egress(11000), false},
		"an unreadable Secret":  {[]string{"egress-services", "{"}, egress(10001), false},
	} {
		state := secretWith(append([]string{"pod_uid", "now", "device_fqdn", "a.example.ts.net."}, c.data...)...)
		if got := ReadState(pod, state).Serves(c.spec); got != c.serves {
			t.Errorf("%s: served is %t", name, got)
		}
	}
}

func TestAdvertiseKeepsTheRestOfAConfig(t *testing.T) {
	secret := secretWith("cap-106.hujson", `{"Hostname":"in-0"}`, "other", "text")
	if err := Advertise(secret, []string{"web"}); err != nil || string(secret.Data["other"]) != "text" ||
		string(secret.Data["cap-106.hujson"]) != `{"AdvertiseServices":["svc:web"],"Hostname":"in-0"}` {
		t.Errorf("got %q, %v", secret.Data, err)
	}
	if err := Advertise(secretWith("config.hujson", `{"AuthKey": tskey-1}`), nil); err == nil || strings.Contains(err.Error(), "tskey") {
		t.Errorf("a damaged config gives %v", err)
	}
}
