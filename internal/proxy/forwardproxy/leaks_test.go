package forwardproxy

import (
	"testing"

	"github.com/towline-k8s/towline/test/leaks"
)

func TestMain(m *testing.M) { leaks.Main(m) }
