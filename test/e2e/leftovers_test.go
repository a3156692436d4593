package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/lab"
)

// inventory lists what the operator has made in the world's cluster and tailnet.
func (w *world) inventory(ctx context.Context) ([]string, error) {
	return w.cluster.Inventory(ctx, w.tailnet)
}

const ownerAnnotation = lab.OwnerAnnotation

// awaitNoTrace waits until nothing in the inventory has the text in its name.
// With "" the inventory must be empty, which needs a world of the test's own.
func (s *scene) awaitNoTrace(text string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		all, err := s.inventory(ctx)
		if left := slices.DeleteFunc(all, func(item string) bool { return !strings.Contains(item, text) }); len(left) > 0 {
			return fmt.Errorf("left behind: %q", left)
		}
		return err
	})
}
