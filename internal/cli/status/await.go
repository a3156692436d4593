package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/cli/terminal"
)

const (
	// startPatience is how long a new operator may take to begin an upgrade that keeps the image, of which nothing shows before.
	startPatience = 45 * time.Second
	// failurePatience lets a failure pass that mends itself, as a pull that is tried again.
	failurePatience = 30 * time.Second
)

var errFinished = errors.New("the upgrade has finished")

// AwaitUpgrade prints an upgrade's progress until it has finished. It fails if it stays stopped, or with the cause of ctx's end.
func (v *View) AwaitUpgrade(ctx context.Context, c client.WithWatch, first *Snapshot, trouble func(error)) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	last, moved, cancelVerdict := &Upgrade{}, false, func() bool { return false }
	defer func() { cancelVerdict() }()
	err := Watch(ctx, c, first, func(s *Snapshot) error {
		u, scale := s.Upgrade(time.Now()), s.Settings.Fleets.Scale
		if u == nil {
			return fmt.Errorf("cannot follow an upgrade in namespace %s: that takes Towline's operator there, "+
				"and the right to list Deployments, StatefulSets and Pods", s.OperatorNamespace)
		}
		if moved = moved || u.Done < u.Fleets; u.Phase != last.Phase {
			cancelVerdict()
			switch patience := scale.Of(startPatience); {
			case u.Phase == Stopped:
				cancelVerdict = time.AfterFunc(scale.Of(failurePatience), func() { end(errors.New("the upgrade has stopped")) }).Stop
			case u.Phase == Finished && moved:
				end(errFinished)
			case u.Phase == Finished:
				cancelVerdict = time.AfterFunc(min(patience, patience-time.Since(u.started)), func() { end(errFinished) }).Stop
			}
		}
		if last = u; u.Phase != Finished {
			return v.showProgress(u)
		}
		return nil
	}, trouble)
	if err = cmp.Or(err, context.Cause(ctx)); errors.Is(err, errFinished) {
		return v.showProgress(last)
	}
	return err
}

func (v *View) showProgress(u *Upgrade) error {
	switch {
	case !v.isNews(u):
		return nil
	case v.JSON:
		return terminal.WriteJSONLine(v.Out.Out, u)
	}
	u.Print(v.Out)
	return v.Out.Err()
}
