package l7

import (
	"encoding/hex"
	"iter"
	"net/url"
	"strings"
	"unicode"
)

// maxOddPath bounds a path that has several readings, since each costs a pass.
const maxOddPath = 8 << 10

// reading is a set of liberties that a backend may take with a path.
type reading uint8

// literally takes none: it only decodes each segment.
const literally reading = 0

const (
	decodesSlashes  reading = 1 << iota // %2F separates segments
	takesBackslash                      // so does a backslash
	dropsParameters                     // a segment ends at its first semicolon
	mergesSlashes                       // empty segments do not count
	resolvesDots                        // . and .. are followed
	resolvesRawDots                     // they are followed before decoding
)

var (
	slashDecoder     = strings.NewReplacer("%2F", "/", "%2f", "/")
	backslashDecoder = strings.NewReplacer(`\`, "/", "%5C", "/", "%5c", "/")
)

// liberties gives those that might make a reading differ from the literal one.
// For an ordinary path there is none.
func liberties(raw string) (possible reading) {
	if strings.Contains(raw, "%2F") || strings.Contains(raw, "%2f") {
		possible |= decodesSlashes
	}
	if strings.Contains(raw, `\`) || strings.Contains(raw, "%5C") || strings.Contains(raw, "%5c") {
		possible |= takesBackslash
	}
	if strings.Contains(raw, ";") {
		possible |= dropsParameters
	}
	// The liberties above can uncover empty segments and dots.
	if possible != 0 || strings.Contains(raw, "//") {
		possible |= mergesSlashes | resolvesDots
	}
	if strings.Contains(raw, "/.") || strings.Contains(raw, "/%2E") || strings.Contains(raw, "/%2e") {
		possible |= resolvesDots
	}
	if possible&resolvesDots != 0 && strings.Contains(raw, "%") {
		possible |= resolvesRawDots
	}
	return possible
}

// changesWhenDecodedTwice reports whether decoding uncovers an escape or a parameter, which no reading of raw itself would see.
func changesWhenDecodedTwice(raw string) bool {
	return strings.Contains(raw, "%25") || strings.Contains(raw, "%3B") || strings.Contains(raw, "%3b")
}

// subsets yields each reading that takes some of these liberties.
func (r reading) subsets() iter.Seq[reading] {
	return func(yield func(reading) bool) {
		for subset := r; subset != 0; subset = (subset - 1) & r {
			if !yield(subset) {
				return
			}
		}
	}
}

// read gives the decoded path that raw, which begins with a slash, means in
// this reading. A slash within a segment stays encoded.
func (r reading) read(raw string) string {
	if r == literally && !strings.Contains(raw, "%") {
		return raw
	}
	if r&decodesSlashes != 0 {
		raw = slashDecoder.Replace(raw)
	}
	if r&takesBackslash != 0 {
		raw = backslashDecoder.Replace(raw)
	}
	if r&mergesSlashes != 0 {
		raw = mergeSlashes(raw)
	}
	if r&resolvesRawDots != 0 {
		raw = resolveDots(raw)
	}
	segments := strings.Split(raw[1:], "/")
	for i, segment := range segments {
		if r&dropsParameters != 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		if decoded, err := url.PathUnescape(segment); err == nil {
			segment = strings.ReplaceAll(decoded, "/", "%2F")
		}
		segments[i] = segment
	}
	path := "/" + strings.Join(segments, "/")
	if r&mergesSlashes != 0 {
		path = mergeSlashes(path) // a dropped parameter may have left a segment empty
	}
	if r&resolvesDots != 0 {
		path = resolveDots(path)
	}
	return path
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// resolveDots follows dot segments by RFC 3986. Unlike path.Clean, it keeps
// empty segments and the final slash.
func resolveDots(path string) string {
	segments := strings.Split(path[1:], "/")
	kept := make([]string, 0, len(segments))
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// decodeLeniently decodes the escapes in a path, and leaves a stray % alone.
func decodeLeniently(raw string) string {
	parts := strings.Split(raw, "%")
	for i, part := range parts[1:] {
		if decoded, err := hex.DecodeString(part[:min(2, len(part))]); err == nil && len(decoded) == 1 {
			parts[i+1] = string(decoded) + part[2:]
		} else {
			parts[i+1] = "%" + part
		}
	}
	return strings.Join(parts, "")
}

// loosen drops from a decoded path what some backends overlook: case, a final
// slash, dots and spaces at the end of a segment, and what follows a NUL, ? or #.
func loosen(path string) string {
	if end := strings.IndexAny(path, "\x00?#"); end >= 0 {
		path = path[:end]
	}
	var loose strings.Builder
	for segment := range strings.SplitSeq(path, "/") {
		if segment = strings.TrimRightFunc(segment, isPadding); segment != "" {
			loose.WriteString("/")
			// Through upper case, so that a dotless i or a long s counts as the plain letter.
			loose.WriteString(strings.ToLower(strings.ToUpper(segment)))
		}
	}
	return loose.String()
}

// isPadding includes bytes that are not UTF-8, since some are spaces to a backend that reads Latin-1.
func isPadding(c rune) bool {
	return c <= ' ' || c == '.' || unicode.IsSpace(c) || c == '\uFEFF' || c == unicode.ReplacementChar
}

// afterSegments gives what follows the first n segments that are not empty.
func afterSegments(raw string, n int) string {
	for range n {
		raw = strings.TrimLeft(raw, "/")
		end := strings.IndexByte(raw, '/')
		if end < 0 {
			return ""
		}
		raw = raw[end:]
	}
	return raw
}

// mayClimb reports whether any reading of a path could find a .. segment in it.
func mayClimb(raw string) bool {
	for segment := range segmentsOf(raw) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// segmentsOf cuts a path wherever any reading could.
func segmentsOf(raw string) iter.Seq[string] {
	if strings.Contains(raw, "%") {
		raw = decodeLeniently(decodeLeniently(raw))
	}
	return strings.FieldsFuncSeq(raw, func(c rune) bool { return c == '/' || c == '\\' || c == ';' })
}
