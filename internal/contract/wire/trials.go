package wire

import (
	"fmt"
	"net/http"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// PathTrials begins the paths, on the health port, at which a replica tries one of its Exposures for `towline doctor`.
const PathTrials = "/trials/"

// Trial is something that a replica can be asked to try. None takes an address to contact: those come from the Exposure.
type Trial string

const (
	// TrialDial connects to the backend whose BackendID is the argument, and answers with a list of Attempts.
	TrialDial Trial = "dial"
	// TrialDecide takes a Request in JSON, sends nothing, and answers with Decisions.
	TrialDecide Trial = "decide"
)

// TrialArgument is the query parameter that holds a Trial's argument.
const TrialArgument = "of"

// TrialsPrefix begins the TrialPaths of one replica.
func TrialsPrefix(pod types.UID, replica string) string {
	return PathTrials + string(pod) + "/" + replica + "/"
}

// TrialPath is where a replica runs a Trial. Any Pod can reach that port, so the path has the UIDs of the
// Pod and of the Exposure: whoever knows both may read the Exposure, and with it every address that is tried.
func TrialPath(pod types.UID, replica string, e *towlinev1.Exposure, trial Trial) string {
	return TrialsPrefix(pod, replica) + e.Name + "/" + string(e.UID) + "/" + string(trial)
}

// BackendID tells a backend from the others of its Exposure. That of a forward or of egress has only a port.
func BackendID(b towlinev1.Backend) string {
	return fmt.Sprintf("%s/%s:%d/%s", b.Namespace, b.Service, b.Port, b.Protocol)
}

// Outcome is how an Attempt ended.
type Outcome string

// The outcomes.
const (
	Connected Outcome = "Connected"
	Refused   Outcome = "Refused"
	TimedOut  Outcome = "TimedOut"
	// HandshakeFailed is for a backend that took the connection, and should have spoken TLS.
	HandshakeFailed Outcome = "HandshakeFailed"
	Unreachable     Outcome = "Unreachable"
)

// Attempt is one TCP connection, which carried no request.
type Attempt struct {
	Address netip.AddrPort `json:"address"`
	Outcome Outcome        `json:"outcome"`
	Error   string         `json:"error,omitempty"`
}

// Request is a request or a connection that nobody has made.
type Request struct {
	// From is a login, a tag, or a device's name or address. An address that no peer has or routes
	// calls through Funnel. Empty means a caller who is not known.
	From     string          `json:"from,omitempty"`
	Protocol corev1.Protocol `json:"protocol"`
	Port     uint16          `json:"port"`
	Host     string          `json:"host,omitempty"`
	Method   string          `json:"method,omitempty"`
	// Target is the path and the query, as they would be sent.
	Target string      `json:"target,omitempty"`
	Header http.Header `json:"header,omitempty"`
}

// Decisions are what a replica would do with a Request.
type Decisions struct {
	// Revision is that of the Exposure which they are about.
	Revision string `json:"rev"`
	// Callers has one entry for each device that From names, up to a limit. It is empty if the replica sees none.
	Callers []Decision `json:"callers"`
	// More counts those beyond the limit.
	More int `json:"more,omitempty"`
}

// Decision is what a replica would do with one caller.
type Decision struct {
	Address netip.Addr `json:"address,omitzero"`
	// Device is empty for an address that is no peer's own. A tagged device has no Login.
	Device string   `json:"device,omitempty"`
	Login  string   `json:"login,omitempty"`
	Tags   []string `json:"tags,omitempty"`
	Funnel bool     `json:"funnel,omitempty"`
	// Arrives is true if the packet filter from the tailnet's policy passes it, or for Funnel if the site is public.
	Arrives bool `json:"arrives"`
	Ruling
}

// Ruling is what an Exposure says about a request that has arrived.
type Ruling struct {
	// Rule is nil if none matches, and for a job that has no rules.
	Rule *RulePosition `json:"rule,omitempty"`
	// Refusal is the answer that the proxy gives for any other cause than a guard.
	Refusal string `json:"refusal,omitempty"`
	// Denied is true if a guard refuses the caller. Grounds says what each guard that restricts made of it.
	Denied  bool     `json:"denied,omitempty"`
	Grounds []string `json:"grounds,omitempty"`
}

// RulePosition has the index of a listener among a site's, and of a rule among that listener's.
type RulePosition struct {
	Listener int `json:"listener"`
	Rule     int `json:"rule"`
}
