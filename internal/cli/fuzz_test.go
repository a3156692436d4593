package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

// FuzzCredentialFile checks that a secret is all of its file but the space around it, and that no error repeats it.
func FuzzCredentialFile(f *testing.F) {
	for _, content := range []string{"tskey-a\n", "\ufefftskey-a\r\n", "id tskey-a", "\n",
		strings.Repeat("k", maxCredential), strings.Repeat("k", maxCredential+1)} {
		f.Add([]byte(content))
	}
	path := filepath.Join(f.TempDir(), "secret")
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		want := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
		if len(content) > maxCredential || strings.ContainsFunc(want, unicode.IsSpace) {
			want = ""
		}
		got, err := readCredential("--file", path)
		if string(got) != want || (err == nil) != (want != "") {
			t.Errorf("got %q and %v, want %q", string(got), err, want)
		}
		if err != nil && err.Error() != "--file must name a file that holds the secret and nothing else" {
			t.Errorf("the error depends on the file: %v", err)
		}
	})
}

// FuzzLoginServer checks that only a URL of the web is accepted, and that the error repeats no password in it.
func FuzzLoginServer(f *testing.F) {
	for _, server := range []string{"https://hs.example:8443/", "HTTP://[::1]", "hs.example",
		"https:hs.example", "ftp://a:secret@hs.example", "https://%"} {
		f.Add(server)
	}
	f.Fuzz(func(t *testing.T, server string) {
		scheme, rest, _ := strings.Cut(strings.ToLower(server), "://")
		_, _, err := readAccess(server, "", "", "")
		if err == nil && server != "" && (rest == "" || scheme != "http" && scheme != "https") {
			t.Errorf("%q is accepted", server)
		} else if err != nil && err.Error() != "--login-server is not a URL: write it as https://host[:port]" {
			t.Errorf("the error depends on the URL: %v", err)
		}
	})
}
