package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	checkout = os.DirFS("../..")

	fence    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// unanchored is what GitHub leaves out of a heading's anchor.
	unanchored = regexp.MustCompile(`[^\pL\pN _-]`)
)

// read gives the files with some endings, by their paths. It passes over hidden directories and build results.
func read(t *testing.T, tree fs.FS, endings ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || name == "dist"):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(endings, path.Ext(name)):
			var text []byte
			text, err = fs.ReadFile(tree, name)
			files[name] = string(text)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(files), endings, err)
	}
	return files
}

// targets gives a page's relative links, as paths from the root with their anchors.
func targets(page, text string) (found []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(fence.ReplaceAllString(text, ""), ""), -1) {
		switch target := match[1]; {
		case strings.Contains(target, ":"):
		case strings.HasPrefix(target, "#"):
			found = append(found, page+target)
		default:
			found = append(found, path.Join(path.Dir(page), target))
		}
	}
	return found
}

func anchors(text string) (found []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
		anchor := strings.ReplaceAll(unanchored.ReplaceAllString(strings.ToLower(link.ReplaceAllString(match[1], "")), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		found = append(found, anchor)
	}
	return found
}

func resolves(tree fs.FS, target string) bool {
	name, anchor, anchored := strings.Cut(target, "#")
	if !anchored {
		_, err := fs.Stat(tree, name)
		return err == nil
	}
	text, err := fs.ReadFile(tree, name)
	return err == nil && slices.Contains(anchors(string(text)), anchor)
}

func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	for page, text := range read(t, tree, ".md") {
		for _, target := range targets(page, text) {
			if !resolves(tree, target) {
				broken = append(broken, page+" links to "+target)
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func TestLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, checkout) {
		t.Errorf("%s, which does not exist", broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"a.md": {Data: []byte(
			"# 1. `A`, [b](d)\n[x](#1-a-b) [x](d/b.md#b-1) [x](https://example.com) `[x](quoted)` [`x`](gone.md) [x](d/b.md#comment)")},
		"d/b.md": {Data: []byte("# B\n## B\n[x](../a.md) [x](a.md)\n```sh\n# comment\n[x](fenced)\n```")},
	})
	if want := []string{"a.md links to d/b.md#comment", "a.md links to gone.md", "d/b.md links to d/a.md"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	pages := read(t, checkout, ".md")
	const index = "docs/README.md"
	listed := append(targets(index, pages[index]), index)
	for page := range pages {
		if strings.HasPrefix(page, "docs/") && !slices.Contains(listed, page) {
			t.Errorf("%s does not link to %s", index, page)
		}
	}
}
