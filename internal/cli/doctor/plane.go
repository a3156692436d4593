package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	// planeTimeout bounds each question to a control plane, but for the listing of devices, to which its client gives minutes.
	planeTimeout = 20 * time.Second
	// trialKeyLife bounds a trial key that could not be deleted.
	trialKeyLife = time.Minute
)

// plane is a control plane as seen from the user's machine, with the operator's credential.
type plane struct {
	// net is nil if the control plane cannot be asked, and finding then says why.
	net     tailnet.ControlPlane
	finding Finding
	devices map[string]tailnet.Device
	// sharedFault is why the credential cannot manage shared addresses, if it cannot.
	sharedFault error
	// trials has the result for each set of tags that was tried.
	trials map[string]Finding
}

// plane asks a tailnet's control plane, the first time that it is needed.
func (d *Doctor) plane(ctx context.Context, name string) *plane {
	if d.planes[name] != nil {
		return d.planes[name]
	}
	p := &plane{trials: map[string]Finding{}}
	d.planes[name] = p
	var net *tailnet.Tailnet
	access, err := d.snapshot.Installed.Access(ctx, name)
	if err == nil {
		net, err = d.snapshot.Installed.Connect(access)
	}
	switch problem, installationsFault := errors.AsType[*towlinev1.Problem](err); {
	case installationsFault:
		p.finding = findingOf(problem)
	case err != nil:
		p.finding = Unchecked.saying("%v", err)
	case access.Secret.Name == "":
		p.finding = p.logIn(ctx, net, "the operator's workload identity")
	default:
		p.finding = p.logIn(ctx, net, "Secret "+access.Secret.Name)
	}
	return p
}

// logIn lists each kind of thing that the operator manages, which takes a scope each.
func (p *plane) logIn(ctx context.Context, net tailnet.ControlPlane, origin string) Finding {
	// Keys come first, so that a server that hangs is soon known.
	quick, cancel := context.WithTimeout(ctx, planeTimeout)
	defer cancel()
	_, err := net.Keys(quick)
	var devices []tailnet.Device
	if err == nil {
		devices, err = net.Devices(ctx)
	}
	switch {
	case apierrors.IsForbidden(err):
		return Unchecked.saying("you may not request a token for the operator's ServiceAccount")
	case tailnet.Is(err, tailnet.Unavailable):
		return Warning.saying("the control plane does not answer this machine, so what follows is the operator's word: %v", err)
	case err != nil:
		return Broken.saying("%s: %v", origin, err)
	}
	p.net, p.devices = net, map[string]tailnet.Device{}
	for _, device := range devices {
		p.devices[device.ID] = device
	}
	quick, cancel = context.WithTimeout(ctx, planeTimeout)
	defer cancel()
	switch _, err := net.SharedAddresses(quick); {
	case tailnet.Denied(err):
		p.sharedFault = err
		return Warning.saying("%s works, but not for objects on an ingress ProxyGroup: %v", origin, err)
	case err != nil:
		return Warning.saying("%s works for devices and keys, but: %v", origin, err)
	}
	return OK.saying("%s accepts %s, with the scopes that are needed", net.Capabilities().Product, origin)
}

// checkTags makes an auth key with the tags and deletes it, since nothing short
// of that shows whether the credential may hand them out.
func (p *plane) checkTags(ctx context.Context, tags []string) Finding {
	if p.net == nil {
		return Unchecked.saying("it takes the control plane to try them")
	}
	listed := strings.Join(tags, ", ")
	if _, tried := p.trials[listed]; !tried && ctx.Err() == nil {
		// An interruption must not come between the making and the deleting.
		p.trials[listed] = p.tryKey(context.WithoutCancel(ctx), tags)
	}
	return p.trials[listed]
}

func (p *plane) tryKey(ctx context.Context, tags []string) Finding {
	request := tailnet.KeyRequest{Tags: tags, Description: "towline doctor " + rand.Text(), Lifetime: trialKeyLife}
	minting, cancel := context.WithTimeout(ctx, planeTimeout)
	defer cancel()
	key, err := p.net.MintKey(minting, request)

	ctx, cancel = context.WithTimeout(ctx, planeTimeout)
	defer cancel()
	switch {
	case tailnet.Is(err, tailnet.Unavailable):
		// The reply may be all that was lost. A key that is not found here expires.
		keys, _ := p.net.Keys(ctx)
		for _, key := range keys {
			if key.Description == request.Description {
				_ = p.net.DeleteKey(ctx, key.ID)
			}
		}
		return Unchecked.saying("%v", err)
	case err != nil:
		return Broken.saying("%v", err)
	}
	if err := p.net.DeleteKey(ctx, key.ID); err != nil {
		return Warning.saying("trial key %s, whose secret was not kept, stays until it expires in %s: %v", key.ID, trialKeyLife, err)
	}
	return OK.saying("the credential may hand out %s", strings.Join(tags, ", "))
}
