package backup

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/test/must"
	"github.com/towline-k8s/towline/test/stored"
)

const summary = "devices: 1, shared certificates: 1, Headscale addresses: 1, CA: yes"

// storedBackup is the text of a backup as a release wrote it.
func storedBackup(t testing.TB) string {
	text, err := json.MarshalIndent(stored.Read[json.RawMessage](t, "3/backup"), "", "  ")
	must.Succeed(t, err)
	return string(text)
}

func mustRead(t testing.TB, text string) *Backup {
	t.Helper()
	b, err := Read(strings.NewReader(text), "-")
	must.Succeed(t, err)
	return b
}

func written(t testing.TB, b *Backup) string {
	var out bytes.Buffer
	must.Succeed(t, b.Write(&out))
	return out.String()
}

// series gives fixtures as kubectl prints them, one object after the other.
func series(t testing.TB, fixtures ...string) (text string) {
	for _, name := range fixtures {
		text += string(*stored.Read[json.RawMessage](t, name)) + "\n"
	}
	return text
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := written(t, mustRead(t, storedBackup(t)))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	must.Succeed(t, err)
	for name, text := range map[string]string{"as written": clean, "CRLF": crlf, "BOM": "\ufeff" + clean, "UTF-16": utf16} {
		if b := mustRead(t, text); written(t, b) != clean || b.Summary() != summary || b.FromKubectl || b.Namespace() != "tailscale" {
			t.Errorf("%s is read as %s", name, b.Summary())
		}
	}
}

func TestNoPartOfAFilePassesForTheWhole(t *testing.T) {
	whole := storedBackup(t)
	for end := 1; end < len(whole); end += 7 {
		if _, err := Read(strings.NewReader(whole[:end]), "-"); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("the first %d bytes give %v", end, err)
		}
	}
}

func TestWhatIsNoBackupIsRefused(t *testing.T) {
	whole := storedBackup(t)
	for _, tt := range []struct{ text, want string }{
		{"", "is empty"},
		{"\ufeff \r\n", "is empty"},
		{"age-encryption.org/v1\n", "encrypted"},
		{"apiVersion: v1\nkind: Secret\n", "not JSON"},
		{whole + "Backed up", "not JSON"},
		{whole + whole, "a second time"},
		{"null", "no Kubernetes object"},
		{`[1]`, "no Kubernetes object"},
		{`{"name": "a package"}`, "no Kubernetes object"},
		{`{"apiVersion": "v1", "kind": "List", "items": []}`, "no whole backup"},
		{`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}`, "Deployment web"},
		{whole + `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "operator-oauth"}}`, "Secret operator-oauth"},
		{strings.Replace(whole, `"ts-shop-0"`, `"ts shop"`, 1), `invalid name "ts shop"`},
		{series(t, "1/id"), "no whole backup"},
		{series(t, "1/state", "1/ledger"), "no whole backup"},
		{strings.Replace(whole, "dG93bGluZS1GSVhUVVJF", "", 1), "is empty"},
		{strings.Replace(whole, "dG93bGluZS1GSVhUVVJF", "hunter2!", 1), "content of Secret towline-id"},
		{strings.Replace(whole, "100.100.0.7", "100.100.0", 1), "no IPv4 address"},
		{strings.Replace(whole, `{\"tailnet\"`, `\"tailnet\"`, 1), "ts-blog-devices is unreadable"},
	} {
		if _, err := Read(strings.NewReader(tt.text), "-"); err == nil ||
			!strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v, want %q", tt.text, err, tt.want)
		}
	}
}

func TestTheFilesOfKubectlAreRead(t *testing.T) {
	dir := t.TempDir()
	id, state := filepath.Join(dir, idFile), filepath.Join(dir, stateFile)
	must.Succeed(t, os.WriteFile(id, []byte(series(t, "1/id")), 0o600))
	if _, err := Read(nil, dir); err == nil || !strings.Contains(err.Error(), stateFile) {
		t.Errorf("half a directory gives %v", err)
	}
	must.Succeed(t, os.WriteFile(state, []byte(series(t, "1/state", "1/certificate", "1/ledger", "1/report")), 0o600))
	for _, paths := range [][]string{{dir}, {state, id}} {
		b, err := Read(nil, paths...)
		must.Succeed(t, err)
		if want := "devices: 1, shared certificates: 1, Headscale addresses: 0, CA: no"; b.Summary() != want ||
			!b.FromKubectl || len(b.objects) != 4 {
			t.Errorf("%q are read as %d objects: %s", paths, len(b.objects), b.Summary())
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(storedBackup(f))
	f.Add(series(f, "1/id", "1/ledger", "3/address"))
	f.Fuzz(func(t *testing.T, text string) {
		b, err := Read(strings.NewReader(text), "-")
		if err != nil {
			return
		}
		if again := mustRead(t, written(t, b)); again.Summary() != b.Summary() {
			t.Errorf("%s is written as %s", b.Summary(), again.Summary())
		}
	})
}

func TestAKeptCertificateIsSaved(t *testing.T) {
	b := mustRead(t, storedBackup(t))
	b.add(stored.Read[corev1.Secret](t, "3/certificate-kept"))
	if got := mustRead(t, written(t, b)).Summary(); !strings.Contains(got, "shared certificates: 2") {
		t.Errorf("the backup holds %s", got)
	}
}
