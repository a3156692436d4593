package programs

import (
	"context"
	"errors"
)

// Rclone is an S3 client, and since 1.65 a server that checks signatures.
var Rclone = Program{Name: "rclone", Provide: func(ctx context.Context) (string, error) {
	if path, ok := onPath(ctx, "rclone", "--auth-key", "serve", "s3", "--help"); ok {
		return path, nil
	}
	return cached(ctx, "rclone", "bin/rclone", func(dir string) error {
		if err := fromConda(ctx, dir, "rclone"); err != nil {
			return errors.Join(err, errors.New("install it with: go install github.com/rclone/rclone@latest"))
		}
		return nil
	})
}}
