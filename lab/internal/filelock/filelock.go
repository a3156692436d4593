// Package filelock lets processes take turns. The kernel frees a lock when its holder dies.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Lock takes the lock at path, calling waiting first if another process holds it.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	// In a sticky directory, O_CREATE is refused for a file of another user's.
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	fd := int(file.Fd())
	if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return unlock, nil
	}

	waiting()
	locked := make(chan error, 1)
	go func() { locked <- syscall.Flock(fd, syscall.LOCK_EX) }()
	select {
	case err := <-locked:
		if err != nil {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		return unlock, nil
	case <-ctx.Done():
		go func() { <-locked; unlock() }()
		return nil, context.Cause(ctx)
	}
}
