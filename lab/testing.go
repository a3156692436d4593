package lab

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/towline-k8s/towline/lab/programs"
)

const (
	// Patience is how long Eventually waits. It allows for a busy machine.
	Patience = 2 * time.Minute

	attemptTimeout = 15 * time.Second
	pollInterval   = 200 * time.Millisecond
)

// New starts a lab that is closed when the test ends. If the test fails, each cluster's objects and
// events are saved beside its logs.
func New(t testing.TB, opts Options) *Lab {
	t.Helper()
	if err := dependOnProduct(); err != nil {
		t.Fatal(err)
	}
	l, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	l.failed = t.Failed
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Errorf("close the lab: %v", err)
		}
	})
	return l
}

// dependOnProduct lists the product's directories. `go test` notes that, and so does not answer
// from its cache after a change to code that the test runs without importing it.
func dependOnProduct() error {
	root, err := programs.Checkout()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	})
}

// Eventually fails the test unless check succeeds within Patience.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	if err := Wait(t.Context(), Patience, check); err != nil {
		t.Fatal(err)
	}
}

// Wait calls check until it succeeds. After timeout it returns the last error that was not caused
// by the time running out.
func Wait(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	var last error
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, attemptTimeout)
		err := check(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pollInterval):
		}
	}
}
