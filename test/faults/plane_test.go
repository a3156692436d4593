package faults_test

import (
	"context"
	"net/netip"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// controlPlane is all that a world does differently for Tailscale and for Headscale.
type controlPlane interface {
	// laptopOptions join a client, and values are the Helm values that point Towline at it.
	laptopOptions(context.Context) (lab.ClientOptions, error)
	values() []string
	// trustSites has the laptop trust the certificates of sites, once one is served.
	trustSites(context.Context) error
	// secret is the operator's credential.
	secret() string
	close()

	fqdn(plan.Object) string
	// claim is the annotation with which an object asks for its tag or, as a rival, for what is taken. It may be empty.
	claim(plan.Object) string
	// refusal is the condition that is false for a rival.
	refusal() string
	// needs lists the kinds of the parts that an object's address and certificate take.
	needs(plan.Object) []string

	devices(context.Context) (devices, error)
	// checkAddress fails unless a shared address is offered by the hosts, and by no others.
	checkAddress(ctx context.Context, o plan.Object, hosts []string, all devices) error
	// inventory is what lab.Inventory does not see.
	inventory(context.Context) ([]string, error)
	// addForeign makes what belongs to others, all named after plan.TakenName. describeForeign has a line for each.
	addForeign(context.Context) error
	describeForeign(context.Context) ([]string, error)

	injector() *fault.Injector
	setOutage(down bool)
	deleteDevice(ctx context.Context, id string) error
	expireDevice(ctx context.Context, id string) error
	// spoilAuthKey makes the next key one that no longer works when its proxy tries it.
	spoilAuthKey(context.Context) ending
}

// devices are a tailnet's, by the first label of their names.
type devices map[string]device

type device struct {
	id                 string
	connected, expired bool
	tags               []string
	// routes leaves out those to shared addresses.
	routes, shared []netip.Prefix
}
