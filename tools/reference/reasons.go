package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// reasonPackage has a constant for the reason of every Problem.
const reasonPackage = "internal/contract/reason"

var (
	reasonPattern = regexp.MustCompile(`^[A-Z]\w+$`)
	// wordPattern tells a message from one that only passes another on.
	wordPattern = regexp.MustCompile(`\pL+ \pL+`)
)

// composed says what a reason means, where the source pairs it with no message
// that can be shown. The page is not written while such a reason is missing here.
var composed = map[string]string{
	"AccessWithdrawn": "It is taken off the tailnet, as it ran with a tag, pinned address or egress target that the Helm value " +
		"tenants does not allow",
	"AddressNotAssigned":         "A Gateway cannot get its name or address. The message gives the cause",
	"CallersStale":               "No operator is at work to say which Pods may use a TailnetEgress, so its new connections are refused",
	"ExitNodeUnavailable":        "The exit node of a TailnetEgress is unknown, hidden by the policy, or not approved",
	"NoMatch":                    "Nothing that the policy lets a TailnetEgress see matches its spec.to",
	"ServiceRefused":             "The API server refused a Service for a TailnetEgress, as it does when cluster IPs run out",
	"TooManyPeers":               "More peers match a TailnetEgress than can get an address",
	"ControlPlaneForbidden":      "The operator's credential lacks a scope, which the message names",
	"ControlPlaneInvalid":        "The control plane refused a request, as it does for a tag that the operator does not own",
	"ControlPlaneNameTaken":      "A device or shared address has the name",
	"ControlPlaneNoAddress":      "The address that is asked for, or every address of the range, is taken",
	"ControlPlaneNotFound":       "The control plane does not know something that the operator asked about",
	"ControlPlaneUnauthorized":   "The operator's credential is missing, wrong or expired",
	"ControlPlaneUnavailable":    "The control plane does not answer, fails, or limits the operator's calls",
	"ControlPlaneUnsupported":    "The control plane is not a server that Towline can work with",
	"ControlPlaneWrongTailnet":   "The operator's credential is for another tailnet than the one that its devices are in",
	"DeviceFailed":               "The proxy cannot run its device. The message is the error",
	"InvalidCACertificateRef":    "A ConfigMap or Secret that a BackendTLSPolicy names is missing or holds no usable authority",
	"InvalidIngressClass":        "The IngressClass does not exist, has another controller, or is marked as the default class",
	"INVALIDSERVICE":             "A Service that asks for a proxy of its own has a mistake, which the message names",
	"InvalidTailscaleService":    "A Tailscale Service of this name exists, and is not one that the operator may share",
	"ServiceQuotaReached":        "The tailnet may have no more Tailscale Services. The message has the control plane's words, and what to do",
	"NoResources":                "A Gateway has its address, but its proxies fail. The message gives the cause",
	"OverlappingHostnames":       "A listener's hostnames overlap with another's, so a request on a connection to the wrong one gets 421",
	"PeerRelayInvalid":           "A PeerRelay's name, replica count or hostname is beyond a limit",
	"ProvisioningFailed":         "A step failed for a cause that has no reason of its own. The message is the error",
	"ProxyClassNotReady":         "The ProxyClass does not exist, is invalid, or has not been checked yet",
	"RefusedByCluster":           "`towline check` found something that the API server would refuse",
	"SourceRangesEnforced":       "Ranges that were written for a load balancer or another ingress controller limit the callers",
	"SourceRangesExcludeTailnet": "Such ranges are enforced, and hold no tailnet address",
	"TailnetInUse":               "The deletion of a Tailnet, or of its Secret, waits for the objects that the message names",
	"TailscaleOperatorRunning":   "Towline does nothing while Tailscale's operator runs in the Deployment or Pod that the message names",
}

// reasons gives each fixed reason with its messages, which are those of the
// sites that take it together with a message or a format. It may have none.
func (s *source) reasons() map[string][]string {
	found := map[string][]string{}
	note := func(reason string, messages ...string) {
		if reasonPattern.MatchString(reason) {
			found[reason] = append(found[reason], messages...)
		}
	}
	for _, reason := range s.declaredReasons() {
		note(reason)
	}
	for _, file := range slices.Concat(slices.Collect(maps.Values(s.packages))...) {
		for _, value := range assignedReasons(file) {
			note(s.text(value))
		}
		for _, at := range s.sitesIn(file) {
			if reason, message := s.text(at.given["reason"]), s.message(at); wordPattern.MatchString(message) {
				note(reason, message)
			} else {
				note(reason)
			}
		}
	}
	for reason, messages := range found {
		slices.Sort(messages)
		found[reason] = slices.Compact(messages)
	}
	return found
}

