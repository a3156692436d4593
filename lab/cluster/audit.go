package cluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
`

// auditReadsPolicy continues auditPolicy. A watch is logged once, when it starts.
const auditReadsPolicy = `  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [get, list]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [watch], omitStages: [ResponseComplete]}
`

// AuditMark is a point in the audit log. The zero mark is the cluster's start.
type AuditMark int64

// Write is a request to change an object, whether or not it succeeded or changed anything.
type Write struct {
	// User is such as "system:serviceaccount:tailscale:operator".
	User string
	Verb string
	// Resource is such as "secrets" or "proxygroups/status".
	Resource        string
	Namespace, Name string
	DryRun          bool
	// Code is the HTTP status of the response.
	Code int
}

func (w Write) String() string {
	return fmt.Sprintf("%s: %s %s %s (%d)", w.User, w.Verb, w.Resource, path.Join(w.Namespace, w.Name), w.Code)
}

// Writes is a list in the order of the log.
type Writes []Write

// Where returns the writes that keep accepts.
func (ws Writes) Where(keep func(Write) bool) Writes {
	var kept Writes
	for _, w := range ws {
		if keep(w) {
			kept = append(kept, w)
		}
	}
	return kept
}

// ByServiceAccountsOf returns the writes that the Pods of a namespace made.
func (ws Writes) ByServiceAccountsOf(namespace string) Writes {
	return ws.Where(func(w Write) bool { return strings.HasPrefix(w.User, "system:serviceaccount:"+namespace+":") })
}

// Except leaves out the writes to one resource, such as "leases".
func (ws Writes) Except(resource string) Writes {
	return ws.Where(func(w Write) bool { return w.Resource != resource })
}

// Mark returns the audit log's present end.
func (c *Cluster) Mark() (AuditMark, error) {
	info, err := os.Stat(c.auditLog())
	if err != nil {
		return 0, err
	}
	return AuditMark(info.Size()), nil
}

// WritesSince returns the writes logged after mark. A write is logged just after its response.
func (c *Cluster) WritesSince(mark AuditMark) (Writes, error) {
	requests, err := c.requestsSince(mark)
	return requests.Where(func(w Write) bool { return !w.isRead() }), err
}

// ReadsSince counts the reads and watches that the Pods of a namespace have made after mark. It
// needs Config.AuditReads.
func (c *Cluster) ReadsSince(mark AuditMark, namespace string) (int, error) {
	requests, err := c.requestsSince(mark)
	return len(requests.ByServiceAccountsOf(namespace).Where(Write.isRead)), err
}

func (w Write) isRead() bool { return w.Verb == "get" || w.Verb == "list" || w.Verb == "watch" }

func (c *Cluster) requestsSince(mark AuditMark) (Writes, error) {
	file, err := os.Open(c.auditLog())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(int64(mark), io.SeekStart); err != nil {
		return nil, err
	}
	var writes Writes
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return writes, nil // a line without its end is still being written
		} else if err != nil {
			return nil, err
		}
		write, err := parseWrite(line)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", file.Name(), err)
		}
		writes = append(writes, write)
	}
}

func parseWrite(line []byte) (Write, error) {
	var event struct {
		Verb, RequestURI string
		User             struct{ Username string }
		ObjectRef        struct{ Resource, Subresource, Namespace, Name string }
		ResponseStatus   struct{ Code int }
	}
	err := json.Unmarshal(line, &event)
	return Write{
		User:      event.User.Username,
		Verb:      event.Verb,
		Resource:  path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource),
		Namespace: event.ObjectRef.Namespace,
		Name:      event.ObjectRef.Name,
		DryRun:    strings.Contains(event.RequestURI, "dryRun="),
		Code:      event.ResponseStatus.Code,
	}, err
}

func (c *Cluster) auditLog() string { return filepath.Join(c.logDir, "audit.log") }
