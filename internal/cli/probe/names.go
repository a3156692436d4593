package probe

import (
	"context"
	"fmt"

	"github.com/towline-k8s/towline/internal/tailnet"
)

func (p *Probe) serviceClash(ctx context.Context) (string, error) {
	if p.noServices != "" {
		return open("%s", p.noServices)
	}
	name := p.prefix() + "taken"
	if _, err := p.join(ctx, name); err != nil {
		return "", err
	}
	_, err := p.plane.Claim(ctx, p.claim(name))
	return p.describeClash(err)
}

func (p *Probe) deviceClash(ctx context.Context) (string, error) {
	name := p.prefix() + "taken"
	if _, err := p.join(ctx, name); err != nil {
		return "", err
	}
	other, err := p.join(ctx, p.prefix()+"other")
	if err != nil {
		return "", err
	}
	return p.describeClash(p.plane.RenameDevice(ctx, other.id, name))
}

func (p *Probe) describeClash(err error) (string, error) {
	switch {
	case err == nil:
		return "it is not refused", nil
	case tailnet.Is(err, tailnet.NameTaken):
		return "Towline recognises it: " + p.quote(err), nil
	case tailnet.Is(err, tailnet.Invalid):
		return fmt.Sprintf("Towline does not recognise it, and takes it for %s: %s", tailnet.Invalid, p.quote(err)), nil
	}
	return "", err
}
