package bwrap

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const pollInterval = 5 * time.Millisecond

// Process is a started container.
type Process struct {
	runtime  *Runtime
	spec     Spec
	program  *os.Process
	done     chan struct{}
	exitCode int
}

// Start runs the container in the calling thread's network namespace, with its output appended to
// log. It returns once the program itself is running, or has failed to.
func (r *Runtime) Start(spec Spec, log *os.File) (*Process, error) {
	info, infoWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = info.Close() }()
	cmd := exec.Command(r.bwrap, append([]string{"--info-fd", "3"}, r.arguments(spec)...)...)
	cmd.Env = append([]string{}, spec.Env...) // nil would pass on our own
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{infoWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C is for the lab, not its Pods
	err = cmd.Start()
	_ = infoWriter.Close()
	if err != nil {
		return nil, fmt.Errorf("starting bubblewrap: %w", err)
	}
	var child struct {
		PID int `json:"child-pid"`
	}
	p := &Process{runtime: r, spec: spec, done: make(chan struct{})}
	if err = json.NewDecoder(info).Decode(&child); err == nil {
		p.program, err = os.FindProcess(child.PID)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("bubblewrap started no program (see %s): %w", log.Name(), err)
	}
	go func() {
		_ = cmd.Wait() // the exit code tells all
		p.exitCode = cmd.ProcessState.ExitCode()
		close(p.done)
	}()
	p.poll(context.Background(), func() bool {
		name := p.status("Name")
		return name != "" && name != filepath.Base(r.bwrap) && name != filepath.Base(setprivPath)
	})
	return p, nil
}

// PID is the program's process ID, as the caller sees it.
func (p *Process) PID() int { return p.program.Pid }

// Done is closed when the program and all its children have ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit code, which is 128 plus the signal if one ended the program.
func (p *Process) Wait() int {
	<-p.done
	return p.exitCode
}

// Kill ends the container and waits for that.
func (p *Process) Kill() {
	_ = p.program.Kill() // fails only if it has already ended
	<-p.done
}

// Terminate sends SIGTERM. The kernel discards signals for which the first process of a PID
// namespace has no handler, so it waits until there is one, or until ctx ends.
func (p *Process) Terminate(ctx context.Context) {
	p.poll(ctx, func() bool {
		caught, _ := strconv.ParseUint(p.status("SigCgt"), 16, 64)
		blocked, _ := strconv.ParseUint(p.status("SigBlk"), 16, 64) // for sigwait and signalfd
		return (caught|blocked)&(1<<(syscall.SIGTERM-1)) != 0
	})
	_ = p.program.Signal(syscall.SIGTERM) // fails only if it has already ended
}

// Exec runs another command in the container and returns its combined output.
func (p *Process) Exec(ctx context.Context, argv []string) ([]byte, error) {
	return p.Command(ctx, argv).CombinedOutput()
}

// Command returns a command that runs in the container.
func (p *Process) Command(ctx context.Context, argv []string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(p.PID()), "--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd", "--"}
	cmd := exec.CommandContext(ctx, p.runtime.nsenter, slices.Concat(enter, p.runtime.become(p.spec.User), argv)...)
	cmd.Env = append([]string{}, p.spec.Env...)
	// nsenter forks, so the whole group has to go.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

func (p *Process) poll(ctx context.Context, reached func() bool) {
	for wait := pollInterval; !reached(); wait = min(wait+pollInterval, 20*pollInterval) {
		select {
		case <-ctx.Done():
			return
		case <-p.done:
			return
		case <-time.After(wait):
		}
	}
}

// status returns a field of /proc/<pid>/status, or nothing once the process is gone.
func (p *Process) status(field string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	for line := range strings.Lines(string(content)) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
