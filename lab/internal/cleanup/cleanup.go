// Package cleanup undoes the steps of a start, however far it got.
package cleanup

import (
	"errors"
	"slices"
	"sync"
)

// Stack holds functions to run at the end. The zero value is empty, and is safe for concurrent use.
type Stack struct {
	mu    sync.Mutex
	steps []func() error
}

// Add puts a function on top.
func (s *Stack) Add(step func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, step)
}

// Run empties the stack, running the last function added first.
func (s *Stack) Run() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, step := range slices.Backward(s.steps) {
		errs = append(errs, step())
	}
	s.steps = nil
	return errors.Join(errs...)
}
