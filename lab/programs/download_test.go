package programs

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestDownloadKeepsOnlyWhatMatchesItsChecksum(t *testing.T) {
	sum := fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte("program")))
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"intact":         {Data: []byte("program")},
		"intact.sha256":  {Data: sum},
		"altered":        {Data: []byte("another")},
		"altered.sha256": {Data: sum},
		"unsummed":       {Data: []byte("program")},
	}))
	defer server.Close()

	for name, want := range map[string]bool{"intact": true, "altered": false, "unsummed": false} {
		path := filepath.Join(t.TempDir(), "bin", name)
		err := download(t.Context(), server.URL+"/"+name, path)
		_, statErr := os.Stat(path)
		if (err == nil) != want || (statErr == nil) != want {
			t.Errorf("%s: download gave %v and stat gave %v; want success = %t", name, err, statErr, want)
		}
	}
}
