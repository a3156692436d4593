package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/towline-k8s/towline/internal/kube"
)

func TestARefusedWriteIsExplainedWithItsFix(t *testing.T) {
	for words, fix := range map[string]string{
		"exceeded quota: apps, requested: services=1, used: services=9, limited: services=9":         "free some of it",
		`admission webhook "validate.example.com" denied the request: ` + strings.Repeat("no ", 900): "exempt the operator from it",
		`failed calling webhook "validate.example.com": context deadline exceeded`:                   "repair that webhook, or exempt the operator from it",
		`User "operator" cannot patch resource "services" in API group ""`:                           "as helm upgrade does",
		"rpc error: code = ResourceExhausted desc = trying to send message larger than max":          "into several objects",
		"something new": "something new",
	} {
		err := fmt.Errorf("applying Service db: %w", apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "db", errors.New(words)))
		got := kube.Explain(err)
		if !kube.StepFailed(got) || !strings.Contains(got.Message, words[:12]) ||
			!strings.HasSuffix(got.Message, fix) || len(got.Message) > 1024 {
			t.Errorf("%.40s: got %+v, want an event's worth that ends in %q", words, got, fix)
		}
	}
}
