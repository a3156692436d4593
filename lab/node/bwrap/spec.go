// Package bwrap runs a program as a container, with bubblewrap for its mount, PID, IPC and UTS
// namespaces and util-linux for its credentials. It leaves the network namespace to the caller.
package bwrap

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Spec describes a container.
type Spec struct {
	Argv     []string
	Env      []string
	Dir      string
	Hostname string
	// Mounts are laid over an empty root that holds the machine's /usr, without /usr/local.
	Mounts       []Mount
	ReadOnlyRoot bool
	User         User
}

// Mount shows a local file or directory in the container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
	Device         bool
}

// User is who the program runs as.
type User struct {
	UID, GID int64
	Groups   []int64
	// Capabilities are names such as NET_ADMIN, or ALL. As with a container engine, they take
	// effect only for user 0.
	Capabilities []string
}

// Runtime starts containers.
type Runtime struct {
	// SingleUser is true in a user namespace that maps too few IDs to switch between them. Other
	// users are then played by the same one, in a nested user namespace.
	SingleUser bool

	bwrap, setpriv, nsenter string
}

// NewRuntime finds the tools and looks at the user namespace.
func NewRuntime() (*Runtime, error) {
	uids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return nil, err
	}
	fields := strings.Fields(string(uids))
	r := &Runtime{SingleUser: len(fields) == 3 && fields[2] == "1"}
	find := func(name, pkg string) string {
		path, lookErr := exec.LookPath(name)
		if lookErr != nil {
			err = errors.Join(err, fmt.Errorf("install the package %s: %w", pkg, lookErr))
		}
		return path
	}
	r.bwrap, r.setpriv, r.nsenter = find("bwrap", "bubblewrap"), find("setpriv", "util-linux"), find("nsenter", "util-linux")
	return r, err
}

// setprivPath is where containers see setpriv, wherever the machine keeps it.
const setprivPath = "/usr/local/libexec/setpriv"

func (r *Runtime) arguments(spec Spec) []string {
	args := slices.Concat(
		[]string{"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", spec.Hostname},
		r.root(),
		mounts(spec.Mounts),
		[]string{"--dir", spec.Dir, "--chdir", spec.Dir, "--remount-ro", "/usr/local"},
	)
	if spec.ReadOnlyRoot {
		args = append(args, "--remount-ro", "/")
	}
	if r.SingleUser && spec.User.UID != 0 {
		args = append(args, "--unshare-user", "--uid", itoa(spec.User.UID), "--gid", itoa(spec.User.GID), "--cap-drop", "ALL", "--")
		return append(args, spec.Argv...)
	}
	return slices.Concat(args, []string{"--cap-add", "ALL", "--"}, r.become(spec.User), spec.Argv)
}

func (r *Runtime) root() []string {
	args := []string{
		"--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local", "--ro-bind", r.setpriv, setprivPath,
		// Bubblewrap does not always cover /proc/sys, where user 0 needs no capability to write.
		"--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys",
		"--dev", "/dev", "--chmod", "1777", "/dev/shm",
		"--perms", "1777", "--dir", "/tmp", "--dir", "/root", "--dir", "/run", "--dir", "/var/run", "--dir", "/etc",
	}
	for _, path := range []string{"/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"} {
		if target, err := os.Readlink(path); err == nil {
			args = append(args, "--symlink", target, path)
		} else {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	return args
}

func mounts(list []Mount) []string {
	// A directory sorts before what is mounted inside it.
	list = slices.Clone(list)
	slices.SortStableFunc(list, func(a, b Mount) int { return strings.Compare(filepath.Clean(a.Target), filepath.Clean(b.Target)) })
	var args []string
	for _, mount := range list {
		flag := "--bind"
		if mount.Device {
			flag = "--dev-bind"
		} else if mount.ReadOnly {
			flag = "--ro-bind"
		}
		// Left to itself, bubblewrap may make a mount's parents readable by root alone.
		args = append(args, "--dir", filepath.Dir(filepath.Clean(mount.Target)), flag, mount.Source, mount.Target)
	}
	return args
}

// become returns the command prefix that turns an all-powerful root into user.
func (r *Runtime) become(user User) []string {
	args := []string{setprivPath, "--no-new-privs", "--inh-caps=-all"}
	if r.SingleUser && user.UID != 0 {
		user.Capabilities = nil
	}
	if !slices.Contains(user.Capabilities, "ALL") {
		set := "--bounding-set=-all"
		for _, name := range user.Capabilities {
			set += ",+" + strings.ToLower(name)
		}
		args = append(args, set)
	}
	if !r.SingleUser {
		groups := itoa(user.GID)
		for _, group := range user.Groups {
			groups += "," + itoa(group)
		}
		args = append(args, "--reuid="+itoa(user.UID), "--regid="+itoa(user.GID), "--groups="+groups)
	}
	return append(args, "--")
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
