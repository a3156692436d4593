package node

import "strings"

// SetImage adds or replaces an entry of Config.Images. Pods that wait for it start.
func (a *Agent) SetImage(name string, image Image) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.images[name] = image
}

func (a *Agent) image(reference string) (Image, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return findImage(a.images, reference)
}

// findImage tries ever shorter ends of the repository, first with the tag and then without.
func findImage(images map[string]Image, reference string) (Image, bool) {
	repository, _, _ := strings.Cut(reference, "@")
	tag := ":latest"
	if i := strings.LastIndexByte(repository, ':'); i > strings.LastIndexByte(repository, '/') {
		repository, tag = repository[:i], repository[i:]
	}
	for _, suffix := range []string{tag, ""} {
		for rest, more := repository, true; more; _, rest, more = strings.Cut(rest, "/") {
			if image, ok := images[rest+suffix]; ok {
				return image, true
			}
		}
	}
	return Image{}, false
}
