package names

// Annotations that say who may use an Ingress, a Gateway or a route. Their comments are the text of docs/reference/annotations.md.
const (
	// The users, tags and capabilities that may use an Ingress, Gateway or route.
	AnnotationAllow = "towline.dev/allow"
	// Who may use each listed path of an Ingress, with one path on each line.
	AnnotationAllowPaths = "towline.dev/allow-paths"
	// The capabilities whose grants the backends of an Ingress, Gateway, HTTPRoute or GRPCRoute are told.
	AnnotationPassCapabilities = "towline.dev/pass-capabilities"
)
