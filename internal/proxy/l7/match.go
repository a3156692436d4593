package l7

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// conditions are what a rule asks of a request.
type conditions struct {
	path           pathMatch
	method         string
	headers, query []valueMatch
}

// pathMatch compares decoded paths. The zero value takes all.
type pathMatch struct {
	// text has no final slash if it is a prefix, so the root is "".
	text    string
	exact   bool
	pattern *regexp.Regexp
	// looseText and loosePattern are for loosened paths. Only guarded rules have them.
	looseText    string
	loosePattern *regexp.Regexp
}

type valueMatch struct {
	name, text string
	pattern    *regexp.Regexp
}

// newConditions leaves out whichever conditions its error is about.
func newConditions(in towlinev1.Rule) (conditions, error) {
	path, pathErr := newPathMatch(in.Match, in.Protects())
	headers, headerErr := newValueMatches(in.Match.Headers, http.CanonicalHeaderKey)
	query, queryErr := newValueMatches(in.Match.Query, strings.Clone)
	return conditions{path: path, method: in.Match.Method, headers: headers, query: query},
		errors.Join(pathErr, headerErr, queryErr)
}

func newPathMatch(in towlinev1.Match, guarded bool) (m pathMatch, err error) {
	switch {
	case in.PathType == towlinev1.PathRegexp:
		if m.pattern, err = compileWhole("", in.Path); err == nil && guarded {
			m.loosePattern, err = compileWhole("i", in.Path)
		}
		return m, err
	case in.Path != "" && !strings.HasPrefix(in.Path, "/"):
		return m, fmt.Errorf("the path %q must begin with a slash", in.Path)
	}
	m.text, m.exact = literally.read(in.Path), in.PathType == towlinev1.PathExact
	if !m.exact {
		m.text = strings.TrimSuffix(mergeSlashes(m.text), "/")
	}
	if guarded {
		m.looseText = loosen(m.text)
	}
	return m, nil
}

func newValueMatches(specs []towlinev1.ValueMatch, spell func(string) string) (matches []valueMatch, failed error) {
	for _, in := range specs {
		m := valueMatch{name: spell(in.Name), text: in.Value}
		if in.Regexp {
			var err error
			if m.pattern, err = compileWhole("", in.Value); err != nil {
				failed = err
				continue
			}
		}
		matches = append(matches, m)
	}
	return matches, failed
}

// compileWhole compiles an expression that must match all of a text. Its dot
// takes a line break too, or an encoded one would lead past /admin/.* .
func compileWhole(flags, expression string) (*regexp.Regexp, error) {
	// On its own first, so that "a)|(b" cannot break out of the anchors.
	if _, err := regexp.Compile(expression); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?s` + flags + `:` + expression + `)$`)
}

// takes is given a path, and the same with its slashes merged.
func (m *pathMatch) takes(path, merged string) bool {
	switch {
	case m.pattern != nil:
		return m.pattern.MatchString(path)
	case m.exact:
		return path == m.text
	default:
		return hasSegments(merged, m.text)
	}
}

// resembles is takes for a loosened path.
func (m *pathMatch) resembles(loose string) bool {
	switch {
	case m.loosePattern != nil:
		return m.loosePattern.MatchString(loose) || m.loosePattern.MatchString(loose+"/")
	case m.exact:
		return loose == m.looseText
	default:
		return hasSegments(loose, m.looseText)
	}
}

// hasSegments reports whether path begins with the whole segments of prefix.
func hasSegments(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// takes checks all but the path.
func (c *conditions) takes(q *question) bool {
	// Some backends take "delete" for DELETE, so it must not pass that route's access rule.
	if c.method != "" && !strings.EqualFold(c.method, q.Method) {
		return false
	}
	for _, m := range c.headers {
		if values := q.header(m.name); len(values) == 0 || !m.takes(strings.Join(values, ",")) {
			return false
		}
	}
	for _, m := range c.query {
		if q.query == nil {
			q.query = q.URL.Query()
		}
		if values := q.query[m.name]; len(values) == 0 || !m.takes(values[0]) {
			return false
		}
	}
	return true
}

func (m valueMatch) takes(value string) bool {
	if m.pattern != nil {
		return m.pattern.MatchString(value)
	}
	return value == m.text
}
