package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// runInit is process 1. It is apart from the program because it must reap every orphan, which
// would race with the program's waiting for its own children.
func runInit() (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is for the lab's own use; unset it", stageVariable)
	}
	if err := mountPrivateDirs(); err != nil {
		return 0, fmt.Errorf("%w\n\n%s", err, namespaceAdvice)
	}
	if err := Hub.initialise(); err != nil {
		return 0, err
	}
	cmd, err := again(stageInside)
	if err != nil {
		return 0, err
	}
	if err := startRelayingSignals(cmd); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("wait for the program: %w", err)
		}
		if pid == cmd.Process.Pid {
			return exitStatus(status), nil
		}
	}
}

// mountPrivateDirs hides the machine's /run, and with it the sockets of D-Bus, systemd and any real
// tailscaled, through which the lab's clients would otherwise configure the machine.
func mountPrivateDirs() error {
	const plain = syscall.MS_NOSUID | syscall.MS_NODEV
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
		options              string
	}{
		{"", "/", "", syscall.MS_REC | syscall.MS_PRIVATE, ""},
		{"proc", "/proc", "proc", plain | syscall.MS_NOEXEC, ""},
		{"tmpfs", "/run", "tmpfs", plain, "mode=755"},
	} {
		if err := syscall.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	if err := os.Mkdir(StateDir, 0o755); err != nil {
		return err
	}
	return run("ip", "netns", "attach", Hub.name, "1")
}
