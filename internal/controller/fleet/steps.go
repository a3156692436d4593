package fleet

import (
	"errors"
	"sync"

	"github.com/towline-k8s/towline/internal/kube"
)

// step is a part of a pass that may fail.
type step = func() error

// together runs steps side by side, each to its end, and gives the first failure.
func together(steps ...step) error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, run := range steps {
		running.Go(func() { errs[i] = run() })
	}
	running.Wait()
	return first(errs)
}

// first gives the first real failure, else the first sign of an outdated cache.
func first(errs []error) error {
	for _, err := range errs {
		if err != nil && !kube.Outdated(err) {
			return err
		}
	}
	return errors.Join(errs...)
}
