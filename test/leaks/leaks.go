// Package leaks fails a package's tests if they leave a goroutine running.
package leaks

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// patience is longer than goleak's own, for goroutines that are ending on a busy machine.
const patience = 30 * time.Second

// Main is a whole TestMain. The options name the goroutines of libraries that cannot be stopped.
func Main(m *testing.M, ignore ...goleak.Option) {
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	if err := Find(ignore...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Find describes the goroutines that do not end, for a TestMain that has more to do.
func Find(ignore ...goleak.Option) error {
	for deadline := time.Now().Add(patience); ; {
		if err := goleak.Find(ignore...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
