package kube

import (
	"errors"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxRefusal leaves room for the fix in an event.
const maxRefusal = maxEventMessage - 200

// remedies are for the API server's refusals, which share their codes and differ only in their words.
var remedies = []struct {
	words *regexp.Regexp
	fix   string
}{
	{regexp.MustCompile(`admission webhook .* denied|ValidatingAdmissionPolicy`),
		"change that admission rule, or exempt the operator from it"},
	{regexp.MustCompile(`failed calling webhook`), "repair that webhook, or exempt the operator from it"},
	{regexp.MustCompile(`(exceeded|failed|unknown for) quota`), "raise that ResourceQuota, or free some of it"},
	{regexp.MustCompile(`cannot \w+ resource|attempting to grant RBAC`),
		"restore the operator's Roles and their bindings, as helm upgrade does"},
	{regexp.MustCompile(`(request is|entity) too large|message larger than max`),
		"it is too large to store, so split it into several objects"},
}

// describe gives an error's text, with the fix if the API server has refused something.
func describe(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err.Error()
	}
	text := clip(err.Error(), maxRefusal)
	for _, r := range remedies {
		if r.words.MatchString(status.Error()) {
			return text + ": " + r.fix
		}
	}
	return text
}
