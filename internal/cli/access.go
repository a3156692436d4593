package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// maxCredential is far above the size of any secret or API key.
const maxCredential = 4096

// readAccess checks the flags that name a control plane and a credential, all of which may be empty, and reads the credential.
func readAccess(server, clientID, secretFile, apiKeyFile string) (clientSecret, apiKey tailnet.Secret, err error) {
	if u, err := url.Parse(server); server != "" && (err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http")) {
		return "", "", errors.New("--login-server is not a URL: write it as https://host[:port]")
	}
	switch {
	case (clientID == "") != (secretFile == ""):
		return "", "", errors.New("--client-id and --client-secret-file go together: pass both")
	case secretFile != "" && apiKeyFile != "":
		return "", "", errors.New("--api-key-file is for Headscale and --client-id for Tailscale: pass one of them")
	}
	clientSecret, secretErr := readCredential("--client-secret-file", secretFile)
	apiKey, keyErr := readCredential("--api-key-file", apiKeyFile)
	return clientSecret, apiKey, errors.Join(secretErr, keyErr)
}

// readCredential never repeats the path, which may be a secret that was pasted in its place.
func readCredential(flag, path string) (tailnet.Secret, error) {
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s takes the path of a file that holds the secret: %w", flag, errors.Unwrap(err))
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxCredential+1))
	if words := strings.Fields(strings.TrimPrefix(string(content), "\ufeff")); err == nil && len(words) == 1 && len(content) <= maxCredential {
		return tailnet.Secret(words[0]), nil
	}
	return "", fmt.Errorf("%s must name a file that holds the secret and nothing else", flag)
}
