package compat

import (
	_ "embed" // For the list of names.

	"sigs.k8s.io/yaml"
)

//go:embed testdata/surface.yaml
var surfaceYAML []byte

// Surface lists what users of Tailscale's operator type and read.
type Surface struct {
	Annotations    []Setting `json:"annotations"`
	Values         []Setting `json:"values"`
	Variables      []Setting `json:"variables"`
	ProxyVariables []Setting `json:"proxyVariables"`

	// Signs are what a running operator shows, as the end-to-end tests see it:
	// "condition Kind Type Status Reason", "event Kind Type Reason", "finalizer Kind name" and "metric name".
	Signs struct {
		// Shown must each show, and last, while testdata/gallery.yaml runs.
		Shown []string `json:"shown"`
		// Elsewhere gives, for those that need more than that, the file of the test that looks for them.
		Elsewhere map[string]string `json:"elsewhere"`
		// Differ must never be seen.
		Differ []string `json:"differ"`
	} `json:"signs"`
}

// Setting is something that a user sets.
type Setting struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
	// Beside holds the other settings that it needs in order to have an effect.
	Beside map[string]any `json:"beside"`
	// Kind is the kind of object that an annotation is put on.
	Kind string `json:"kind"`
	// Gives is text that the outcome has only with the setting, and Drops text that it has only without.
	Gives string `json:"gives"`
	Drops string `json:"drops"`
	// Differs marks a setting that has no effect.
	Differs bool `json:"differs"`
}

// ReadSurface gives the Surface.
func ReadSurface() (Surface, error) {
	var surface Surface
	err := yaml.UnmarshalStrict(surfaceYAML, &surface)
	return surface, err
}
