package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// tailscalePlane is the lab's model of Tailscale's control plane, which the lab itself sets up and looks into.
type tailscalePlane struct{ world *world }

func (p tailscalePlane) laptopOptions(context.Context) (lab.ClientOptions, error) {
	return lab.ClientOptions{Tailnet: p.world.tailnet}, nil
}

func (p tailscalePlane) secret() string                            { return p.world.cluster.Credential.Secret }
func (tailscalePlane) values() []string                            { return nil }
func (tailscalePlane) trustSites(context.Context) error            { return nil }
func (tailscalePlane) close()                                      {}
func (tailscalePlane) inventory(context.Context) ([]string, error) { return nil, nil }
func (tailscalePlane) refusal() string                             { return tsv1.ConditionIngressSvcValid }
func (tailscalePlane) claim(o plan.Object) string                  { return tagAnnotation(o) }
func (p tailscalePlane) fqdn(o plan.Object) string {
	return o.Hostname() + "." + p.world.tailnet.Domain()
}
func (p tailscalePlane) injector() *fault.Injector { return p.world.tailnet.Injector }
func (p tailscalePlane) setOutage(down bool)       { p.world.tailnet.SetOutage(down) }

func (p tailscalePlane) deleteDevice(_ context.Context, id string) error {
	return p.world.tailnet.DeleteDevice(id)
}
func (p tailscalePlane) expireDevice(_ context.Context, id string) error {
	return p.world.tailnet.ExpireDevice(id)
}

func (tailscalePlane) needs(o plan.Object) []string {
	switch {
	case !o.Shared():
		return nil
	case o.Kind == plan.Ingress:
		return []string{"Service", "Secret"}
	}
	return []string{"Service"}
}

func (p tailscalePlane) devices(context.Context) (devices, error) {
	all := devices{}
	for _, d := range p.world.tailnet.Devices() {
		all[d.Label] = device{id: d.ID, connected: d.Connected, expired: d.Expired, tags: d.Tags, routes: d.AdvertisedRoutes}
	}
	return all, nil
}

func (p tailscalePlane) checkAddress(_ context.Context, o plan.Object, want []string, _ devices) error {
	service, err := p.world.tailnet.Service(serviceName(o))
	if err != nil {
		return fmt.Errorf("%s: %w", serviceName(o), err)
	}
	var hosts []string
	for _, host := range service.Hosts {
		if device, _ := p.world.tailnet.Device(host.DeviceID); host.Advertised {
			hosts = append(hosts, device.Label)
		}
	}
	if slices.Sort(hosts); !slices.Equal(hosts, want) || !slices.Equal(service.Tags, []string{o.Tag}) {
		return fmt.Errorf("%s has the hosts %v and %v", service.Name, hosts, service.Tags)
	}
	return nil
}

func (p tailscalePlane) addForeign(context.Context) error {
	p.world.tailnet.AddOfflineDevice(plan.TakenName+"-proxy", plan.UsualTag)
	p.world.tailnet.AddOfflineDevice(plan.TakenName + "-laptop")
	_, keyErr := p.world.tailnet.CreateKey(control.KeySpec{Tags: []string{plan.UsualTag}, Description: plan.TakenName})
	byHand := control.ServiceSpec{Name: "svc:" + plan.TakenName, Ports: []string{"tcp:443"}, Tags: []string{plan.UsualTag}}
	byOperator := byHand
	byOperator.Name, byOperator.Annotations = byHand.Name+"-cluster",
		map[string]string{lab.OwnerAnnotation: `{"ownerRefs":[{"operatorID":"another"}]}`}
	_, handErr := p.world.tailnet.PutService(byHand)
	_, operatorErr := p.world.tailnet.PutService(byOperator)
	return errors.Join(keyErr, handErr, operatorErr)
}

func (p tailscalePlane) describeForeign(context.Context) (lines []string, _ error) {
	for _, d := range p.world.tailnet.Devices() {
		if strings.HasPrefix(d.Hostname, plan.TakenName) {
			lines = append(lines, fmt.Sprintf(
				"device %s %s %v, authorized %t, expired %t, routes %v", d.ID, d.Label, d.Tags, d.Authorized, d.Expired, d.ApprovedRoutes))
		}
	}
	for _, key := range p.world.tailnet.Keys() {
		if key.Description == plan.TakenName {
			lines = append(lines, fmt.Sprintf("key %s %s", key.ID, key.State))
		}
	}
	for _, service := range p.world.tailnet.Services() {
		if strings.HasPrefix(service.Name, "svc:"+plan.TakenName) {
			lines = append(lines, fmt.Sprintf("Service %+v", service))
		}
	}
	return lines, nil
}

func (p tailscalePlane) spoilAuthKey(context.Context) ending {
	before := len(p.world.tailnet.Keys())
	p.world.tailnet.SpoilKeys(control.Everywhere, 1)
	return func() bool {
		p.world.tailnet.SpoilKeys(control.Everywhere, 0)
		return len(p.world.tailnet.Keys()) > before
	}
}
