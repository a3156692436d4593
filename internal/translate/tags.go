package translate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
)

var tagPattern = regexp.MustCompile(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`)

// ParseTags reads a comma-separated list of at least one ACL tag. It drops
// the spaces around each, and keeps order and case: clusters that share an
// address overwrite each other unless their lists are identical.
func ParseTags(s string) ([]string, error) {
	if strings.TrimSpace(s) == "" {
		return nil, errors.New(`no tag is given: list at least one, such as "tag:k8s"`)
	}
	tags := strings.Split(s, ",")
	for i, tag := range tags {
		tags[i] = strings.TrimSpace(tag)
	}
	if err := CheckTags(tags); err != nil {
		return nil, err
	}
	return tags, nil
}

// CheckTags reports the first malformed ACL tag.
func CheckTags(tags []string) error {
	for _, tag := range tags {
		switch {
		case tagPattern.MatchString(tag):
		case tag == "":
			return errors.New("a tag is empty: remove the extra comma")
		case tagPattern.MatchString("tag:" + tag):
			return fmt.Errorf("tag %q lacks its prefix: write %q", clip(tag), clip("tag:"+tag))
		default:
			return fmt.Errorf(`tag %q is malformed: write "tag:", a letter, then letters, digits or dashes, with commas between tags`, clip(tag))
		}
	}
	return nil
}

// tags gives the tags of a Service or Ingress.
func (r *report) tags(obj metav1.Object, d Defaults) []string {
	value, ok := obj.GetAnnotations()[names.AnnotationTags]
	if !ok {
		return slices.Clone(d.Tags)
	}
	tags, err := ParseTags(value)
	if err != nil {
		r.invalidf(annotationField(names.AnnotationTags), "annotation %s: %v", names.AnnotationTags, err)
	}
	return tags
}

// tagsSetting says where the object has its tags, as a Finding's Field and in words.
func (r *report) tagsSetting() (field, setting string) {
	if r.form == FormTailnetEgress {
		return "spec.tags", "spec.tags"
	}
	return annotationField(names.AnnotationTags), "annotation " + names.AnnotationTags
}
