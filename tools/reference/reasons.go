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
	// plainStart is a first word that is no field's name, and so may get a capital.
	plainStart = regexp.MustCompile(`^[a-z]+ `)
	// afterCause is what follows a message's cause: its details and the fix.
	afterCause = regexp.MustCompile(`(?s)(: |; |\. |\.$|, so | \(…\)).*`)
)

// composed says what a reason means, where the source pairs it with no message, or with
// several of which none stands for the rest. The page is not written while one of the first sort is missing here.
var composed = map[string]string{
	"AccessWithdrawn":             "It is taken off the tailnet, as the Helm value tenants forbids what it ran with",
	"AddressClash":                "On Headscale, a node has or advertises a shared address",
	"AddressNotAssigned":          "A Gateway cannot get its name or address",
	"AnnotationIgnored":           "An annotation of a ProxyClass has a value that is not understood",
	"BackendFailing":              "A backend refuses connections, cannot be reached, or gives no valid answer",
	"EgressGateClosed":            "A Pod of an egress group stays unready, as the operator's checks do not reach it",
	"TargetFailing":               "A declared port of an egress target is closed or cannot be reached",
	"InvalidGuard":                "A limit, authenticator, public path or identity header is unusable, so every caller is refused",
	"SigningKeysNotPublished":     "The ConfigMap towline-jwks is someone else's, or cannot be written",
	"SigningKeysUnavailable":      "A proxy cannot read the keys that sign its callers' identity",
	"BackendNotFound":             "A route's Service or port is missing, or its ExternalName has no address",
	"CallersStale":                "No operator is at work to say which Pods may use a TailnetEgress, so its new connections are refused",
	"CertificateForOtherName":     "A listener's certificate does not cover its hostname",
	"CertificateOrderFailed":      "Ordering a certificate failed, and is tried again",
	"ConfigurationChanged":        "A Gateway's mode is AllowInsecureFallback, so it serves clients without a valid certificate",
	"Conflicted":                  "An older route or policy has the same hostname, match or target",
	"ControlPlaneForbidden":       "The operator's credential lacks a scope, which the message names",
	"ControlPlaneInvalid":         "The control plane refused a request, as it does for a tag that the operator does not own",
	"ControlPlaneNameTaken":       "A device or shared address has the name",
	"ControlPlaneNoAddress":       "The address that is asked for, or every address of the range, is taken",
	"ControlPlaneNotFound":        "The control plane does not know something that the operator asked about",
	"ControlPlaneUnauthorized":    "The operator's credential is missing, wrong or expired",
	"ControlPlaneUnavailable":     "The control plane does not answer, fails, or limits the operator's calls",
	"ControlPlaneUnsupported":     "The control plane is not a server that Towline can work with",
	"ControlPlaneWrongTailnet":    "The operator's credential is for another tailnet than the one that its devices are in",
	"CustomTSEnvVar":              "A ProxyClass sets environment variables of Tailscale's proxy",
	"DeviceFailed":                "The proxy cannot run its device",
	"DiffersFromTailscale":        "Tailscale's operator treats this manifest differently",
	"ExitNodeUnavailable":         "The exit node of a TailnetEgress is unknown, hidden by the policy, or not approved",
	"ExtraRecords":                "Headscale needs the extra records that the message describes",
	"ForeignGuard":                "Another controller's guard cannot be enforced, so every caller is refused",
	"FunnelNotAllowed":            "The tailnet's policy does not allow Funnel for the device",
	"HostnameConflict":            "Two listeners have the same hostname and port",
	"HostnameTaken":               "Another device, shared address or object has the name",
	"IgnoredAnnotation":           "An annotation has no effect on this object",
	"IgnoredField":                "A field is not supported, and has no effect",
	"ImageIgnored":                "An image of Tailscale's is named, and Towline's runs instead",
	"Invalid":                     "A Gateway or BackendTLSPolicy has a mistake",
	"InvalidAccessRule":           "An access rule has a mistake, and admits nobody",
	"InvalidBackendTLS":           "A backend's BackendTLSPolicy cannot be applied",
	"InvalidCACertificateRef":     "A ConfigMap or Secret that a BackendTLSPolicy or Gateway names is missing or holds no usable authority",
	"InvalidCertificateRef":       "A listener's TLS Secret is missing or unusable",
	"InvalidClientCertificateRef": "A Gateway's TLS Secret for backends is missing or unusable",
	"InvalidIngressBackend":       "A path or rule of an Ingress is not served",
	"InvalidIngressClass":         "The IngressClass does not exist, has another controller, or is marked as the default class",
	"InvalidIngressConfiguration": "An Ingress has a mistake, or its name is taken on a ProxyGroup",
	"INVALIDSERVICE":              "A Service that asks for a proxy of its own has a mistake, which the message names",
	"InvalidTailnetEgress":        "A TailnetEgress has a mistake, which the message names",
	"InvalidOIDCClient":           "An OIDCClient has a mistake, or its namespace may not have it",
	"IssuerNotReady":              "The issuer of single sign-on has no ProxyGroup, or does not serve",
	"InvalidTailscaleService":     "A Tailscale Service of this name exists, and is not one that the operator may share",
	"InvalidTLSSecret":            "A TLS Secret is missing or unusable",
	"NameInUse":                   "An object that the operator needs to make exists, and belongs to something else",
	"NameUnverified":              "A proxy's name is not confirmed, so it gets no certificate",
	"NoMatch":                     "Nothing that the policy lets a TailnetEgress see matches its spec.to",
	"NoResources":                 "A Gateway has its address, but its proxies fail",
	"NotInFiles":                  "`towline check` was not given an object that this one needs",
	"NoValidCACertificate":        "No authority of a BackendTLSPolicy or listener can be used, so it gets no traffic",
	"OverlappingHostnames":        "A listener's hostnames overlap with another's, so a request on a connection to the wrong one gets 421",
	"PeerRelayInvalid":            "A PeerRelay's name, replica count or hostname is beyond a limit",
	"Pending":                     "It waits for the operator, or for a proxy to confirm that it serves",
	"PortUnavailable":             "The proxy cannot listen on a port, or a ListenerSet may not open it",
	"ProtocolConflict":            "Two listeners have one port for protocols that cannot share it",
	"ProvisioningFailed":          "A step failed for a cause that has no reason of its own",
	"ProxyClassNotReady":          "The ProxyClass does not exist, is invalid, or has not been checked yet",
	"RefNotPermitted":             "A reference into another namespace has no ReferenceGrant",
	"RefusedByCluster":            "`towline check` found something that the API server would refuse",
	"ServiceQuotaReached":         "The tailnet may have no more Tailscale Services",
	"ServiceRefused":              "The API server refused a Service for a TailnetEgress, as it does when cluster IPs run out",
	"SourceRangesEnforced":        "Ranges that were written for a load balancer or another ingress controller limit the callers",
	"SourceRangesExcludeTailnet":  "The source ranges hold no tailnet address",
	"SplitDNS":                    "Headscale needs the split DNS entry that the message gives",
	"TailnetInUse":                "The deletion of a Tailnet, or of its Secret, waits for the objects that the message names",
	"TailscaleOperatorRunning":    "Towline does nothing while Tailscale's operator runs in the Deployment or Pod that the message names",
	"TargetNotFound":              "The proxy sees no such egress target, or a BackendTLSPolicy names no port",
	"TooManyPeers":                "More peers match a TailnetEgress than can get an address",
	"UnsupportedProtocol":         "A port or listener has a protocol that is not served",
	"UnsupportedValue":            "A field of a Gateway or route has a value that is not supported",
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

// cause gives the cause, without the fix, from the message that has the fewest unknown parts in it.
func cause(messages []string) (best string) {
	for _, message := range messages {
		text := afterCause.ReplaceAllString(message, "")
		if wordPattern.MatchString(text) && (best == "" || strings.Count(text, unknown) < strings.Count(best, unknown)) {
			best = text
		}
	}
	if plainStart.MatchString(best) {
		best = strings.ToUpper(best[:1]) + best[1:]
	}
	return best
}

// reasonRows fails for a reason that would be on no page, and for a description that is out of date.
func reasonRows(reasons map[string][]string, described map[string]string, elsewhere []string) ([]row, error) {
	var rows []row
	var faults []error
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		switch meaning := cmp.Or(described[reason], cause(reasons[reason])); {
		case slices.Contains(elsewhere, reason):
		case meaning != "":
			rows = append(rows, row{code(reason), prose(meaning)})
		default:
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
	p.paragraph("Reasons appear in events, and in the output of `towline status`, `doctor` and `check`. Each is shown with a typical "+
		"cause, where %s stands for a name or value. The real message adds the fix, and may be reworded: match on the reason. "+
		"[Conditions](conditions.md) have further reasons.", unknown)
	p.list(rows)
	return nil
}
