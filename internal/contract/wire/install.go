package wire

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The keys of the Secret names.IDSecret.
const (
	KeyInstallID = "id"
	// KeyLogUpload is "true" if the install took over proxies that sent their logs to Tailscale.
	KeyLogUpload = "logUpload"
)

// InstallID gives the ID in that Secret, which a user may have written with a line break.
func InstallID(secret *corev1.Secret) string {
	return strings.TrimSpace(string(secret.Data[KeyInstallID]))
}

// LogUpload reads KeyLogUpload in that Secret.
func LogUpload(secret *corev1.Secret) bool { return string(secret.Data[KeyLogUpload]) == "true" }
