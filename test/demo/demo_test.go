// Package demo_test runs `make demo` as a newcomer does.
package demo_test

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/realnode"
)

func makeDemo(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	root, err := programs.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "make", "demo")
	cmd.Dir, cmd.Env = root, append(os.Environ(), env...)
	return cmd
}

func TestWithNoTerminalItEndsAfterTheFetch(t *testing.T) {
	out, err := makeDemo(t).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	for _, want := range []string{
		"several minutes", "Login: alice@example.com", "Bob gets 403", "For: 198.51.100.7", "Hello from laptop", "Hello from server",
	} {
		if !strings.Contains(string(out), want) {
			t.Errorf("the demo did not print %q:\n%s", want, out)
		}
	}
	if want := realnode.Check() == nil; strings.Contains(string(out), "Three real nodes") != want {
		t.Errorf("want real nodes = %t:\n%s", want, out)
	}
}

func TestItWorksOnModelledNodes_Slow(t *testing.T) {
	out, err := makeDemo(t, "ARGS=-modelled").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "The nodes are modelled") {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestItFailsWhenTheProductDoes_Slow(t *testing.T) {
	broken, err := exec.LookPath("false")
	if err != nil {
		t.Fatal(err)
	}
	out, err := makeDemo(t, "ARGS=-modelled", "TOWLINE_LAB_TOWLINE="+broken, "TMPDIR="+t.TempDir()).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "the operator keeps exiting") {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestInATerminalItsCommandsWorkUntilCtrlC_Slow(t *testing.T) {
	demo := makeDemo(t)
	terminal, err := pty.Start(demo)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = terminal.Close() }()
	screen := bufio.NewScanner(terminal)
	readUntil := func(text string) (lines []string) {
		for screen.Scan() {
			if lines = append(lines, screen.Text()); strings.Contains(screen.Text(), text) {
				return lines
			}
		}
		t.Fatalf("the demo ended before it printed %q:\n%s", text, strings.Join(lines, "\n"))
		return nil
	}

	readUntil("In another terminal")
	var commands []string
	for _, line := range readUntil("Press Ctrl-C") {
		if strings.HasPrefix(line, "    ") {
			commands = append(commands, line)
		}
	}
	setPath, bobsCall := commands[0], commands[len(commands)-1]
	shell := func(lines ...string) string {
		script := strings.Join(append([]string{setPath}, lines...), "\n")
		out, err := exec.CommandContext(t.Context(), "sh", "-exc", script).CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	answers := shell(commands[1:]...)
	for _, want := range []string{"ProxyGroupReady", "deployed", "alice@example.com", "198.51.100.7", "ingress-0"} {
		if !strings.Contains(answers, want) {
			t.Errorf("no command printed %q", want)
		}
	}

	dir := regexp.MustCompile(`PATH=(.*):`).FindStringSubmatch(setPath)[1]
	shell(`sed -i 's/"groups"/"gropus"/' ` + dir + "/policy.hujson")
	readUntil(`refused, and the last one stays: json: unknown field "gropus"`)
	shell(`sed -i '/"gropus"/{s/alice/bob/; s/gropus/groups/}' ` + dir + "/policy.hujson")
	readUntil("The policy is applied")
	if answer := shell(bobsCall + " --fail --retry 60 --retry-delay 1 --retry-all-errors"); !strings.Contains(answer, `"Tailscale-User-Login"`) {
		t.Error("the edit did not let Bob in")
	}

	const ctrlC = "\x03"
	if _, err := terminal.WriteString(ctrlC); err != nil {
		t.Fatal(err)
	}
	readUntil("Cleaning up")
	for screen.Scan() {
		t.Log(screen.Text())
	}
	_ = demo.Wait() // make reports the interrupt as a failure.
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("%s is left behind: %v", dir, err)
	}
}
