package proxy

import (
	"log/slog"

	"golang.org/x/sys/unix"
)

// avoidHugePages keeps a node that uses them everywhere from making 2 MiB of
// unused packet buffers resident for each byte that is written.
func avoidHugePages() {
	if err := unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0); err != nil {
		slog.Warn("cannot turn huge pages off, so each device may take up to 32 MiB more", "error", err)
	}
}
