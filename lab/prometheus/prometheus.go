// Package prometheus runs a real Prometheus server on loopback, and queries one wherever it runs.
package prometheus

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/towline-k8s/towline/lab/programs"
)

// patience allows for a machine that is busy compiling other packages.
const patience = 3 * time.Minute

// Options configure a server.
type Options struct {
	// ScrapeConfigs is the YAML list of that name, not indented.
	ScrapeConfigs string
	// Rules is a rule file, or empty.
	Rules string
}

// The server scrapes and evaluates twice a second. A scrape may take no longer than its interval.
const settings = `global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [rules.yaml]
scrape_configs:
`

var listening = regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)`)

// New runs a server until the test ends. It takes up its targets within five seconds.
func New(t testing.TB, opts Options) Client {
	t.Helper()
	dir := t.TempDir()
	logFile := filepath.Join(dir, "log")
	program, programErr := programs.Prometheus.Path(t.Context())
	log, logErr := os.Create(logFile)
	if err := errors.Join(programErr, logErr,
		os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(settings+opts.ScrapeConfigs), 0o600),
		os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(opts.Rules), 0o600)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program,
		"--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		t.Fatal(err)
	}
	running, ended := context.WithCancelCause(context.Background())
	go func() { ended(cmd.Wait()) }()
	t.Cleanup(func() { <-running.Done() }) // The end of the test's context has killed it.

	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		failure := context.Cause(running)
		said, _ := os.ReadFile(logFile)
		if found := listening.FindSubmatch(said); found != nil && failure == nil {
			c := Client{URL: "http://" + string(found[1])}
			if _, err := c.Query(t.Context(), "up"); err == nil {
				return c
			}
		}
		if failure != nil || time.Now().After(deadline) {
			t.Fatalf("Prometheus has not started: %v\n%s", failure, said)
		}
	}
}
