package v1alpha1

// LabelValue is the value of a Kubernetes label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^(([a-zA-Z0-9][-._a-zA-Z0-9]*)?[a-zA-Z0-9])?$`
type LabelValue string

// Labels are Kubernetes labels whose values the API server checks.
type Labels map[string]LabelValue

// Map returns a copy of the labels in the form that object metadata uses, or
// nil if there are none.
func (l Labels) Map() map[string]string {
	if len(l) == 0 {
		return nil
	}
	plain := make(map[string]string, len(l))
	for key, value := range l {
		plain[key] = string(value)
	}
	return plain
}

// Env is an environment variable.
type Env struct {
	// name is the variable's name.
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z][-._a-zA-Z0-9]*$`
	Name string `json:"name"`

	// value is the variable's value. Kubernetes expands $(NAME) in it.
	Value string `json:"value,omitempty"`
}
