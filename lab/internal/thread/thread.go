// Package thread lends a thread to code that enters another network namespace.
package thread

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Netns is the path of the calling thread's network namespace.
const Netns = "/proc/thread-self/ns/net"

// Borrow runs f on a thread of its own, and afterwards puts that thread back in its namespace.
func Borrow(f func() error) error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("the function ended its goroutine")
		defer func() { result <- err }()
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread is what /proc/self shows, so it must not move. Holding it
			// forces the next goroutine onto another.
			defer runtime.UnlockOSThread()
			err = Borrow(f)
			return
		}
		home, openErr := os.Open(Netns)
		if openErr != nil {
			err = openErr
			return
		}
		defer func() { _ = home.Close() }()
		err = f()
		// A thread that cannot go home stays locked, and the runtime ends it.
		if Enter(home) == nil {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}

// Enter moves the calling thread into a network namespace. It goes through SyscallConn so
// that a concurrent Close cannot hand it another file's number.
func Enter(ns *os.File) error {
	raw, err := ns.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(err, setErr)
}
