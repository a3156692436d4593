// Package sandbox runs the current program again inside new network, mount and PID namespaces, and
// a user namespace too unless it runs as root. There is no route out, and when the program ends, in
// whatever way, the kernel ends every process and frees every interface that it made.
//
// Three processes share the program's executable: the supervisor stays outside and holds the lock
// and the run directory, init is process 1 inside, and its child does the program's real work.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/towline-k8s/towline/lab/internal/filelock"
)

const (
	stageVariable  = "TOWLINE_LAB_STAGE"
	runDirVariable = "TOWLINE_LAB_RUN_DIR"
	keepVariable   = "TOWLINE_LAB_KEEP"

	stageInit   = "init"
	stageInside = "inside"

	// lockPath ignores TMPDIR, as the lock is for the whole machine.
	lockPath = "/tmp/towline-lab.lock"

	// StateDir is in memory and private to the sandbox.
	StateDir = "/run/lab"
)

// Enter returns only inside the sandbox. Outside, it calls prepare, waits for its turn on this
// machine, runs the program again inside and exits with that run's status. So call it first in main
// or TestMain, and do all that needs the network in prepare.
func Enter(prepare func(context.Context) error) {
	var status int
	var err error
	switch os.Getenv(stageVariable) {
	case stageInside:
		return
	case stageInit:
		status, err = runInit()
	default:
		status, err = supervise(prepare)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

// Inside reports whether this process has entered the sandbox.
func Inside() bool { return os.Getenv(stageVariable) == stageInside }

// RunDir is the directory for logs, which has the same path inside and outside. It is kept if the
// program fails or TOWLINE_LAB_KEEP is set.
func RunDir() string { return os.Getenv(runDirVariable) }

// WriteLauncher writes a script into RunDir that runs command, followed by the script's own
// arguments, inside the sandbox from any terminal. As with env(1), command may start with
// NAME=value pairs. It returns the script's path.
func WriteLauncher(name string, command ...string) (string, error) {
	words := []string{quote(filepath.Join(RunDir(), "enter"))}
	for _, word := range command {
		words = append(words, quote(word))
	}
	path := filepath.Join(RunDir(), name)
	return path, writeScript(path, strings.Join(words, " "))
}

func supervise(prepare func(context.Context) error) (int, error) {
	ctx := context.Background()
	if err := prepare(ctx); err != nil {
		return 0, err
	}
	unlock, err := filelock.Lock(ctx, lockPath, func() {
		fmt.Fprintln(os.Stderr, "lab: Waiting for another lab on this machine to end")
	})
	if err != nil {
		return 0, err
	}
	defer unlock()

	dir, err := os.MkdirTemp("", "towline-lab-")
	if err != nil {
		return 0, err
	}
	status, err := runSandbox(dir)
	if err == nil && (status != 0 || os.Getenv(keepVariable) != "") {
		fmt.Fprintln(os.Stderr, "lab: The logs are in", dir)
		return status, nil
	}
	return status, errors.Join(err, os.RemoveAll(dir))
}

func runSandbox(dir string) (int, error) {
	// The parent-death signal follows the thread that started the child, not the process.
	runtime.LockOSThread()
	cmd, err := again(stageInit)
	if err != nil {
		return 0, err
	}
	cmd.Env = append(cmd.Env, runDirVariable+"="+dir, "TS_NO_LOGS_NO_SUPPORT=true",
		"NO_PROXY=*", "no_proxy=*") // the user's HTTP proxy is out of reach
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	enter := "nsenter --net --mount --pid"
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		enter += " --user --preserve-credentials"
	}
	if err := startRelayingSignals(cmd); err != nil {
		return 0, fmt.Errorf("make namespaces: %w\n\n%s", err, namespaceAdvice)
	}
	enter = fmt.Sprintf(`%s --target %d -- env --chdir="$PWD" PATH="$PATH:/usr/sbin:/sbin" NO_PROXY='*' no_proxy='*'`, enter, cmd.Process.Pid)
	if err := writeScript(filepath.Join(dir, "enter"), enter); err != nil {
		return 0, err
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return exitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

const namespaceAdvice = `The lab needs root with CAP_SYS_ADMIN, or user namespaces. Ubuntu allows those after:

    sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`

// again returns a command that runs this program as the given stage.
func again(stage string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

func startRelayingSignals(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // fails only once the child has ended
		}
	}()
	return nil
}

// exitStatus follows the shell's convention for a process that a signal ended.
func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func writeScript(path, command string) error {
	return os.WriteFile(path, []byte("#!/bin/sh\nexec "+command+" \"$@\"\n"), 0o755)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
