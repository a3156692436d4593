package e2e_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/towline-k8s/towline/lab/control"
)

func TestDoctorFindsTheHopThatFails(t *testing.T) {
	s := newScene(t, "hops")
	s.apply(group(s.ns, "ingress", 1), backend("web"), backend("walled", asksExposure, on(s.ns)), viewerBinding,
		strings.Replace(serviceFor("wrong", "web", asksExposure, on(s.ns)), "targetPort: 8080", "targetPort: 8081", 1),
		ingress("hops-site", toService("web"), on(s.ns), "towline.dev/allow: "+control.DefaultUser),
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: wall}, spec: {podSelector: {matchLabels: {app: walled}}}}`)
	url := s.url("hops-site", "/page")
	s.awaitApp(url, "web")

	s.sideBySide(3, parts{
		"a wrong targetPort": func(s *scene) {
			s.awaitPrinted("doctor -n hops svc/wrong", 1, `BROKEN +pods .*port 8081.* refuses connections from hops-0\n.*fix: .*targetPort`,
				`ok +pods .*port 7000.* accepts`)
		},
		"a NetworkPolicy": func(s *scene) {
			s.awaitPrinted("doctor -n hops svc/walled", 1, `BROKEN +pods .*Pod walled-.*hops-0\n.*fix: .*NetworkPolicy hops/wall`)
		},
		"callers": func(s *scene) {
			s.awaitPrinted("doctor "+url+" --from "+control.DefaultUser, 0, `ok +policy`, `ok +pods`, `^Yes: .*the access rule lists`)
			s.awaitPrinted("doctor "+url+" --from internet -o json", 1, `"allowed": "no"`, "not open to the internet")
			s.awaitPrinted("doctor -n hops --as tenant ingress/hops-site", 0, `unchecked +pods +not tried: it needs the right`, "^No fault found")
			s.eventually(func(context.Context) error {
				_, err := prints(s.typedOnLaptop("doctor", url), 0, `ok +caller .*trusts the certificate; GET gets 200`, `ok +access`)
				if err != nil {
					time.Sleep(commandPace)
				}
				return err
			})
		},
	})
}
