package gateway

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// The types of match that paths, methods, headers and query parameters share.
const (
	matchExact  = "Exact"
	matchRegexp = "RegularExpression"
)

// rank orders matches: the one that is greater at the first difference is tried first.
type rank [5]int

// rankedRule is a rule of the Exposure, and its place among those of a listener.
type rankedRule struct {
	towlinev1.Rule
	rank rank
}

// pathRanks put regular expressions, whose place the Gateway API leaves open, above prefixes.
var pathRanks = map[towlinev1.PathType]int{towlinev1.PathPrefix: 0, towlinev1.PathRegexp: 1, towlinev1.PathExact: 2}

// matches gives an Exposure's rule, with no action yet, for each match of r.
// Those that cannot be read are noted in f, and widened to take whatever they may have meant.
func (r rule) matches(field string, f *faults) (sound, widened []rankedRule) {
	if len(r.Matches)+len(r.calls) == 0 {
		return []rankedRule{{}}, nil
	}
	for i := range len(r.Matches) + len(r.calls) {
		m := matcher{field: fmt.Sprintf("%s.matches[%d]", field, i)}
		if len(r.calls) > 0 {
			m.call(r.calls[i])
		} else {
			m.request(r.Matches[i])
		}
		if *f = append(*f, m.faults...); len(m.faults) == 0 {
			sound = append(sound, m.rankedRule)
		} else {
			widened = append(widened, m.widen())
		}
	}
	return sound, widened
}

// matcher reads one match.
type matcher struct {
	rankedRule
	field  string
	faults faults
}

// widen leaves out the expressions that are broken, but for the plain beginning of a path's.
func (m *matcher) widen() rankedRule {
	broken := func(v towlinev1.ValueMatch) bool {
		_, err := regexp.Compile(v.Value)
		return v.Regexp && err != nil
	}
	match := &m.Match
	match.Headers, match.Query = slices.DeleteFunc(match.Headers, broken), slices.DeleteFunc(match.Query, broken)
	if isPattern := match.PathType == towlinev1.PathRegexp; broken(towlinev1.ValueMatch{Value: match.Path, Regexp: isPattern}) {
		match.Path = plainBeginning(match.Path) + ".*"
	} else if !isPattern && match.Path != "" {
		match.Path = "/" + strings.TrimPrefix(match.Path, "/")
	}
	return m.rankedRule
}

// plainBeginning gives the text with which everything that an expression matches must begin.
func plainBeginning(expression string) string {
	expression = strings.TrimPrefix(expression, "^")
	end := strings.IndexAny(expression, `\.+*?()[]{}^$`)
	switch {
	case end <= 0 || strings.Contains(expression, "|"):
		return ""
	case strings.ContainsRune("*?{", rune(expression[end])):
		end-- // The character before may be absent.
	}
	return strings.ToValidUTF8(expression[:end], "")
}

func (m *matcher) request(given gatewayv1.HTTPRouteMatch) {
	match, path := &m.Match, ptr.Deref(given.Path, gatewayv1.HTTPPathMatch{})
	match.Path, match.Method = ptr.Deref(path.Value, "/"), string(ptr.Deref(given.Method, ""))
	switch kind := ptr.Deref(path.Type, gatewayv1.PathMatchPathPrefix); {
	case kind != gatewayv1.PathMatchRegularExpression && !strings.HasPrefix(match.Path, "/"):
		m.faults.warnf(reasonUnsupported, m.field, "path %.300q cannot match: begin it with a slash", match.Path)
	case kind == gatewayv1.PathMatchPathPrefix:
		match.Path = strings.TrimRight(match.Path, "/")
	case m.isRegexp(string(kind), match.Path):
		match.PathType = towlinev1.PathRegexp
	default:
		match.PathType = towlinev1.PathExact
	}
	for _, header := range given.Headers {
		m.addValue(&match.Headers, strings.ToLower(string(header.Name)), header.Value, string(ptr.Deref(header.Type, matchExact)))
	}
	for _, parameter := range given.QueryParams {
		m.addValue(&match.Query, string(parameter.Name), parameter.Value, string(ptr.Deref(parameter.Type, matchExact)))
	}
	m.rank = rank{pathRanks[match.PathType], len(match.Path), min(len(match.Method), 1), len(match.Headers), len(match.Query)}
}

