package programs

import (
	"context"
	"errors"
	"os/exec"
)

// OAuth2Proxy is a client of OpenID Connect providers, and an external authenticator.
var OAuth2Proxy = Program{Name: "oauth2-proxy", Provide: func(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("oauth2-proxy"); err == nil {
		return path, nil
	}
	return cached(ctx, "oauth2-proxy", "bin/oauth2-proxy", func(dir string) error {
		if err := fromConda(ctx, dir, "oauth2-proxy"); err != nil {
			return errors.Join(err, errors.New("install it with: go install github.com/oauth2-proxy/oauth2-proxy/v7@latest"))
		}
		return nil
	})
}}