// declaredReasons gives the values of reasonPackage's constants of type Reason.
func (s *source) declaredReasons() (reasons []string) {
	for _, file := range s.packages[reasonPackage] {
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil && types.ExprString(spec.Type) == "Reason" {
				reasons = append(reasons, s.text(spec.Values[0]))
			}
		}
	}
	return reasons
}

// checkProblems fails for a Problem whose fixed reason is not declared, and so has no category.
func (s *source) checkProblems(declared []string) error {
	var faults []error
	for _, file := range slices.Concat(slices.Collect(maps.Values(s.packages))...) {
		for _, at := range s.sitesIn(file) {
			reason := s.text(at.given["reason"])
			isProblem := strings.HasSuffix(at.gives.String(), ".Problem")
			if isProblem && reasonPattern.MatchString(reason) && !slices.Contains(declared, reason) {
				faults = append(faults, fmt.Errorf("reason %s has no category: add it to %s", reason, reasonPackage))
			}
		}
	}
	return errors.Join(faults...)
}

func (s *source) message(at site) string {
	if format := cmp.Or(at.given["format"], at.given["messagefmt"]); format != nil {
		return s.format(format, at.rest)
	}
	return s.text(at.given["message"])
}

// assignedReasons gives the values of the constants, variables and fields whose names begin with "reason".
func assignedReasons(file *ast.File) (values []ast.Expr) {
	note := func(target, value ast.Expr) {
		if field, ok := target.(*ast.SelectorExpr); ok {
			target = field.Sel
		}
		if name, ok := target.(*ast.Ident); ok && strings.HasPrefix(strings.ToLower(name.Name), "reason") {
			values = append(values, value)
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.ValueSpec:
			for i, value := range node.Values {
				note(node.Names[i], value)
			}
		case *ast.AssignStmt:
			for i, value := range node.Rhs {
				note(node.Lhs[i], value)
			}
		}
	}
	return values
}

// reasonRows fails for a reason that would be on no page, and for a description that is out of date.
func reasonRows(reasons map[string][]string, described map[string]string, elsewhere []string) ([]row, error) {
	var rows []row
	var faults []error
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		var lines []string
		if meaning := described[reason]; meaning != "" {
			lines = append(lines, "*"+prose(meaning)+"*")
		}
		for _, message := range reasons[reason] {
			lines = append(lines, prose(message))
		}
		if len(lines) > 0 {
			rows = append(rows, row{code(reason), strings.Join(lines, "<br>")})
		} else if !slices.Contains(elsewhere, reason) {
			faults = append(faults, fmt.Errorf("reason %s has no message to show: describe it in tools/reference/reasons.go, "+
				"or remove it if it is unused", reason))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(described)) {
		if _, used := reasons[reason]; !used {
			faults = append(faults, fmt.Errorf("reason %s is no longer used: remove it from tools/reference/reasons.go", reason))
		}
	}
	return rows, errors.Join(faults...)
}

func (s *source) writeReasons(p *page) error {
	var ofConditions []string
	for _, b := range s.blocksIn(conditionsPackage) {
		for _, c := range b.constants {
			ofConditions = append(ofConditions, c.value)
		}
	}
	rows, err := reasonRows(s.reasons(), composed, ofConditions)
	if err := errors.Join(err, s.checkProblems(s.declaredReasons())); err != nil {
		return err
	}
	p.paragraph("# Reasons")
	p.paragraph("These appear in events, in [conditions](conditions.md), and in the output of `towline status`, `doctor` and `check`. "+
		"Match on a reason, as messages may be reworded. %s stands for a name or a value.", unknown)
	p.paragraph("Text in *italics* describes messages that are put together at run time. " +
		"A mistake in a field has the reason for an invalid object of its kind. " +
		"See also [a control plane's failures](../troubleshoot/failures.md#the-control-plane).")
	p.table(row{"Reason", "Messages"}, rows)
	return nil
}
