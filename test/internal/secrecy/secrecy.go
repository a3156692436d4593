// Package secrecy looks for keys and tokens in what a cluster's Pods have written.
package secrecy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/towline-k8s/towline/lab"
)

// shapes find what has been used or deleted since. Each begins with a literal, which is quick to look for.
var shapes = []*regexp.Regexp{
	regexp.MustCompile(`skey-(?:auth|client|api|token)-[\w-]{12,}`),
	regexp.MustCompile(`privkey:0*[1-9a-f][0-9a-f]{16,}`),
	regexp.MustCompile(`nlpriv:0*[1-9a-f][0-9a-f]{16,}`),
	regexp.MustCompile(`PRIVATE KEY-----\W+n?[\w+/]{32,}`),
	regexp.MustCompile(`eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}`),
}

// Texts are keyed by where they were found.
type Texts map[string]string

// Logs reads those of every Pod that has run in the operator's namespace.
func Logs(cluster *lab.Cluster) (Texts, error) {
	logs, err := cluster.Agent.AllLogs(cluster.Namespace)
	if err == nil && len(logs) == 0 {
		err = fmt.Errorf("no Pod of namespace %s has a log", cluster.Namespace)
	}
	texts := Texts{}
	for pod, log := range logs {
		texts["the log of Pod "+pod] = log
	}
	return texts, err
}

// Leaks names each text that holds one of the secrets, or anything in the shape of one.
func (texts Texts) Leaks(secrets ...string) (err error) {
	for place, text := range texts {
		for _, shape := range shapes {
			if found := shape.FindString(text); found != "" {
				err = errors.Join(err, fmt.Errorf("%s holds the secret %.40q", place, found))
			}
		}
		for _, secret := range secrets {
			if secret != "" && strings.Contains(text, secret) {
				err = errors.Join(err, fmt.Errorf("%s holds the secret %.40q", place, secret))
			}
		}
	}
	return err
}