// call reads a gRPC match as one on the path /service/method.
func (m *matcher) call(given gatewayv1.GRPCRouteMatch) {
	match, call := &m.Match, ptr.Deref(given.Method, gatewayv1.GRPCMethodMatch{})
	service, method, kind := ptr.Deref(call.Service, ""), ptr.Deref(call.Method, ""), string(ptr.Deref(call.Type, matchExact))
	switch name := strings.TrimPrefix(service, "."); {
	case m.isRegexp(kind, service) && m.isRegexp(kind, method):
		match.PathType, match.Path = towlinev1.PathRegexp, "/"+segmentPattern(service)+"/"+segmentPattern(method)
	case name != "" && method != "":
		match.PathType, match.Path = towlinev1.PathExact, "/"+name+"/"+method
	case method != "":
		match.PathType, match.Path = towlinev1.PathRegexp, "/"+segmentPattern("")+"/"+regexp.QuoteMeta(method)
	case name != "":
		match.Path = "/" + name
	}
	for _, header := range given.Headers {
		m.addValue(&match.Headers, strings.ToLower(string(header.Name)), header.Value, string(ptr.Deref(header.Type, matchExact)))
	}
	m.rank = rank{len(service), len(method), len(match.Headers)}
}

// segmentPattern makes an expression for a whole name fit for the middle of a
// path, where its anchors could never match.
func segmentPattern(expression string) string {
	if parsed, err := syntax.Parse(expression, syntax.Perl|syntax.DotNL); err == nil && dropAnchors(parsed) {
		expression = parsed.String()
	}
	return "(?:" + cmp.Or(expression, "[^/]+") + ")"
}

// dropAnchors reports whether there were any.
func dropAnchors(re *syntax.Regexp) (found bool) {
	if slices.Contains([]syntax.Op{syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine}, re.Op) {
		*re = syntax.Regexp{Op: syntax.OpEmptyMatch}
		return true
	}
	for _, sub := range re.Sub {
		found = dropAnchors(sub) || found
	}
	return found
}

// addValue keeps only the first condition on a name, as the Gateway API requires.
func (m *matcher) addValue(to *[]towlinev1.ValueMatch, name, value, kind string) {
	if !slices.ContainsFunc(*to, func(v towlinev1.ValueMatch) bool { return v.Name == name }) {
		*to = append(*to, towlinev1.ValueMatch{Name: name, Value: value, Regexp: m.isRegexp(kind, value)})
	}
}

// isRegexp tells the two common types of match apart, and notes any other, or a broken expression.
func (m *matcher) isRegexp(kind, value string) bool {
	if kind != matchExact && kind != matchRegexp {
		m.faults.warnf(reasonUnsupported, m.field, "matches of type %.300q are not supported: write %s or %s", kind, matchExact, matchRegexp)
	}
	if kind != matchRegexp {
		return false
	}
	if _, err := regexp.Compile(value); err != nil {
		m.faults.warnf(reasonUnsupported, m.field, "write the regular expression in RE2 syntax: %.300v", err)
	}
	return true
}

// orderedRules gives the listener's rules by precedence. They were added by
// the age of their routes and in their order there, which settles a tie.
func (l *listener) orderedRules() []towlinev1.Rule {
	slices.SortStableFunc(l.rules, func(a, b rankedRule) int { return slices.Compare(b.rank[:], a.rank[:]) })
	var rules []towlinev1.Rule
	for _, r := range l.rules {
		rules = append(rules, r.Rule)
	}
	return rules
}
