package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func TestProbeChecksItsFlagsAndItsCredential(t *testing.T) {
	server, err := control.Start(control.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	cred, file := server.AddCredential(control.Credential{}), filepath.Join(t.TempDir(), "secret")
	must.Succeed(t, os.WriteFile(file, []byte(cred.Secret+"\n"), 0o600))
	server.AddOfflineDevice("towline-probe-abcdefghij-3-web", "tag:k8s")
	client := "--client-id " + cred.ClientID + " --client-secret-file " + file
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"", 2, "pass --client-id"},
		{"--client-secret-file " + file, 2, "go together"},
		{client + " --tag k8s", 2, `"k8s" is no tag`},
		{client + " --resolver name", 2, "give an IP address"},
		{client + " --ca-file " + file, 1, "holds no certificate"},
		{"--client-id other --client-secret-file " + file, 1, "nothing was changed: cannot log in"},
		{"--api-key-file " + file, 1, "is not Headscale"},
		{client + " --clean", 0, "removed devices: 1,"},
	} {
		var out strings.Builder
		root := Command()
		root.SetArgs(append([]string{"probe", "--login-server", server.URL()}, strings.Fields(c.args)...))
		root.SetOut(&out)
		root.SetErr(&out)
		code := Execute(t.Context(), root)
		if code != c.code || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), cred.Secret) {
			t.Errorf("%s: want exit code %d and %q, got %d and:\n%s", c.args, c.code, c.want, code, &out)
		}
	}
}
