package certs

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/towline-k8s/towline/test/leaks"
)

func TestMain(m *testing.M) {
	// Pebble, the tests' certificate authority, has no way to stop this one.
	leaks.Main(m, goleak.IgnoreTopFunction("github.com/letsencrypt/pebble/v2/va.VAImpl.processTasks"))
}
